import { unreadableBatch } from "../log-failures.js";
import type { LogRecord, RecordBatch } from "../log.js";
import { StoredBatch } from "../record-batch.js";
import { decompress } from "./decompress.js";
import type { FetchedPartition } from "./fetch-request.js";
import { FailureError } from "./kafka-errors.js";

/** Reads what one fetch brought for a partition, without transaction markers or aborted records. */
export class CommittedRecords {
  readonly #topic: string;
  readonly #fetched: FetchedPartition;
  /** Those not reached yet, the next one last. */
  readonly #aborted: FetchedPartition["aborted"][number][];
  readonly #aborting = new Set<bigint>();
  #at = 0;
  #offset: number;

  constructor(topic: string, fetched: FetchedPartition, offset: number) {
    this.#topic = topic;
    this.#fetched = fetched;
    this.#aborted = fetched.aborted.toSorted((a, b) => b.firstOffset - a.firstOffset);
    this.#offset = offset;
  }

  /** Unpacks about `maxBytes` more. What comes before a damaged batch is returned first; the next call throws. */
  next(maxBytes: number): RecordBatch | undefined {
    const from = this.#offset;
    const records: LogRecord[] = [];
    let batch: StoredBatch | undefined;
    let whole = 0;
    try {
      for (let bytes = 0; bytes < maxBytes || records.length === 0; whole = records.length) {
        batch = undefined;
        batch = StoredBatch.at(this.#fetched.batches, this.#at);
        if (!batch) break;
        if (this.#holdsCommitted(batch)) bytes += batch.readInto(records, from, decompress);
        this.#at += batch.bytes.length;
        this.#offset = Math.max(this.#offset, batch.nextOffset);
      }
    } catch (error) {
      records.length = whole;
      if (this.#offset === from) {
        const after = batch ? `; the next batch starts at offset ${batch.nextOffset}` : "";
        const cause = new Error((error as Error).message + after);
        throw new FailureError(unreadableBatch(this.#topic, this.#fetched.partition, from, cause));
      }
    }
    return this.#offset > from ? { records, nextOffset: this.#offset } : undefined;
  }

  #holdsCommitted(batch: StoredBatch): boolean {
    const producer = batch.transaction;
    if (producer === undefined) return !batch.isControl;
    for (
      let next;
      (next = this.#aborted.at(-1)) && next.firstOffset < batch.nextOffset;
      this.#aborted.pop()
    ) {
      this.#aborting.add(next.producer);
    }
    if (!batch.isControl) return !this.#aborting.has(producer);
    // A producer has one transaction at a time, so its next marker ends the aborted one.
    this.#aborting.delete(producer);
    return false;
  }
}
