import { setTimeout as delay } from "node:timers/promises";

export interface WaitOptions {
  readonly timeoutMs?: number;
  readonly intervalMs?: number;
  /** Says why waiting on is pointless, once it is. */
  readonly hopeless?: () => string | undefined;
}

/** Polls until `check` gives something truthy, and returns that. A check that throws counts as not yet. */
export async function waitFor<T>(
  what: string,
  check: () => T | Promise<T>,
  { timeoutMs = 120_000, intervalMs = 50, hopeless }: WaitOptions = {},
): Promise<NonNullable<T>> {
  const deadline = performance.now() + timeoutMs;
  let cause: unknown;
  for (;;) {
    try {
      const value = await check();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    const reason = hopeless?.() ?? (performance.now() > deadline ? `${timeoutMs} ms passed` : undefined);
    if (reason !== undefined) throw new Error(`Gave up waiting for ${what}: ${reason}`, { cause });
    await delay(intervalMs);
  }
}
