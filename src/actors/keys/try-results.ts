import { Failure } from "../../model/failure.js";
import { APPLIED, failed, type Operation, type Result } from "../../model/operation.js";

/** One operation of a try, by its place in the request. */
export interface Tried {
  readonly index: number;
  readonly operation: Operation;
  readonly result: Result;
}

function isFinal(result: Result): boolean {
  return !("failure" in result && (result.failure.retryable || result.failure.outcomeUnknown));
}

/**
 * The results that may go into the row. A mark is dropped whole, so the row must not answer an operation before the
 * earlier ones on its document. Nor may it name some of one try's copies for a document and leave the rest to another
 * try's, which can lie earlier in the Log. A transaction is repeated whole, so `whole` makes it all or none.
 */
export function finalResults(tried: readonly Tried[], whole: boolean): Map<number, Result> {
  const firstUnfinished = new Map<string, number>();
  for (const { index, operation, result } of tried.toReversed())
    if (!isFinal(result)) firstUnfinished.set(operation.address.uri, index);
  const final = new Map<number, Result>();
  for (const { index, operation, result } of tried) {
    const stop = firstUnfinished.get(operation.address.uri);
    if (stop === undefined || (index < stop && result.status !== "ACCEPTED")) final.set(index, result);
  }
  return whole && firstUnfinished.size > 0 ? new Map<number, Result>() : final;
}

/** A repeat gives the first answer, and the first answer was no duplicate. */
export function asFirstGiven(result: Result): Result {
  if (result.status !== "APPLIED" || !result.duplicate) return result;
  const { document, documentDropped } = result;
  if (document) return { status: "APPLIED", document };
  return documentDropped ? { status: "APPLIED", documentDropped } : APPLIED;
}

/**
 * The answer for a result that is not in the row. A synchronous one is held by its mark. An accepted one is not, since
 * another copy may yet be named. Whatever is in doubt is safe to repeat.
 */
export function unrecorded(result: Result, cause: Failure): Result {
  if (result.status === "ACCEPTED") return failed(new Failure(cause.code, cause.message, true, true));
  if (!("failure" in result) || !result.failure.outcomeUnknown) return result;
  return failed(new Failure(result.failure.code, result.failure.message, true, true));
}
