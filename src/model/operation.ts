import type { Address } from "./address.js";
import type { Document } from "./document.js";
import type { Failure } from "./failure.js";

export const ACTIONS = ["create", "replace", "upsert", "merge", "delete"] as const;
export type Action = (typeof ACTIONS)[number];

export const COMPLETION_MODES = [
  "WAIT_UNTIL_APPLIED",
  "WAIT_UNTIL_VISIBLE",
  "RETURN_AFTER_ACCEPTED",
] as const;
export type CompletionMode = (typeof COMPLETION_MODES)[number];

export interface Program {
  /** For messages only. Two programs are the same when their sources are. */
  readonly name: string;
  readonly source: string;
  /** Nothing that it fails on becomes a dead letter. The operation waits, and holds back those behind it. */
  readonly mustApply?: boolean;
  /** Merges whose documents differ only in these integer fields have the effect of one that has their sums. */
  readonly sums?: readonly string[] | undefined;
}

interface Addressed {
  readonly address: Address;
  readonly returnDocument: boolean;
}

export interface Put extends Addressed {
  readonly action: "create" | "replace" | "upsert";
  /** Ready to store: it obeys the Store's rules, and in the `bson` dialect begins with the key as `_id`. */
  readonly document: Document;
}

export interface Merge extends Addressed {
  readonly action: "merge";
  readonly document: Document;
  readonly program: Program;
}

export interface Delete extends Addressed {
  readonly action: "delete";
}

/** An operation that has passed validation against its Store. */
export type Operation = Put | Merge | Delete;

/** A whole number from 0 to 2^63 - 1. It is a bigint only past 2^53 - 1, so `===` compares two of them. */
export type Sequence = number | bigint;

export interface Transaction {
  readonly source: string;
  readonly txid: Sequence;
  readonly mode: "strict" | "opaque";
}

export type Result =
  | {
      readonly status: "APPLIED";
      readonly duplicate?: true;
      readonly document?: Document;
      /** The Merge's result had no `_id` of its own. Only a caller that `needsDocuments` is told. */
      readonly addedId?: true;
      /** The document was asked for, and the answer has no room for it. */
      readonly documentDropped?: true | Failure;
    }
  | { readonly status: "ACCEPTED"; readonly receipt: string }
  | { readonly status: "PRECONDITION_FAILED" | "FAILED"; readonly failure: Failure };

export type ReadResult =
  | { readonly status: "FOUND"; readonly document: Document }
  | { readonly status: "NOT_FOUND" }
  | { readonly status: "FAILED"; readonly failure: Failure };

export const APPLIED: Result = { status: "APPLIED" };

export function failed(failure: Failure): Result {
  const precondition = failure.code === "PRECONDITION_FAILED" || failure.code === "CONFLICT";
  return { status: precondition ? "PRECONDITION_FAILED" : "FAILED", failure };
}

/** What an operation weighs in a queue. */
export function operationBytes(operation: Operation): number {
  return operation.address.uri.length + (operation.action === "delete" ? 0 : operation.document.length);
}
