import type { Address } from "../../model/address.js";
import { copyOf } from "../../model/codec/byte-writer.js";
import type { Document } from "../../model/document.js";
import type { Cause } from "../../model/effects.js";
import type { Failure } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import type { Operation, Program } from "../../model/operation.js";
import type { GrowingSeries, LoggedSeries, Once, Tenure } from "../ports/store-port.js";
import type { Decoded, RecordDecoder } from "../topics/consumed-topic.js";
import type { Holder, Page } from "./page.js";

export interface SeriesTenure extends Tenure {
  /** Of every record, in a source's partition. */
  readonly cause: Cause | undefined;
  settledSeries(series: SeriesInFlight, from: number, to: number, failureAt?: FailureAt): void;
}

export type WriterOnce = Extract<Once, { kind: "writer" }>;

const REPEATS = "a repeatable decoder reads a record the same way twice";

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
  /** Of its first and its last record, if they are a writer's. */
  tags: { readonly first: WriterOnce; last: WriterOnce } | undefined = undefined;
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

  rankAt(index: number): number {
    return this.pageAt(index).rankOf(this.entryAt(index)) ?? 0;
  }

  timeAt(index: number): number {
    return this.pageAt(index).timeOf(this.entryAt(index));
  }

  causeAt(index: number): Cause | undefined {
    return this.tags ? this.#decodeAgain(index).cause : this.tenure.cause;
  }

  onceAt(index: number): Once | undefined {
    if (!this.tags || index === 0) return this.tags?.first;
    return 2 * (index + 1) === this.#places.length ? this.tags.last : this.#decodeAgain(index).lineage?.once;
  }

  incomingAt(index: number): Document {
    const document = this.pageAt(index).documentOf(this.entryAt(index));
    invariant(document, "a Merge keeps its document");
    return document;
  }

  upsertedAt(index: number): Document {
    const kept = this.pageAt(index).documentOf(this.entryAt(index));
    if (kept) return copyOf(kept, 0, kept.length);
    const { operation } = this.#decodeAgain(index);
    invariant(operation.action === "upsert", REPEATS);
    return operation.document;
  }

  /** A view, like `incomingAt`. Only of a series that keeps every document. */
  operationAt(index: number): Operation {
    const { address, program } = this;
    const parts = { address, returnDocument: false, document: this.incomingAt(index) };
    return program ? { action: "merge", program, ...parts } : { action: "upsert", ...parts };
  }

  settle(from: number, to: number, failureAt?: FailureAt): void {
    this.tenure.settledSeries(this, from, to, failureAt);
    // The rest of the series may wait for long, and the window no longer counts these pages.
    this.#places.fill(0, 2 * from, 2 * to);
  }

  hold(failure: Failure): void {
    this.heldBy = failure;
  }

  #decodeAgain(index: number): Extract<Decoded, { kind: "operation" }> {
    const decoded = this.decoder.decode(this.pageAt(index).recordOf(this.entryAt(index)));
    invariant("operation" in decoded, REPEATS);
    return decoded;
  }
}
