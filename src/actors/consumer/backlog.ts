import type { Assignment, LogRecord, RecordBatch, Watermarks } from "../../mailboxes/log.js";
import { RECORD_OVERHEAD_BYTES, recordBytes } from "../../mailboxes/record-size.js";
import type { Life } from "../supervision/life.js";
import type { LiveContext } from "./consumer-context.js";
import type { IngestWindow } from "./ingest-window.js";
import { detached } from "./detached-record.js";

const PARTITION_READ_AHEAD_BYTES = 2 * 1024 * 1024;
const CROWDED_RETRY_MS = 250;

export interface BacklogListener {
  arrived(): void;
  outOfRange(position: number, watermarks: Watermarks): void;
}

interface Waiting {
  readonly records: readonly LogRecord[];
  readonly bytes: number;
}

/** The records of one partition that are fetched and not yet taken. It pauses the fetching to stay small. */
export class Backlog {
  readonly #assignment: Assignment;
  readonly #window: IngestWindow;
  readonly #life: Life;
  readonly #listener: BacklogListener;
  readonly #batches: Waiting[] = [];
  #index = 0;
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

  get next(): LogRecord | undefined {
    return this.#batches[0]?.records[this.#index];
  }

  /** Every record below this offset has been taken. */
  get position(): number {
    return this.next?.offset ?? this.#end;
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
    const batch = this.#batches[0];
    if (!batch || ++this.#index < batch.records.length) return;
    this.#batches.shift();
    this.#index = 0;
    this.#weigh(-batch.bytes);
    this.#regulate();
  }

  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#delivery++;
    this.#end = this.position;
    this.#batches.length = 0;
    this.#weigh(-this.#bytes);
    if (!this.#assignment.signal.aborted) this.#assignment.pause();
  }

  #receive(batch: RecordBatch): void {
    const fresh = (batch.records[0]?.offset ?? Infinity) >= this.#end;
    const all = fresh ? batch.records : batch.records.filter((record) => record.offset >= this.#end);
    const room = this.#room();
    let count = 0;
    let bytes = 0;
    for (const record of all) {
      if (bytes >= room) break;
      bytes += recordBytes(record) + RECORD_OVERHEAD_BYTES;
      count++;
    }
    const firstDropped = all[count];
    if (count > 0)
      this.#batches.push({ records: firstDropped ? all.slice(0, count).map(detached) : all, bytes });
    this.#weigh(bytes);
    this.#end = firstDropped?.offset ?? Math.max(this.#end, batch.nextOffset);
    if (firstDropped) this.#drop();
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
