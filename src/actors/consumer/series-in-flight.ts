import type { Address } from "../../model/address.js";
import { copyOf } from "../../model/codec/byte-writer.js";
import type { Document } from "../../model/document.js";
import type { Failure } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import type { Program } from "../../model/operation.js";
import type { GrowingSeries, LoggedSeries, Tenure } from "../ports/store-port.js";
import type { RecordDecoder } from "../topics/consumed-topic.js";
import type { Holder, Page } from "./page.js";

export interface SeriesTenure extends Tenure {
  settledSeries(series: SeriesInFlight, from: number, to: number, failureAt?: FailureAt): void;
}

export type FailureAt = (index: number) => Failure | undefined;

/** Records of one partition that follow each other on one document and do the same to it. Each is a page's entry. */
export class SeriesInFlight implements LoggedSeries, Holder {
  readonly waitsFor = "store";
  readonly tenure: SeriesTenure;
  readonly address: Address;
  readonly program: Program | undefined;
  readonly decoder: RecordDecoder;
  readonly takenAtMs: number;
  heldBy: Failure | undefined = undefined;
  /** The records' key, where that alone makes the address. */
  keyText: string | undefined = undefined;
  /** Undefined until the Store has been handed the series. */
  growth: GrowingSeries | undefined = undefined;
  unsettled = 0;
  /** A page and an entry on it, for each record. Most series have one record, and one array weighs less than two. */
  #places: (Page | number)[] = [];

  constructor(
    tenure: SeriesTenure,
    address: Address,
    program: Program | undefined,
    decoder: RecordDecoder,
    takenAtMs: number,
  ) {
    this.tenure = tenure;
    this.address = address;
    this.program = program;
    this.decoder = decoder;
    this.takenAtMs = takenAtMs;
  }

  get uri(): string {
    return this.address.uri;
  }

  add(page: Page, entry: number): void {
    // An empty array that is pushed to makes room for seventeen.
    if (this.unsettled++ === 0) this.#places = [page, entry];
    else this.#places.push(page, entry);
  }

  pageAt(index: number): Page {
    const page = this.#places[2 * index];
    invariant(typeof page === "object", "a record settles once");
    return page;
  }

  entryAt(index: number): number {
    return this.#places[2 * index + 1] as number;
  }

  offsetAt(index: number): number {
    return this.pageAt(index).offsetOf(this.entryAt(index));
  }

  timeAt(index: number): number {
    return this.pageAt(index).timeOf(this.entryAt(index));
  }

  incomingAt(index: number): Document {
    const document = this.pageAt(index).documentOf(this.entryAt(index));
    invariant(document, "a Merge keeps its document");
    return document;
  }

  upsertedAt(index: number): Document {
    const page = this.pageAt(index);
    const entry = this.entryAt(index);
    const kept = page.documentOf(entry);
    if (kept) return copyOf(kept, 0, kept.length);
    const decoded = this.decoder.decode(page.recordOf(entry));
    const operation = "operation" in decoded ? decoded.operation : undefined;
    invariant(operation?.action === "upsert", "a repeatable decoder reads a record the same way twice");
    return operation.document;
  }

  settle(from: number, to: number, failureAt?: FailureAt): void {
    this.tenure.settledSeries(this, from, to, failureAt);
    // The rest of the series may wait for long, and the window no longer counts these pages.
    this.#places.fill(0, 2 * from, 2 * to);
  }

  hold(failure: Failure): void {
    this.heldBy = failure;
  }
}
