import type { LogRecord } from "../../mailboxes/log.js";
import { parseProvenance, REPLAY_HEADER } from "../../model/records/dead-letter.js";
import { Failure } from "../../model/failure.js";
import { KEY_HEADER, parseKeyTag } from "../../model/records/key-tag.js";
import { type LogRecordReader, Unsupported } from "../../model/records/log-record.js";
import { partitionOf } from "../../model/records/partitioner.js";
import { parseWriterTag, WRITER_HEADER } from "../../model/records/writer-tag.js";
import type { Decoded, Lineage, PartitionPlace, RecordDecoder } from "../topics/consumed-topic.js";

/** Decodes the records of a Store's own Log. */
export class LogDecoder implements RecordDecoder {
  readonly repeatable = true;
  readonly #reader: LogRecordReader;
  readonly #onMisplaced: () => void;

  constructor(reader: LogRecordReader, onMisplaced: () => void) {
    this.#reader = reader;
    this.#onMisplaced = onMisplaced;
  }

  decode(record: LogRecord, place?: PartitionPlace): Decoded {
    const lineage = lineageOf(record);
    if (lineage instanceof Failure) return { kind: "bad", failure: lineage };
    const read = this.#reader.read(record.key, record.value);
    if (read instanceof Failure) return { kind: "bad", failure: read, lineage };
    if (read instanceof Unsupported)
      return { kind: "bad", failure: read.failure, address: read.address, lineage };
    const { operation, acceptedAtMs } = read;
    // Marks are per partition, so such a record still takes effect once. It only has no order with the others.
    if (
      place &&
      acceptedAtMs === undefined &&
      partitionOf(operation.address.uri, place.partitions) !== place.partition
    ) {
      this.#onMisplaced();
    }
    return {
      kind: "operation",
      operation,
      observedAtMs: acceptedAtMs ?? Math.max(0, record.timestampMs),
      lineage,
    };
  }
}

function lineageOf({ headers }: LogRecord): Lineage | Failure | undefined {
  const replay = headers[REPLAY_HEADER];
  if (replay) {
    const replayOf = parseProvenance(replay);
    return replayOf instanceof Failure
      ? replayOf
      : { once: { kind: "replay", identity: replayOf.id }, replayOf };
  }
  const keyed = headers[KEY_HEADER];
  if (keyed) {
    const tag = parseKeyTag(keyed);
    return tag instanceof Failure ? tag : { once: { kind: "key", ...tag } };
  }
  const header = headers[WRITER_HEADER];
  const tag = header && parseWriterTag(header);
  if (!tag || tag instanceof Failure) return tag;
  return { once: { kind: "writer", writer: tag.writer, sequence: tag.sequence, rank: tag.rank } };
}
