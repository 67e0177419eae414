import { crc32c } from "@node-rs/crc32";
import type { LogRecord } from "./log.js";
import { recordBytes } from "./record-size.js";

/**
 * Enough of a record that was read to tell whether its offset still holds it. Offsets alone cannot tell a rewind from
 * a topic that was made again or restored, but only after a rewind is the record still where it was. A partition's
 * row stores the size, and a Kafka commit the checksum.
 */
export interface TopicFingerprint {
  readonly offset: number;
  readonly timestampMs: number;
  readonly bytes?: number;
  readonly checksum?: number;
}

export function fingerprintOf({ offset, timestampMs, key, value }: LogRecord): Required<TopicFingerprint> {
  const checksum = crc32c(value ?? "", crc32c(key ?? ""));
  return { offset, timestampMs, bytes: recordBytes({ key, value }), checksum };
}

/** Whether the record that now stands at the fingerprint's offset agrees with all that was kept of the old one. */
export function matchesFingerprint(record: LogRecord, kept: TopicFingerprint): boolean {
  const found = fingerprintOf(record);
  const { timestampMs, bytes = found.bytes, checksum = found.checksum } = kept;
  return timestampMs === found.timestampMs && bytes === found.bytes && checksum === found.checksum;
}
