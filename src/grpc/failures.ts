import { type Failure, type FailureCode, violatesUniqueIndex } from "../model/failure.js";

const MAX_MESSAGE_BYTES = 1024;
/** Sink's callers look for these words. */
const UNKNOWN_OUTCOME = "mutation outcome is unknown: ";

/** Sink's code for the failure. It differs from HTTP's in two cases. */
export function sinkCode(failure: Failure, logged = false): FailureCode {
  if (violatesUniqueIndex(failure)) return "PRECONDITION_FAILED";
  const oversizedRecord = logged && failure.code === "RESOURCE_EXHAUSTED" && !failure.retryable;
  return oversizedRecord && !failure.outcomeUnknown ? "INVALID_ARGUMENT" : failure.code;
}

/** Never empty, and always valid UTF-8. */
export function sinkMessage({ code, message, outcomeUnknown }: Failure): string {
  const bytes = Buffer.from((outcomeUnknown ? UNKNOWN_OUTCOME : "") + (message || code));
  let end = Math.min(bytes.length, MAX_MESSAGE_BYTES);
  while (((bytes[end] ?? 0) & 0xc0) === 0x80) end--;
  return bytes.toString("utf8", 0, end);
}
