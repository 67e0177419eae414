import type { Address } from "../../model/address.js";
import type { Document } from "../../model/document.js";
import type { RowId } from "../../model/agenda.js";
import type { Cause, Due } from "../../model/effects.js";
import type { Failure } from "../../model/failure.js";
import type { Operation, Result, Transaction } from "../../model/operation.js";
import type { KeyProgress } from "../ports/keyed-request.js";
import type { LoggedOperation, LoggedSeries, Refusal } from "../ports/store-port.js";

/** Takes back what an opaque txid did to a document that its repeat leaves out. */
export interface Restore {
  readonly action: "restore";
  /** Only asks whether it could be done. */
  readonly probe: boolean;
  readonly address: Address;
}

/** Many logged operations as one step: Merges by `program`, or else Upserts. */
export interface Series extends Omit<LoggedSeries, "tenure" | "settle" | "hold"> {
  readonly action: "series";
  readonly length: number;
  /** Gives up its first operations, as a task of their own. */
  splitOff(length: number): Task;
}

/** Fires the timers that are due. With `refusal`, the first of them fails for that cause instead. */
export interface Tick extends Due {
  readonly action: "tick";
  readonly address: Address;
  readonly refusal?: Failure;
}

/** See `StorePort.fence`. */
export interface Fence {
  readonly action: "fence";
  readonly address: Address;
  readonly after: RowId | undefined;
}

export type CallersStep = Operation | Restore | Refusal;
export type Step = CallersStep | Series | Tick | Fence;

export function lengthOf({ step }: Pick<Task, "step">): number {
  return step.action === "series" ? step.length : 1;
}

export function operationsIn(tasks: Iterable<Task>): number {
  let operations = 0;
  for (const task of tasks) operations += lengthOf(task);
  return operations;
}

/** A series that is applied may hold operations that failed, and some that had been applied before. */
export type TaskResult = Result & {
  readonly failures?: ReadonlyMap<number, Failure> | undefined;
  readonly duplicates?: number;
  /** A fence's answer. */
  readonly sent?: RowId | undefined;
};

export function returnsDocument(step: Step): boolean {
  return "returnDocument" in step && step.returnDocument;
}

export interface TransactionClaim extends Transaction {
  readonly kind: "transaction";
  /** Its place among the request's operations on this document. */
  readonly rank: number;
  /** Which request of an opaque txid this is; 0 for a strict one. */
  readonly attempt: number;
}

export interface RecordClaim extends Pick<LoggedOperation, "tenure" | "offset" | "rank" | "once"> {
  readonly kind: "record";
}

export interface KeyClaim {
  readonly kind: "key";
  readonly key: KeyProgress;
  /** Its place in the request. */
  readonly index: number;
  /** That of the try's operation before it on this document. */
  readonly previous: number | undefined;
}

/** The identity under which an operation takes effect once. */
export type Claim = TransactionClaim | RecordClaim | KeyClaim;

/** The id of the dead letter, if the operation is a replay. */
export function letterIdOf(claim: Claim | undefined): string | undefined {
  return claim?.kind === "record" && claim.once?.kind === "replay" ? claim.once.identity : undefined;
}

/** One operation, or one series, in an address actor's mailbox, with the way back to whoever sent it. */
export interface Task {
  readonly step: Step;
  readonly claim: Claim | undefined;
  readonly observedAtMs: number;
  /** Not of a series, whose operations each have their own. */
  readonly cause?: Cause | undefined;
  readonly visible: boolean;
  readonly alone: boolean;
  /** A logged task never gives up; a synchronous one has a deadline. */
  readonly logged: boolean;
  /** False once it is finished, or nobody waits for it any more. */
  readonly wanted: boolean;
  /** It has been in a run, so its caller can no longer cancel it. */
  started: boolean;
  /** A commit that holds it may have landed. */
  inDoubt: boolean;
  /** Tries used up: a synchronous Merge's lost races, and Lua timeouts that do not end the task at once. */
  attempts: number;
  /** Before the commit of a document that it returns. A failure means that it must not be committed. */
  prepareReturn?(document: Document, addedId: boolean): Failure | undefined;
  /** Does nothing once the task is no longer wanted. */
  finish(result: TaskResult): void;
  /** Gives a synchronous task up, saying so if it may have landed. A logged one only notes the cause. */
  abandon(cause: Failure): void;
  /** Notes why it is still waiting. */
  hold(failure: Failure): void;
  /** Before another try, which may take `tryMs`. A task with too little time left fails now, while that is certain. */
  resume(tryMs: number): void;
  /** The actor has let go of it. Called once. */
  release(): void;
}
