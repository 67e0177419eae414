// What a tenure has taken and not yet resolved. Plain Merges and Upserts, which are nearly all records, are grouped by
// document into series, so that the actors' work is paid once for each series and not for each record. Everything else
// travels alone, and ends the series before it. The invariant is that only the latest thing handed to the Store for a
// document may grow, which keeps that document's records in offset order.

import { copyOf } from "../../model/codec/byte-writer.js";
import type { Document } from "../../model/document.js";
import { type Cause, NO_CAUSE } from "../../model/effects.js";
import { isAfter } from "../../model/records/writer-tag.js";
import type { Failure } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import { type Operation, operationBytes } from "../../model/operation.js";
import type { Tenure } from "../ports/store-port.js";
import type { RecordDecoder } from "../topics/consumed-topic.js";
import type { RoutedBatch, Yield } from "../topics/router.js";
import { AppliedReplays } from "./applied-replays.js";
import type { Head } from "./backlog.js";
import type { LiveContext } from "./consumer-context.js";
import { FailedRecords } from "./failed-records.js";
import { WindowShare } from "./ingest-window.js";
import type { Admissible } from "./intake.js";
import { OffsetTracker } from "./offset-tracker.js";
import { PartitionTimes } from "./partition-times.js";
import type { Page } from "./page.js";
import {
  type Admitted,
  OperationInFlight,
  RecordInFlight,
  type SettlingTenure,
  type Taken,
} from "./record-in-flight.js";
import { type FailureAt, SeriesInFlight, type SeriesTenure, type WriterOnce } from "./series-in-flight.js";

/** What a series or a lone record keeps alive beside its page: its own objects, an address and that address's actor. */
const TASK_BYTES = 1400;
const FAILED_BYTES = 300;

export interface InFlightParts {
  readonly context: LiveContext;
  readonly tenure: Tenure;
  readonly partition: number;
  readonly startOffset: number;
  /** Aborts when the tenure ends. */
  readonly signal: AbortSignal;
  /** Some record is resolved. */
  wake(): void;
}

export class InFlight implements SettlingTenure, SeriesTenure {
  readonly name: string;
  readonly fold: boolean;
  readonly cause: Cause | undefined;
  /** Only of a source whose records can set timers. */
  readonly times: PartitionTimes | undefined;
  readonly share: WindowShare;
  readonly tracker: OffsetTracker;
  /** When the present turn began. */
  nowMs = 0;
  /** Records that have joined a series, and so will cost no commit of their own. */
  joined = 0;
  readonly #parts: InFlightParts;
  readonly #failed: FailedRecords;
  readonly #replays: AppliedReplays;
  /** The latest series of each document, until it is settled or something else follows it. */
  readonly #byUri = new Map<string, SeriesInFlight>();
  /** Those of them whose records' key alone names the document. */
  readonly #byKey = new Map<string, SeriesInFlight>();

  constructor(parts: InFlightParts) {
    const { context, tenure, partition, startOffset, signal } = parts;
    this.name = tenure.name;
    this.fold = context.consumed.fold;
    const {
      consumed: { name: source, time },
      store,
      environment,
    } = context;
    this.cause = time && { latenessMs: time.keyed ? time.latenessMs : undefined, ...NO_CAUSE, source };
    this.times =
      time &&
      store.effects &&
      new PartitionTimes(store.store.rows, source, partition, time, environment.clock);
    this.share = new WindowShare(context.window);
    this.tracker = new OffsetTracker(startOffset, this.share);
    this.#parts = parts;
    this.#replays = new AppliedReplays(context, this.name, signal, (entry) => this.resolve(entry));
    this.#failed = new FailedRecords(context, partition, this, signal, (entry) => {
      context.counters.deadLetters++;
      this.resolve(entry);
    });
  }

  get revoked(): boolean {
    return this.#parts.tenure.revoked;
  }

  get committedOffset(): number {
    return this.#parts.tenure.committedOffset;
  }

  get hasTooManyFailures(): boolean {
    return this.#failed.areTooMany;
  }

  /** Takes the record without making an address or an operation of it, if its key has a series that still grows. */
  joinByKey({ page, records, index }: Head, decoder: RecordDecoder): boolean {
    const keyText = this.#byKey.size > 0 ? records.keyTextAt(index) : undefined;
    const series = keyText === undefined ? undefined : this.#byKey.get(keyText);
    if (series?.decoder !== decoder || !series.growth?.grows) return false;
    const value = records.valueAt(index);
    const document = value?.length ? decoder.documentFor?.(series.address, series.program, value) : undefined;
    if (!document) return false;
    const timeMs = Math.max(0, records.timestampAt(index));
    this.times?.saw(timeMs);
    this.#join(series, page, index, timeMs, document);
    return true;
  }

  admit(head: Head, decoded: Admissible, decoder: RecordDecoder): void {
    this.times?.saw(decoded.kind === "bad" || decoded.movesNoClock ? 0 : (decoded.observedAtMs ?? 0));
    if (decoded.kind === "bad") this.#refuse(head, decoded);
    else if (decoded.kind === "operation") this.#admit(head, decoded, decoder, undefined);
  }

  admitRouted(
    head: Head,
    { from, to, observedAtMs, movesNoClock }: Extract<Yield, { kind: "operations" }>,
    { operations }: RoutedBatch,
    decoder: RecordDecoder,
  ): void {
    this.times?.saw(movesNoClock ? 0 : observedAtMs);
    for (let index = from; index < to; index++)
      this.#admit(head, { operation: operations.at(index), observedAtMs }, decoder, index - from);
  }

  #admit(
    head: Head,
    admitted: Admitted & { readonly operation: Operation },
    decoder: RecordDecoder,
    rank: number | undefined,
  ): void {
    const { operation, observedAtMs, lineage, cause = this.cause } = admitted;
    const tag = lineage?.once.kind === "writer" ? lineage.once : undefined;
    const isAlike = lineage ? tag !== undefined : cause === this.cause;
    if (!this.fold || !isAlike || (operation.action !== "merge" && operation.action !== "upsert")) {
      const kept = rank === undefined ? operation : withOwnDocument(operation);
      return this.#sendAlone(
        head,
        { operation: kept, observedAtMs, lineage, cause },
        operationBytes(kept),
        rank,
      );
    }

    const { page, records, index } = head;
    const program = operation.action === "merge" ? operation.program : undefined;
    const { address, document } = operation;
    const latest = this.#byUri.get(address.uri);
    if (
      latest?.decoder === decoder &&
      latest.program === program &&
      latest.growth?.grows &&
      follows(tag, latest.tags?.last)
    ) {
      if (latest.tags && tag) latest.tags.last = tag;
      return this.#join(latest, page, index, observedAtMs, document, rank);
    }

    if (latest?.keyText !== undefined) this.#byKey.delete(latest.keyText);
    const series = new SeriesInFlight(this, latest?.address ?? address, program, decoder, this.nowMs);
    series.tags = tag && { first: tag, last: tag };
    this.#byUri.set(series.uri, series);
    series.keyText = decoder.documentFor && records.keyTextAt(index);
    if (series.keyText !== undefined) this.#byKey.set(series.keyText, series);
    this.share.take(0, TASK_BYTES);
    series.add(page, this.tracker.add(page, index, series, observedAtMs, document, rank));
    series.growth = this.#parts.context.store.applySeries(series);
  }

  admitMarker(head: Head): void {
    this.#track(head, new RecordInFlight(this.#taken(head), "marker"));
  }

  resolve(entry: RecordInFlight): void {
    this.tracker.resolve(entry.page, entry.entry);
    this.share.release(0, entry.bytes);
    this.#parts.wake();
  }

  settled(entry: OperationInFlight, failure: Failure | undefined): void {
    this.#fromActor(() => {
      invariant(!entry.settled, "a record settles once");
      entry.settled = true;
      if (failure) return this.#failed.add(entry, failure);
      this.#parts.context.counters.applied++;
      if (entry.replayOf) this.#replays.add(entry, entry.replayOf.id);
      else this.resolve(entry);
    });
  }

  settledSeries(series: SeriesInFlight, from: number, to: number, failureAt?: FailureAt): void {
    this.#fromActor(() => {
      for (let index = from; index < to; index++) {
        const failure = failureAt?.(index);
        if (failure) {
          this.#failInSeries(series, index, failure);
        } else {
          this.tracker.resolve(series.pageAt(index), series.entryAt(index));
          this.#parts.context.counters.applied++;
        }
      }
      this.#parts.wake();
      if ((series.unsettled -= to - from) > 0) return;
      if (this.#byUri.get(series.uri) === series) this.#endSeries(series.uri);
      this.share.release(0, TASK_BYTES);
    });
  }

  /** The caller is an address actor, and a bug here is not its own. */
  #fromActor(work: () => void): void {
    if (this.revoked) return;
    try {
      work();
    } catch (error) {
      this.#parts.context.environment.crash(error);
    }
  }

  #join(
    series: SeriesInFlight,
    page: Page,
    index: number,
    timeMs: number,
    document: Document,
    rank?: number,
  ): void {
    // An Upsert that joins a series is usually replaced by the next. If it is not, its record is read again.
    const isKept = series.program !== undefined || !series.decoder.repeatable;
    series.add(page, this.tracker.add(page, index, series, timeMs, isKept ? document : undefined, rank));
    series.growth?.grow();
    this.joined++;
  }

  #endSeries(uri: string): void {
    const keyText = this.#byUri.get(uri)?.keyText;
    if (keyText !== undefined) this.#byKey.delete(keyText);
    this.#byUri.delete(uri);
  }

  #refuse(head: Head, { address, failure, lineage }: Extract<Admissible, { kind: "bad" }>): void {
    if (address)
      return this.#sendAlone(
        head,
        { operation: { action: "refuse", address, failure }, observedAtMs: 0, lineage },
        0,
      );
    const entry = new RecordInFlight(this.#taken(head), "dead_letter", undefined, lineage);
    this.#failed.add(this.#track(head, entry), failure);
  }

  #sendAlone(head: Head, admitted: Admitted, bytes: number, rank?: number): void {
    this.#endSeries(admitted.operation.address.uri);
    const entry = new OperationInFlight(this, this.#taken(head, bytes, rank), admitted);
    this.#parts.context.store.apply(this.#track(head, entry));
  }

  #taken({ page, records, index }: Head, bytes = 0, rank?: number): Taken {
    return { page, offset: records.offsetAt(index), rank, takenAtMs: this.nowMs, bytes: TASK_BYTES + bytes };
  }

  #track<Entry extends RecordInFlight>({ page, index }: Head, entry: Entry): Entry {
    entry.entry = this.tracker.add(page, index, entry, 0, undefined, entry.rank);
    this.share.take(0, entry.bytes);
    return entry;
  }

  #failInSeries(series: SeriesInFlight, index: number, failure: Failure): void {
    const page = series.pageAt(index);
    const once = series.onceAt(index);
    const rank = page.rankOf(series.entryAt(index));
    const operation = rank === undefined ? undefined : withOwnDocument(series.operationAt(index));
    const bytes = FAILED_BYTES + (operation ? operationBytes(operation) : 0);
    const taken = { page, offset: series.offsetAt(index), rank, takenAtMs: series.takenAtMs, bytes };
    const failed = new RecordInFlight(taken, "dead_letter", series.uri, once && { once });
    failed.entry = series.entryAt(index);
    failed.routed = operation && { operation, observedAtMs: series.timeAt(index) };
    this.share.take(0, failed.bytes);
    page.handOver(failed.entry, failed);
    this.#failed.add(failed, failure);
  }
}

/** A view would keep a whole batch or page alive. */
function withOwnDocument(operation: Operation): Operation {
  if (operation.action === "delete") return operation;
  return { ...operation, document: copyOf(operation.document, 0, operation.document.length) };
}

/** A series moves a writer's mark once, so its records are one writer's in their order, or nobody's. */
function follows(tag: WriterOnce | undefined, last: WriterOnce | undefined): boolean {
  return tag && last ? tag.writer === last.writer && isAfter(tag, last) : tag === last;
}
