import { type Failure, tooLarge } from "../model/failure.js";
import type { LogRecord, OutgoingRecord } from "./log.js";

/** What precedes the records of a batch. */
export const BATCH_FRAMING_BYTES = 61;
/** The most that framing adds to `recordBytes`: five lengths and deltas, attributes and a time. */
export const RECORD_FRAMING_BYTES = 27;
/** The most that framing adds to a header: two lengths. */
const HEADER_FRAMING_BYTES = 8;

/** What a record counts against `TopicInfo.maxRecordBytes`. */
export function recordBytes({ key, value, headers }: OutgoingRecord | LogRecord): number {
  let bytes = (key?.length ?? 0) + (value?.length ?? 0);
  for (const name in headers) {
    bytes += HEADER_FRAMING_BYTES + Buffer.byteLength(name) + Buffer.byteLength(headers[name] ?? "");
  }
  return bytes;
}

export function recordTooLarge(topic: string, bytes: number, maxRecordBytes: number): Failure {
  return tooLarge(`a record of ${bytes} bytes is over the limit of ${maxRecordBytes} for topic ${topic}`);
}
