import type { LogRecord } from "../../mailboxes/log.js";
import { Failure } from "../../model/failure.js";

export interface RecordTime {
  readonly observedAtMs: number;
  /** It is no time of the stream's. */
  readonly movesNoClock?: boolean;
}

/**
 * `own` is what the source's `time` names, if it has that key. A delete usually has nowhere to say it, and takes its
 * timestamp. That may lie far ahead of the times in an old topic, so stream time must not follow it.
 */
export function timeOfRecord(record: LogRecord): RecordTime;
export function timeOfRecord(
  record: LogRecord,
  own: number | Failure | undefined,
  hasValue: boolean,
): RecordTime | Failure;
export function timeOfRecord(
  record: LogRecord,
  own?: number | Failure,
  hasValue = true,
): RecordTime | Failure {
  const stampedMs = Math.max(0, record.timestampMs);
  if (!(own instanceof Failure)) return { observedAtMs: own ?? stampedMs };
  return hasValue ? own : { observedAtMs: stampedMs, movesNoClock: true };
}
