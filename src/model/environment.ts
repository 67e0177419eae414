/** What the outside world gives every actor. The simulator passes seeded stand-ins. */
export interface Environment {
  readonly clock: Clock;
  readonly random: Random;
  readonly logger: Logger;
}

export interface Clock {
  /** Milliseconds since 1970, for what is stored or shown. It may jump. */
  nowMs(): number;
  /** Milliseconds that only rise, for durations and deadlines. */
  elapsedMs(): number;
  /** Calls back once, and returns the function that cancels it. */
  after(delayMs: number, callback: () => void): () => void;
  /** Calls back once the I/O that is ready now has been handled. */
  defer(callback: () => void): void;
}

export interface Random {
  /** From 0 up to, not including, 1. */
  fraction(): number;
  bytes(count: number): Buffer;
}

export type Logger = Record<"debug" | "info" | "warn" | "error", (fields: object, message: string) => void>;

/** Resolves after the delay, or as soon as the signal aborts. */
export function sleep(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const wake = (): void => {
      cancel();
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const cancel = clock.after(delayMs, wake);
    signal?.addEventListener("abort", wake);
  });
}

/** Resolves when the work has, or else after the limit. The work goes on. */
export async function within(
  clock: Clock,
  limitMs: number,
  work: Promise<unknown> | undefined,
): Promise<void> {
  const done = new AbortController();
  await Promise.race([work, sleep(clock, limitMs, done.signal)]);
  done.abort();
}
