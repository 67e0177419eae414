import type { Assignment, RecordBatch, Watermarks } from "../../mailboxes/log.js";
import { PACKED_RECORD_BYTES, type PackedRecords } from "../../mailboxes/packed-records.js";
import type { Life } from "../supervision/life.js";
import type { LiveContext } from "./consumer-context.js";
import type { IngestWindow } from "./ingest-window.js";
import { Page } from "./page.js";

/** The window gets memory back a page at a time. */
const PAGE = { records: 1000, bytes: 256 * 1024 };
const PARTITION_READ_AHEAD_BYTES = 2 * 1024 * 1024;
const CROWDED_RETRY_MS = 250;

export interface BacklogListener {
  arrived(): void;
  outOfRange(position: number, watermarks: Watermarks): void;
}

/** Records that share a page, and the one among them that is next to be taken. */
export interface Head {
  readonly page: Page;
  readonly records: PackedRecords;
  index: number;
}

/** The records of one partition that are fetched and not yet taken. It pauses the fetching to stay small. */
export class Backlog {
  readonly #assignment: Assignment;
  readonly #window: IngestWindow;
  readonly #life: Life;
  readonly #listener: BacklogListener;
  readonly #waiting: Head[] = [];
  #bytes = 0;
  #end: number;
  #paused = false;
  /** Counts calls of `start`. A batch for an earlier one is not where we left off. */
  #delivery = 0;
  /** Records were dropped for lack of room, and must be fetched again. */
  #dropped = false;
  #closed = false;

  constructor(context: LiveContext, assignment: Assignment, offset: number, listener: BacklogListener) {
    this.#assignment = assignment;
    this.#end = offset;
    this.#window = context.window;
    this.#life = context.environment;
    this.#listener = listener;
  }

  get bytes(): number {
    return this.#bytes;
  }

  get next(): Head | undefined {
    return this.#waiting[0];
  }

  /** Every record below this offset has been taken. */
  get position(): number {
    const { next } = this;
    return next ? next.records.offsetAt(next.index) : this.#end;
  }

  /** Every record below this offset has been fetched. */
  get end(): number {
    return this.#end;
  }

  start(): void {
    if (this.#closed) return;
    const delivery = ++this.#delivery;
    this.#dropped = this.#paused = false;
    this.#assignment.start(this.#end, {
      batch: this.#life.guard((batch) => {
        if (delivery === this.#delivery) this.#receive(batch);
      }),
      outOfRange: this.#life.guard((position, watermarks) => {
        if (delivery === this.#delivery) this.#listener.outOfRange(position, watermarks);
      }),
    });
    this.#assignment.resume();
  }

  shift(): void {
    const { next } = this;
    if (!next || ++next.index < next.records.length) return;
    this.#waiting.shift();
    this.#weigh(-next.records.weight);
    this.#regulate();
  }

  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#delivery++;
    this.#end = this.position;
    this.#waiting.length = 0;
    this.#weigh(-this.#bytes);
    if (!this.#assignment.signal.aborted) this.#assignment.pause();
  }

  #receive({ records, nextOffset }: RecordBatch): void {
    const reach = (from: number, bytes: number): number =>
      records.firstWhere(
        from,
        (to) => records.bytesOf(from, to) + (to - from) * PACKED_RECORD_BYTES >= bytes,
      );
    const first = records.indexOf(this.#end);
    const end = reach(first, this.#room());
    for (let from = first, to; from < end; from = to) {
      to = Math.min(end, from + PAGE.records, reach(from, PAGE.bytes));
      const own = to - from === records.length ? records : records.slice(from, to);
      this.#waiting.push({ page: new Page(own), records: own, index: 0 });
      this.#weigh(own.weight);
    }
    const isCut = end < records.length;
    this.#end = isCut ? records.offsetAt(end) : Math.max(this.#end, nextOffset);
    if (isCut) this.#drop();
    else this.#regulate();
    this.#listener.arrived();
  }

  /** Each of a thousand partitions may be sent a batch at once, so a pause alone bounds nothing. */
  #room(): number {
    const { readAheadBytes, shares, limits } = this.#window;
    const free = limits.maxReadAheadBytes - readAheadBytes;
    const starving = this.#bytes === 0 && readAheadBytes < 2 * limits.maxReadAheadBytes;
    return Math.max(free, starving ? limits.maxReadAheadBytes / shares : 0);
  }

  #drop(): void {
    this.#delivery++;
    this.#dropped = this.#paused = true;
    this.#assignment.pause();
    if (this.#bytes === 0) this.#life.clock.after(CROWDED_RETRY_MS, () => this.#regulate());
  }

  #regulate(): void {
    if (this.#closed) return;
    if (this.#dropped) {
      if (this.#bytes === 0) this.start();
      return;
    }
    const crowded = this.#window.readAheadBytes * 2 >= this.#window.limits.maxReadAheadBytes;
    const full = this.#bytes >= (crowded ? 1 : PARTITION_READ_AHEAD_BYTES);
    if (full === this.#paused) return;
    this.#paused = full;
    if (full) this.#assignment.pause();
    else this.#assignment.resume();
  }

  #weigh(bytes: number): void {
    this.#bytes += bytes;
    this.#window.readAheadBytes += bytes;
  }
}
