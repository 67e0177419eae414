import type { LogRecord } from "../../mailboxes/log.js";
import { type Cause, NO_CAUSE } from "../../model/effects.js";
import { MESSAGE_HEADER, parseMessageHeader, tooManyHops } from "../../model/records/message.js";
import { parseProvenance, type Provenance, REPLAY_HEADER } from "../../model/records/dead-letter.js";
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
  readonly #maxHops: number;
  readonly #onMisplaced: () => void;

  constructor(reader: LogRecordReader, maxHops: number, onMisplaced: () => void) {
    this.#maxHops = maxHops;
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
    const { address } = operation;
    const header = record.headers[MESSAGE_HEADER];
    const message = header && parseMessageHeader(header);
    if (message instanceof Failure) return { kind: "bad", failure: message, address, lineage };
    const cause = message?.cause ?? causeOfReplay(lineage?.replayOf);
    // With no place it is read for a replay, which applies it and starts a new chain.
    if (place && message) {
      const isLoop = message.cause.hops > this.#maxHops;
      const failure =
        message.failure ?? (isLoop ? tooManyHops(message.cause, address.uri, this.#maxHops) : undefined);
      if (failure) return { kind: "bad", failure, address, lineage };
    }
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
      cause,
    };
  }
}

function causeOfReplay(provenance: Provenance | undefined): Cause | undefined {
  return provenance?.origin === "source" ? { ...NO_CAUSE, source: provenance.name } : undefined;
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
