// A feed with nothing to publish would list each of its partitions in every period, for any process may have written
// a row. Instead it sleeps here. One look at the Store, once a period, serves all the sleeping feeds with that delay.

import { sleep, type Environment } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import type { Rows } from "../../storage/store.js";
import { reportBug } from "../supervision/supervised.js";
import { feedsWithChanges } from "./feed-rows.js";

const RECENT_MS = 5000;

interface Sleepers {
  /** How to wake each, by its name. */
  readonly feeds: Map<string, () => void>;
  readonly ended: AbortController;
}

/** One for each Store. */
export class IdleWatch {
  readonly #rows: Rows;
  readonly #environment: Environment;
  readonly #byDelay = new Map<number, Sleepers>();
  #recent: { readonly atMs: number; readonly changed: ReturnType<typeof feedsWithChanges> } | undefined;

  constructor(rows: Rows, environment: Environment) {
    this.#rows = rows;
    this.#environment = environment;
  }

  /** Calls `wake` once, within `delayMs` of the feed's having a row, or of the Store's failing to tell. */
  add(feed: string, delayMs: number, wake: () => void): void {
    const known = this.#byDelay.get(delayMs);
    if (known) return void known.feeds.set(feed, wake);
    const sleepers = { feeds: new Map([[feed, wake]]), ended: new AbortController() };
    this.#byDelay.set(delayMs, sleepers);
    this.#watch(delayMs, sleepers).catch((error) => {
      const identity = { kind: "feed", fields: {}, environment: this.#environment };
      reportBug(identity, error, "Watching idle feeds met a bug");
      this.#wake(delayMs, sleepers, undefined);
    });
  }

  /** By a look that all the feeds share, and that may be a few seconds old. */
  async mayHaveRows(feed: string): Promise<boolean> {
    const recent = this.#recent;
    const isFresh = recent && this.#environment.clock.elapsedMs() - recent.atMs <= RECENT_MS;
    const changed = await (isFresh ? recent.changed : this.#look());
    return changed instanceof Failure || changed.has(feed);
  }

  remove(feed: string, delayMs: number): void {
    const sleepers = this.#byDelay.get(delayMs);
    if (!sleepers?.feeds.delete(feed) || sleepers.feeds.size > 0) return;
    this.#byDelay.delete(delayMs);
    sleepers.ended.abort();
  }

  async #watch(delayMs: number, sleepers: Sleepers): Promise<void> {
    const { signal } = sleepers.ended;
    for (;;) {
      await sleep(this.#environment.clock, delayMs, signal);
      if (signal.aborted) return;
      const changed = await this.#look();
      this.#wake(delayMs, sleepers, changed instanceof Failure ? undefined : changed);
    }
  }

  #look(): ReturnType<typeof feedsWithChanges> {
    this.#recent = { atMs: this.#environment.clock.elapsedMs(), changed: feedsWithChanges(this.#rows) };
    return this.#recent.changed;
  }

  #wake(delayMs: number, { feeds }: Sleepers, only: ReadonlySet<string> | undefined): void {
    for (const [feed, wake] of [...feeds]) {
      if (only && !only.has(feed)) continue;
      this.remove(feed, delayMs);
      wake();
    }
  }
}
