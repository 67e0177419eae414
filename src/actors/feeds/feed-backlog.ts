import { sleep, type Clock } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import { Bell } from "../supervision/bell.js";
import type { FeedRows } from "./feed-rows.js";

const BUSY_PERIOD_MS = 1000;
const QUIET_PERIOD_MS = 10_000;
/** Counting a long backlog takes at most one part in this many of the time. */
const PERIODS_PER_COUNT = 20;

/** How many changes wait in a feed's rows. It counts them now and then, and follows this process's own between. */
export class FeedBacklog {
  readonly #rows: FeedRows;
  readonly #clock: Clock;
  readonly #mayHaveRows: () => Promise<boolean>;
  readonly #touched: Bell;
  #counted = 0;
  #since = 0;

  /** `mayHaveRows` is cheaper than a count, and is all that a quiet feed asks. */
  constructor(rows: FeedRows, clock: Clock, mayHaveRows: () => Promise<boolean>) {
    this.#rows = rows;
    this.#clock = clock;
    this.#mayHaveRows = mayHaveRows;
    this.#touched = new Bell(clock);
  }

  get changes(): number {
    return Math.max(0, this.#counted + this.#since);
  }

  /** Negative for changes that were published. */
  add(changes: number): void {
    this.#since += changes;
    this.#touched.ring();
  }

  async keepCounting(signal: AbortSignal): Promise<void> {
    const clock = this.#clock;
    while (!signal.aborted) {
      const startMs = clock.elapsedMs();
      const counted = await this.#count(signal);
      const restMs = counted ? (clock.elapsedMs() - startMs) * PERIODS_PER_COUNT : 0;
      await sleep(clock, Math.min(QUIET_PERIOD_MS * 3, Math.max(BUSY_PERIOD_MS, restMs)), signal);
      if (this.changes === 0) await this.#untilChanged(signal);
    }
  }

  async #untilChanged(signal: AbortSignal): Promise<void> {
    do await this.#touched.wait(QUIET_PERIOD_MS, signal);
    while (!signal.aborted && !this.#touched.hasRung && !(await this.#mayHaveRows()));
  }

  async #count(signal: AbortSignal): Promise<boolean> {
    const before = this.#since;
    let changes = 0;
    this.#touched.reset();
    for await (const page of this.#rows.all()) {
      if (page instanceof Failure || signal.aborted) return false;
      for (const { content } of page) changes += content instanceof Failure ? 0 : content.keys.length;
    }
    this.#counted = changes;
    this.#since -= before;
    return true;
  }
}
