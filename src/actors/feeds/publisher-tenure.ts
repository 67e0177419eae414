import { z } from "zod";
import type { Clock } from "../../model/environment.js";
import { Failure, unavailable } from "../../model/failure.js";
import { RowTable, type Versioned } from "../../storage/row-table.js";
import { sameVersion, type Rows } from "../../storage/store.js";
import { feedFormat } from "./feed-rows.js";

const tenureSchema = z.object({ epoch: z.number(), published_at_ms: z.number() });
type Tenure = z.infer<typeof tenureSchema>;

/**
 * The right to publish one partition's keys, as an epoch that only rises. Documents are read first and the epoch is
 * checked after, so of two events for a key, the one with the higher epoch has the later state.
 */
export class PublisherTenure {
  readonly partition: number;
  readonly signal: AbortSignal;
  readonly #table: RowTable<Tenure>;
  readonly #key: string;
  readonly #clock: Clock;
  #held: Versioned<Tenure> | undefined;

  constructor(rows: Rows, feed: string, partition: number, signal: AbortSignal, clock: Clock) {
    this.partition = partition;
    this.signal = signal;
    this.#table = new RowTable(rows, feedFormat(tenureSchema));
    this.#key = `claims/${feed}/${partition}`;
    this.#clock = clock;
  }

  /** Gives the time at which anyone last published the partition, or first took it. */
  async take(): Promise<number | Failure> {
    if (this.#held) return this.#held.state.published_at_ms;
    const last = await this.#table.read(this.#key);
    if (last instanceof Failure) return last;
    const nowMs = this.#clock.nowMs();
    // Going by the clock too keeps epochs rising on a topic that outlives the Store's rows.
    const epoch = Math.max((last?.state.epoch ?? 0) + 1, nowMs);
    const next = { epoch, published_at_ms: last?.state.published_at_ms ?? nowMs };
    const taken = await this.#table.save(this.#key, next, last);
    if (taken instanceof Failure) return taken;
    this.#held = taken;
    return taken.state.published_at_ms;
  }

  /** The epoch, provided that it is still the latest. */
  async confirm(): Promise<number | Failure> {
    const held = this.#held;
    const now = await this.#table.read(this.#key);
    if (now instanceof Failure) return now;
    if (held && now && sameVersion(now.version, held.version) && !this.signal.aborted)
      return held.state.epoch;
    this.drop();
    return unavailable(`Another process has begun to publish partition ${this.partition}.`);
  }

  /** Stores the time, so that whoever takes the partition next waits out the rest of the feed's delay. */
  async notePublished(): Promise<void> {
    const held = this.#held;
    if (!held) return;
    const next = { ...held.state, published_at_ms: this.#clock.nowMs() };
    const noted = await this.#table.save(this.#key, next, held);
    this.#held = noted instanceof Failure ? undefined : noted;
  }

  /** After an append that may yet land: what is published next must have a higher epoch. */
  drop(): void {
    this.#held = undefined;
  }
}
