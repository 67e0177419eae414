import type { Document, DocumentRules } from "../document.js";
import type { Failure } from "../failure.js";

export type ValueKind = "object" | "array" | "string" | "null" | "other";

/** One encoded value, still in the buffer that it came in. `type` is its BSON type, and 0 in JSON. */
export interface Piece {
  readonly type: number;
  readonly bytes: Buffer;
}

/**
 * Walks the fields around the documents of a request or answer, in either encoding. Each value is consumed by
 * exactly one call; one that asks for the wrong type skips the value and gives undefined. Input that cannot be
 * walked any further throws a `BadInput` of kind `syntax`.
 */
export interface EnvelopeReader {
  /** Where the next value starts once `kind` has been asked, and where the last one ended before that. */
  readonly at: number;
  /** Of the next value, which stays unread. */
  kind(): ValueKind;
  /** Steps into an object or array. */
  enter(): void;
  /** The next field's name, or undefined on leaving the object. */
  field(): string | undefined;
  /** False on leaving the array. */
  item(): boolean;
  /** Undefined also for a string that is not Unicode text. */
  text(): string | undefined;
  /** Like `text`, but faster for one of a few short strings that come again and again. */
  word(): string | undefined;
  boolean(): boolean | undefined;
  /** A whole number, as a bigint only where a number would not be exact. */
  integer(): number | bigint | undefined;
  /** The next value must be an object. A `borrowed` one may be overwritten by the next read. */
  document(rules: Omit<DocumentRules, "reservedFields">, borrowed?: boolean): Document | Failure;
  skip(): void;
  /** Moves to the end of the input, where nothing may be left. */
  finish(): void;
  /** What `skip` or any other read has moved past, from a `start` that `at` gave. */
  pieceFrom(start: number): Piece;
}

/** The one form of a whole number: a bigint only past 2^53 - 1. */
export function narrowed(value: bigint): number | bigint {
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}
