import type { Address } from "../../model/address.js";
import type { Document, DocumentRules } from "../../model/document.js";
import type { RowId } from "../../model/agenda.js";
import type { Cause, Timer } from "../../model/effects.js";
import type { Failure } from "../../model/failure.js";
import type { Lease } from "../../model/memory-budget.js";
import type { Operation, Program, ReadResult, Result, Transaction } from "../../model/operation.js";
import type { KeyTag } from "../../model/records/key-tag.js";
import type { Store } from "../../storage/store.js";
import type { EffectJournal } from "./effect-journal.js";
import type { Keyed } from "./keyed-request.js";

/** Whoever waits for a request. Setting `left` cancels the operations that have not started. */
export interface Caller {
  readonly left: boolean;
  /** The request's part of the memory budget. Its transport releases it once the answer is on its way. */
  readonly memory?: Lease | undefined;
  /** It cannot be told of a write whose document is left out. One that the answer has no room for fails instead. */
  readonly needsDocuments?: true;
  /** Hears of results as they become final, in the middle of an actor's work. The answer has them all again. */
  readonly onResult?: ((operation: object, result: Result) => void) | undefined;
  readonly onRead?: ((address: Address, result: ReadResult) => void) | undefined;
}

export interface WriteOptions {
  readonly visible: boolean;
  readonly caller: Caller;
  readonly transaction?: Transaction | undefined;
  readonly keyed?: Keyed | undefined;
}

/** The time for which one process reads one partition. Its records must be applied in offset order. */
export interface Tenure {
  /** The name of its marks. It differs for each cluster, group, topic, partition and generation. */
  readonly name: string;
  /** Once true, its records that have not started are dropped and never settled. */
  readonly revoked: boolean;
  /** Failures below this offset are never needed again. */
  readonly committedOffset: number;
}

/** A second identity, which gives copies of a record at different offsets one effect. */
export type Once =
  /** `writer` is the id with its incarnation, and `rank` the record's place in its batch. */
  | { readonly kind: "writer"; readonly writer: string; readonly sequence: number; readonly rank: number }
  /** An operation of a keyed request, whose row names the copy that counts. */
  | ({ readonly kind: "key" } & KeyTag)
  /** A replayed dead letter. Only a replay that succeeds uses the identity up. */
  | { readonly kind: "replay"; readonly identity: string };

/** An operation that this process cannot run. It fails by its mark, unless that shows that another has applied it. */
export interface Refusal {
  readonly action: "refuse";
  readonly address: Address;
  readonly failure: Failure;
  /** The operation's, for the sender of a message. */
  readonly document?: Document | undefined;
}

export interface LoggedOperation {
  readonly operation: Operation | Refusal;
  readonly tenure: Tenure;
  readonly offset: number;
  /** Only where a route gave it: its place among the operations of its record. */
  readonly rank?: number | undefined;
  readonly once: Once | undefined;
  readonly observedAtMs: number;
  readonly cause: Cause | undefined;
  /** It gets a commit of its own. */
  readonly alone: boolean;
  /** Called once: applied, or failed for good and so to be dead-lettered. */
  settle(failure: Failure | undefined): void;
  /** A temporary failure holds it back. It is tried again for as long as it takes. */
  hold(failure: Failure): void;
}

/** Records of one partition that follow each other on one document: Merges by one program, or else Upserts. */
export interface LoggedSeries {
  readonly tenure: Tenure;
  readonly address: Address;
  readonly program: Program | undefined;
  offsetAt(index: number): number;
  /** 0 unless a route gave it. */
  rankAt(index: number): number;
  timeAt(index: number): number;
  /** This and the next may cost a decoding. */
  causeAt(index: number): Cause | undefined;
  /** A series has records of one writer, in its order, or of none. */
  onceAt(index: number): Once | undefined;
  /** Of a Merge. It must not be kept. */
  incomingAt(index: number): Document;
  /** It may cost a decoding. */
  upsertedAt(index: number): Document;
  /** Called once for each record, a stretch at a time. Those that `failureAt` names have failed for good. */
  settle(from: number, to: number, failureAt?: (index: number) => Failure | undefined): void;
  hold(failure: Failure): void;
}

/** A series in its mailbox. It can take more records until its actor starts on it. */
export interface GrowingSeries {
  readonly grows: boolean;
  /** The series has one more record. */
  grow(): void;
}

export interface Change {
  readonly address: Address;
  /** Undefined for no document. Only on a path where the journal `needsBefore` is it never left out. */
  readonly before: Document | undefined;
  readonly after: Document | undefined;
}

/** Where feeds learn of commits. */
export interface ChangeJournal {
  follows(path: string): boolean;
  needsBefore(path: string): boolean;
  /** Why writes to the path must wait: a feed's backlog is at its limit. */
  heldBack(path: string): Failure | undefined;
  /**
   * Durably notes a bulk of changes on one path before it is sent; on a failure it is not sent. The function that
   * it gives is called when the bulk has answered, with whether every outcome is certain.
   */
  open(path: string, changes: readonly Change[]): Promise<((certain: boolean) => void) | Failure>;
}

/** What the rest of the process asks of a store-batch actor. No call rejects. */
export interface StorePort {
  readonly name: string;
  readonly store: Store;
  readonly rules: DocumentRules;
  readonly exactlyOnce: boolean;
  readonly markRetentionMs: number;
  /** A synchronous request has come lately. It needs several turns of the event loop, so a backlog keeps its own short. */
  readonly expectsCallers: boolean;
  /** Why these operations cannot be admitted now. Ask in the same turn as `write`, before any work. */
  refusal(operations: readonly Operation[]): Failure | undefined;
  /** Why writes to the path must wait for a feed. `refusal` includes it; a partition consumer asks it alone. */
  heldBack(path: string): Failure | undefined;
  write(operations: readonly Operation[], options: WriteOptions): Promise<Result[]>;
  /** From the Store, never from an actor's memory. The documents are added to `answer`. */
  read(addresses: readonly Address[], answer?: Lease, caller?: Caller): Promise<ReadResult[]>;
  /** Waits until a feed may read from the path. It reads into the lease, and releases it when it is done with them. */
  roomToRead(path: string, documents: number): Promise<Lease>;
  /** Always admits: the partition consumer's window is the bound. */
  apply(record: LoggedOperation): void;
  /** The same, for a series that has its first record. */
  applySeries(series: LoggedSeries): GrowingSeries;
  /** More records for the waiting series come in the next turn of the event loop, so their actors wait for that. */
  expectMore(): void;
  /** Undefined while the Store can have no effects. */
  readonly effects: EffectJournal | undefined;
  sendThrough(journal: EffectJournal): void;
  /** For inspection: from the Store, with no actor woken. */
  agendaOf(address: Address): Promise<{ timers: readonly Timer[]; sent: RowId | undefined } | Failure>;
  /** Fires the document's timers that are due. */
  tick(address: Address, clock: string, upToMs: number): Promise<Failure | undefined>;
  /**
   * Makes sure that no commit which builds on `after` can still land. Gives the journal's row that the document then
   * durably names.
   */
  fence(address: Address, after: RowId | undefined): Promise<RowId | undefined | Failure>;
  /** Forgets every cached document. A new assignment calls it before its first record. */
  distrustCache(): void;
  /**
   * Makes the document what `fetch` gives: loads it, then fetches, then commits conditionally, and does all three
   * again on a conflict. So a slow copier cannot put an old state over a newer one.
   */
  mirror(
    address: Address,
    fetch: () => Promise<Document | undefined | Failure>,
  ): Promise<Failure | undefined>;
}
