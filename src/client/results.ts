import type { WireFailure, WireResult } from "../model/wire/answers.js";
import { Failure } from "../model/failure.js";

export type WriteResult<T> =
  | {
      readonly status: "APPLIED";
      /** A transaction's mark showed that it had been applied before. */
      readonly duplicate?: true;
      readonly document?: T;
      /** Why the document that was asked for is not in the answer. The write stands. */
      readonly documentFailure?: Failure;
    }
  | { readonly status: "ACCEPTED"; readonly receipt: string }
  | FailedResult<"PRECONDITION_FAILED" | "FAILED">;

export type ReadResult<T> =
  | { readonly status: "FOUND"; readonly document: T }
  | { readonly status: "NOT_FOUND" }
  | FailedResult<"FAILED">;

export type ReceiptStatus = { readonly status: "PENDING" | "APPLIED" } | FailedResult<"DEAD_LETTERED">;

interface FailedResult<Status> {
  readonly status: Status;
  readonly failure: Failure;
}

export function failedWith({ code, message, retryable, outcomeUnknown }: Failure): FailedResult<"FAILED"> {
  return { status: "FAILED", failure: new Failure(code, message, retryable, outcomeUnknown) };
}

/** A result or a receipt's status, with its failures as the client shows them. */
export function fromWire(wire: Omit<WireResult, "status">): unknown {
  if (wire.failure !== undefined) return { ...wire, failure: failureOf(wire.failure) };
  if (wire.document_failure === undefined) return wire;
  const { document_failure: left, ...rest } = wire;
  return { ...rest, documentFailure: failureOf(left) };
}

/** Undefined unless the answer has one result for each of `count` operations. */
export function resultsOf<Result>(answer: Record<string, unknown>, count: number): Result[] | undefined {
  const results = answer["results"] as (WireResult | null)[] | undefined;
  if (!Array.isArray(results) || results.length !== count) return undefined;
  return results.every((result): result is WireResult => typeof result?.status === "string")
    ? (results.map(fromWire) as Result[])
    : undefined;
}

function failureOf({ code, message, retryable, outcome_unknown, reason, details }: WireFailure): Failure {
  return new Failure(
    code,
    message,
    retryable,
    outcome_unknown === true,
    reason === undefined ? undefined : { reason, details },
  );
}
