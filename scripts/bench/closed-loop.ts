import { createHistogram, type Histogram } from "node:perf_hooks";
import { usageSince } from "./process-usage.js";
import type { Measurement, Settings } from "./workload.js";

/** Makes one call, and resolves to the number of operations that were acknowledged. */
export type Caller = () => Promise<number>;

export interface LoopOptions {
  /** The processes whose CPU time and memory to report. */
  readonly pids?: readonly number[];
  /** Callers that run alongside, and are not counted. */
  readonly beside?: readonly Caller[];
}

/**
 * Each caller calls again as soon as it is answered. The measured phase starts and ends with nothing in flight:
 * answers come in waves, and a window cut through them would count a wave more or less.
 */
export async function closedLoop(
  label: string,
  callers: readonly Caller[],
  { warmUpMs, durationMs }: Pick<Settings, "warmUpMs" | "durationMs">,
  { pids = [], beside = [] }: LoopOptions = {},
): Promise<Measurement> {
  const latenciesUs = createHistogram();
  const errors: unknown[] = [];
  let operations = 0;
  let over = false;

  async function repeat(call: () => Promise<unknown>, goesOn: () => boolean): Promise<void> {
    try {
      do await call();
      while (errors.length === 0 && goesOn());
    } catch (error) {
      errors.push(error);
    }
  }

  async function phase(lengthMs: number): Promise<void> {
    const endMs = performance.now() + lengthMs;
    latenciesUs.reset();
    operations = 0;
    const timed = (call: Caller) => async () => {
      const startMs = performance.now();
      const acknowledged = await call();
      operations += acknowledged;
      latenciesUs.record(Math.ceil((performance.now() - startMs) * 1000));
    };
    await Promise.all(callers.map((call) => repeat(timed(call), () => performance.now() < endMs)));
  }

  const background = Promise.all(beside.map((call) => repeat(call, () => !over)));
  await phase(warmUpMs);
  const usage = usageSince(pids);
  const startMs = performance.now();
  if (errors.length === 0) await phase(durationMs);
  const rate = (operations * 1000) / (performance.now() - startMs);
  const used = usage(operations);
  over = true;
  await background;
  if (errors.length > 0) throw errors[0];
  return { label, rate, ...percentiles(latenciesUs), ...used };
}

export function percentiles(latenciesUs: Histogram): Pick<Measurement, "p50Ms" | "p99Ms"> {
  return { p50Ms: latenciesUs.percentile(50) / 1000, p99Ms: latenciesUs.percentile(99) / 1000 };
}
