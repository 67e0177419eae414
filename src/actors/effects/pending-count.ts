import type { Clock } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import { itemCount, type Journal, parseRowKey } from "./journal.js";

const LEAST_PERIOD_MS = 250;
/** Counting a long journal takes at most one part in this many of the time. */
const PERIODS_PER_COUNT = 20;

/**
 * About how many effects wait in a Store's journal. It counts them now and then, and follows this process's own
 * between. Its one look also tells the relays here of the rows that other processes have filed.
 */
export class PendingCount {
  readonly #journal: Journal;
  readonly #clock: Clock;
  #counted = 0;
  #since = 0;
  /** The stamp of the oldest row at the last count. */
  oldestMs: number | undefined;

  constructor(journal: Journal, clock: Clock) {
    this.#journal = journal;
    this.#clock = clock;
  }

  get items(): number {
    return Math.max(0, this.#counted + this.#since);
  }

  /** Negative for those that were passed on. */
  add(items: number): void {
    this.#since += items;
  }

  /** Gives how long to rest before the next count. */
  async count(onRow: (relay: number) => void, signal: AbortSignal): Promise<number> {
    const startMs = this.#clock.elapsedMs();
    const before = this.#since;
    let items = 0;
    let oldestMs: number | undefined;
    for await (const row of this.#journal.all()) {
      if (row instanceof Failure || signal.aborted) return 4 * LEAST_PERIOD_MS;
      const { relay, stamp } = parseRowKey(row.key);
      onRow(relay);
      items += row.state instanceof Failure ? 1 : itemCount(row.state);
      oldestMs = Math.min(oldestMs ?? stamp, stamp);
    }
    this.#counted = items;
    this.#since -= before;
    this.oldestMs = oldestMs;
    const restMs = items === 0 ? 0 : (this.#clock.elapsedMs() - startMs) * PERIODS_PER_COUNT;
    return Math.min(PERIODS_PER_COUNT * LEAST_PERIOD_MS, Math.max(LEAST_PERIOD_MS, restMs));
  }
}
