import type { Clock } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import type { RowTable, Versioned } from "../../storage/row-table.js";
import type { Rows } from "../../storage/store.js";
import type { SourceTime } from "../topics/consumed-topic.js";
import { type PartitionTime, progressKey, progressTable } from "../topics/progress-rows.js";

/** Behind a stuck record they pile up. Past this many, the newest one moves on instead. */
const MAX_CHECKPOINTS = 256;
/** Where a partition with no lag stands at the wall clock, the row matters only once the Store has timers. */
const STORE_EVERY_MS = 1000;

interface Checkpoint extends PartitionTime {
  /** It holds once every record below this offset is resolved. */
  readonly end: number;
}

/** Follows the times of one tenure's records, and stores how far they have got before each commit of the offset. */
export class PartitionTimes {
  readonly #table: RowTable<PartitionTime>;
  readonly #key: string;
  readonly #time: SourceTime;
  readonly #clock: Clock;
  readonly #checkpoints: Checkpoint[] = [];
  #latestMs = 0;
  #hasNews = false;
  #stored: Versioned<PartitionTime> | undefined;
  #storedAtMs = -Infinity;

  constructor(rows: Rows, source: string, partition: number, time: SourceTime, clock: Clock) {
    this.#table = progressTable(rows);
    this.#key = progressKey(source, partition);
    this.#time = time;
    this.#clock = clock;
  }

  /** A record has been taken. One that has no time of its own gives 0. */
  saw(timeMs: number): void {
    if (timeMs > this.#latestMs) this.#latestMs = timeMs;
    this.#hasNews = true;
  }

  /** Every record that was seen lies below this offset. */
  reached(end: number): void {
    if (!this.#hasNews) return;
    this.#hasNews = false;
    if (this.#checkpoints.length === MAX_CHECKPOINTS) this.#checkpoints.pop();
    this.#checkpoints.push({ end, time_ms: this.#latestMs, record_at_ms: this.#clock.nowMs() });
  }

  /** Before that offset is committed. So a partition that shows no lag has its row up to date. */
  async store(offset: number, mayHaveTimers: boolean): Promise<Failure | undefined> {
    const count = this.#checkpoints.findLastIndex(({ end }) => end <= offset) + 1;
    const latest = this.#checkpoints[count - 1];
    const nowMs = this.#clock.elapsedMs();
    const canWait = !mayHaveTimers && this.#time.idleMs === undefined;
    if (!latest || (canWait && nowMs - this.#storedAtMs < STORE_EVERY_MS)) return undefined;
    const before = this.#stored ?? (await this.#table.read(this.#key));
    if (before instanceof Failure) return before;
    const state = {
      time_ms: Math.max(latest.time_ms, before?.state.time_ms ?? 0),
      record_at_ms: latest.record_at_ms,
    };
    const saved = await this.#table.save(this.#key, state, before);
    this.#stored = saved instanceof Failure ? undefined : saved;
    if (saved instanceof Failure) return saved;
    this.#storedAtMs = nowMs;
    this.#checkpoints.splice(0, count);
    return undefined;
  }
}
