import { sleep, type Environment, type Random } from "./environment.js";
import { Failure } from "./failure.js";

export interface Backoff {
  readonly firstMs?: number;
  readonly maxMs?: number;
}

export interface RetryOptions extends Backoff {
  /** Ends the wait and the tries. */
  readonly signal?: AbortSignal | undefined;
  /** Told of each failure, and how many have come in a row. Giving false ends the tries. */
  readonly onFailure?: (failure: Failure, failures: number) => boolean | void;
}

/** Doubles from `firstMs` with each failure in a row, and is jittered so that processes fall out of step. */
export function backoffMs(random: Random, failures: number, backoff: Backoff = {}): number {
  const { firstMs = 20, maxMs = 2000 } = backoff;
  return Math.min(maxMs, firstMs * 2 ** Math.max(0, failures - 1)) * (0.5 + random.fraction() / 2);
}

/** Tries at least once, and again after a backoff until it works. When the tries are ended, gives the last failure. */
export async function retry<Value>(
  { clock, random }: Pick<Environment, "clock" | "random">,
  attempt: () => Promise<Value | Failure>,
  options: RetryOptions = {},
): Promise<Value | Failure> {
  const { signal, onFailure } = options;
  for (let failures = 1; ; failures++) {
    const outcome = await attempt();
    if (!(outcome instanceof Failure) || signal?.aborted) return outcome;
    if (onFailure?.(outcome, failures) === false) return outcome;
    await sleep(clock, backoffMs(random, failures, options), signal);
    if (signal?.aborted) return outcome;
  }
}
