import { createHistogram, type Histogram } from "node:perf_hooks";
import { setTimeout as delay } from "node:timers/promises";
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

/** Each caller calls again as soon as it is answered. None is in flight when this resolves. */
export async function closedLoop(
  label: string,
  callers: readonly Caller[],
  { warmUpMs, durationMs }: Pick<Settings, "warmUpMs" | "durationMs">,
  { pids = [], beside = [] }: LoopOptions = {},
): Promise<Measurement> {
  const latenciesUs = createHistogram();
  const failed = new AbortController();
  let phase: "warming" | "measuring" | "over" = "warming";
  let operations = 0;

  async function repeat(call: Caller, counted: boolean): Promise<void> {
    while (phase !== "over" && !failed.signal.aborted) {
      const startMs = performance.now();
      const acknowledged = await call();
      if (!counted || phase !== "measuring") continue;
      operations += acknowledged;
      latenciesUs.record(Math.ceil((performance.now() - startMs) * 1000));
    }
  }
  const loops = [...callers.map((call) => repeat(call, true)), ...beside.map((call) => repeat(call, false))];
  const ended = Promise.all(loops.map((loop) => loop.catch((error) => failed.abort(error))));
  const wait = (ms: number) => delay(ms, undefined, { signal: failed.signal }).catch(() => undefined);

  await wait(warmUpMs);
  phase = "measuring";
  const usage = usageSince(pids);
  const startMs = performance.now();
  await wait(durationMs);
  phase = "over";
  const rate = (operations * 1000) / (performance.now() - startMs);
  const used = usage(operations);
  await ended;
  failed.signal.throwIfAborted();
  if (operations === 0) throw new Error(`${label}: no call ended within the duration`);
  return { label, rate, ...percentiles(latenciesUs), ...used };
}

export function percentiles(latenciesUs: Histogram): Pick<Measurement, "p50Ms" | "p99Ms"> {
  return { p50Ms: latenciesUs.percentile(50) / 1000, p99Ms: latenciesUs.percentile(99) / 1000 };
}
