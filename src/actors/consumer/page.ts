import type { LogRecord } from "../../mailboxes/log.js";
import { PACKED_RECORD_BYTES, type PackedRecords } from "../../mailboxes/packed-records.js";
import { int32At } from "../../model/codec/bson-walker.js";
import { ByteWriter } from "../../model/codec/byte-writer.js";
import type { Document } from "../../model/document.js";
import type { Failure } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import type { Linked } from "../../model/linked-list.js";

/** What an entry waits for. Many entries may share one. */
export interface Holder {
  readonly waitsFor: "store" | "dead_letter" | "marker";
  readonly uri: string | undefined;
  readonly takenAtMs: number;
  /** The temporary failure that last held it back. */
  readonly heldBy: Failure | undefined;
}

// An entry's row: its record's index, its operation's time, and where its document starts, if it has one here.
const [RECORD, TIME, DOCUMENT, COLUMNS] = [0, 1, 2, 3];
const NO_DOCUMENT = -1;

/** Its row, its place among the holders, and its place in a series. */
const ENTRY_BYTES = PACKED_RECORD_BYTES + COLUMNS * 8 + 24;
/** A page is worth copying when that frees this many times what it keeps. */
const THINNING_GAIN = 3;

/**
 * Some fetched records, and an **entry** for each that has been taken: a number, by which a series or a lone record
 * finds it again. An entry is open until it is resolved. The invariant is that `bytes` covers all the memory that the
 * open entries keep alive, so the window that counts pages is a true bound.
 *
 * One stuck document may have an entry on every page. So a page that is mostly resolved can be thinned: it copies what
 * is open and lets go of the rest, and its entries keep their numbers.
 */
export class Page implements Linked<Page> {
  earlier: Page | undefined = undefined;
  later: Page | undefined = undefined;
  /** How many entries are open. */
  open = 0;
  bytes = 0;
  #records: PackedRecords;
  #rows: number[] = [];
  /** By row; undefined once it is resolved. */
  #holders: (Holder | undefined)[] = [];
  /** By row, on a page whose records a route has read. */
  #ranks: (number | undefined)[] | undefined;
  #documents: ByteWriter | undefined;
  /** From entry to row, once they differ. */
  #rowOfEntry: Map<number, number> | undefined;
  #firstOpen = 0;

  constructor(records: PackedRecords) {
    this.#records = records;
  }

  /** Of the first open entry. */
  get oldest(): { readonly offset: number; readonly holder: Holder } {
    while (this.#firstOpen < this.#holders.length && !this.#holders[this.#firstOpen]) this.#firstOpen++;
    const holder = this.#holders[this.#firstOpen];
    invariant(holder, "a page in flight has an open entry");
    return { offset: this.#records.offsetAt(this.#cell(this.#firstOpen, RECORD)), holder };
  }

  get isSparse(): boolean {
    return this.open * (THINNING_GAIN + 1) <= this.#holders.length;
  }

  /** Opens an entry for the record at that index, with a copy of the document. A route's record has one for each rank. */
  add(record: number, holder: Holder, timeMs: number, document?: Document, rank?: number): number {
    invariant(!this.#rowOfEntry, "a page is thinned only once it is wholly taken");
    let documentAt = NO_DOCUMENT;
    if (document) {
      const documents = (this.#documents ??= new ByteWriter(document.length));
      const capacity = documents.length === 0 ? 0 : documents.bytes.length;
      documentAt = documents.length;
      documents.copy(document);
      this.bytes += documents.bytes.length - capacity;
    }
    const row = this.#holders.length;
    const isCounted = row > 0 && this.#cell(row - 1, RECORD) === record;
    this.#rows.push(record, timeMs, documentAt);
    this.bytes += ENTRY_BYTES + (isCounted ? 0 : this.#records.bytesOf(record, record + 1));
    if (rank !== undefined) (this.#ranks ??= [])[row] = rank;
    this.open++;
    return this.#holders.push(holder) - 1;
  }

  /** The entry stays open, and waits for something else. */
  handOver(entry: number, holder: Holder): void {
    this.#holders[this.#row(entry)] = holder;
  }

  resolve(entry: number): void {
    const row = this.#row(entry);
    invariant(this.#holders[row], "a record settles once");
    this.#holders[row] = undefined;
    if (--this.open > 0) return;
    // The records stay counted, since an entry that is opened later keeps them all alive.
    this.bytes -= this.#documents?.bytes.length ?? 0;
    this.#documents = undefined;
  }

  offsetOf(entry: number): number {
    return this.#records.offsetAt(this.#cell(this.#row(entry), RECORD));
  }

  rankOf(entry: number): number | undefined {
    return this.#ranks?.[this.#row(entry)];
  }

  timeOf(entry: number): number {
    return this.#cell(this.#row(entry), TIME);
  }

  /** Like `documentOf`, it gives a view of the page's memory, which the caller must not keep. */
  recordOf(entry: number): LogRecord {
    return this.#records.at(this.#cell(this.#row(entry), RECORD));
  }

  documentOf(entry: number): Document | undefined {
    return this.#documentIn(this.#row(entry));
  }

  thin(): void {
    const entries = this.#rowOfEntry ? [...this.#rowOfEntry.keys()] : this.#holders.map((_, row) => row);
    const open = entries.filter((entry) => this.#holders[this.#row(entry)]);
    const records = [...new Set(open.map((entry) => this.#cell(this.#row(entry), RECORD)))];
    const places = new Map(records.map((record, place) => [record, place]));
    const thinned = new Page(this.#records.pick(records));
    for (const entry of open) {
      const row = this.#row(entry);
      const place = places.get(this.#cell(row, RECORD)) ?? 0;
      thinned.add(
        place,
        this.#holders[row] as Holder,
        this.#cell(row, TIME),
        this.#documentIn(row),
        this.#ranks?.[row],
      );
    }
    this.#records = thinned.#records;
    this.#rows = thinned.#rows;
    this.#holders = thinned.#holders;
    this.#ranks = thinned.#ranks;
    this.#documents = thinned.#documents;
    this.#rowOfEntry = new Map(open.map((entry, row) => [entry, row]));
    this.#firstOpen = 0;
    this.bytes = thinned.bytes;
  }

  #row(entry: number): number {
    return this.#rowOfEntry ? (this.#rowOfEntry.get(entry) ?? -1) : entry;
  }

  #cell(row: number, column: number): number {
    return this.#rows[row * COLUMNS + column] ?? NaN;
  }

  #documentIn(row: number): Document | undefined {
    const at = this.#cell(row, DOCUMENT);
    const bytes = this.#documents?.bytes;
    return bytes && at !== NO_DOCUMENT ? bytes.subarray(at, at + int32At(bytes, at)) : undefined;
  }
}
