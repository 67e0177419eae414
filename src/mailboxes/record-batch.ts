import { crc32c } from "@node-rs/crc32";
import type { OutgoingRecord } from "./log.js";
import { PackedRecords } from "./packed-records.js";
import {
  FieldReader,
  fieldsSize,
  varintSize,
  wideVarint,
  writeFields,
  writeVarint,
} from "./record-fields.js";
import { BATCH_FRAMING_BYTES } from "./record-size.js";

// Kafka's record batch, format 2, which the embedded Log stores too.

const FORMAT = 2;
const AT = {
  length: 8,
  leaderEpoch: 12,
  format: 16,
  checksum: 17,
  attributes: 21,
  lastOffsetDelta: 23,
  firstTimestamp: 27,
  maxTimestamp: 35,
  producer: 43,
  count: 57,
  records: BATCH_FRAMING_BYTES,
} as const;
const CODEC_MASK = 0x07;
const BROKER_TIME_FLAG = 0x08;
const TRANSACTIONAL_FLAG = 0x10;
const CONTROL_FLAG = 0x20;
const NO_TIME_APART = wideVarint(0);

/**
 * Uncompressed, and of no producer. The batch's own time is `timeMs` whatever its records' are, so that retention counts
 * from the append, and old records that are produced today do not expire at once.
 */
export function encodeBatch(records: readonly OutgoingRecord[], timeMs: number): Buffer {
  const batchMs = Math.floor(timeMs);
  const times = records.map((record) =>
    record.timeMs === undefined ? NO_TIME_APART : wideVarint(record.timeMs - batchMs),
  );
  const sizes = records.map(
    (record, index) => 1 + (times[index]?.length ?? 0) + varintSize(index) + fieldsSize(record),
  );
  const bytes = Buffer.allocUnsafe(
    sizes.reduce<number>((sum, size) => sum + varintSize(size) + size, AT.records),
  );
  let at: number = AT.records;
  records.forEach((record, index) => {
    at = writeVarint(bytes, at, sizes[index] ?? 0);
    bytes[at++] = 0; // attributes
    for (const byte of times[index] ?? []) bytes[at++] = byte;
    at = writeFields(bytes, writeVarint(bytes, at, index), record);
  });
  bytes.writeBigInt64BE(0n);
  bytes.writeInt32BE(bytes.length - AT.leaderEpoch, AT.length);
  bytes.writeInt32BE(-1, AT.leaderEpoch);
  bytes[AT.format] = FORMAT;
  bytes.writeInt16BE(0, AT.attributes);
  bytes.writeInt32BE(records.length - 1, AT.lastOffsetDelta);
  bytes.writeBigInt64BE(BigInt(batchMs), AT.firstTimestamp);
  bytes.copy(bytes, AT.maxTimestamp, AT.firstTimestamp, AT.maxTimestamp);
  bytes.fill(0xff, AT.producer, AT.count);
  bytes.writeInt32BE(records.length, AT.count);
  bytes.writeUInt32BE(crc32c(bytes.subarray(AT.attributes)), AT.checksum);
  return bytes;
}

/** Gives a batch its place in a partition. The checksum does not cover it. */
export function setFirstOffset(batch: Buffer, offset: number): void {
  batch.writeBigInt64BE(BigInt(offset));
}

type Decompress = (codec: number, packed: Buffer) => Buffer;

/** One whole batch. Its records are slices of the same memory. */
export class StoredBatch {
  constructor(readonly bytes: Buffer) {}

  /** Undefined where the bytes end first, as the tail of a fetch may. */
  static at(bytes: Buffer, start: number): StoredBatch | undefined {
    if (start + AT.leaderEpoch > bytes.length) return undefined;
    const end = start + AT.leaderEpoch + bytes.readUInt32BE(start + AT.length);
    return end > bytes.length ? undefined : new StoredBatch(bytes.subarray(start, end));
  }

  get firstOffset(): number {
    return this.#int64(0);
  }

  /** Compaction keeps it, even when it removes every record. */
  get nextOffset(): number {
    return this.firstOffset + this.bytes.readInt32BE(AT.lastOffsetDelta) + 1;
  }

  get maxTimestampMs(): number {
    return this.#int64(AT.maxTimestamp);
  }

  get count(): number {
    return this.bytes.readInt32BE(AT.count);
  }

  /** The producer, when the batch is part of a transaction. */
  get transaction(): bigint | undefined {
    return this.#attributes & TRANSACTIONAL_FLAG ? this.bytes.readBigInt64BE(AT.producer) : undefined;
  }

  get isControl(): boolean {
    return (this.#attributes & CONTROL_FLAG) !== 0;
  }

  /** Throws when it is damaged. */
  unpack(decompress?: Decompress): PackedRecords {
    const format = this.bytes[AT.format];
    if (format !== FORMAT)
      throw new Error(`its record format is ${format}, and Sluice reads format ${FORMAT}`);
    if (crc32c(this.bytes.subarray(AT.attributes)) !== this.bytes.readUInt32BE(AT.checksum)) {
      throw new Error("its checksum is wrong");
    }
    const { count, firstOffset } = this;
    const codec = this.#attributes & CODEC_MASK;
    const packed = this.bytes.subarray(AT.records);
    const body = codec !== 0 && count > 0 && decompress ? decompress(codec, packed) : packed;
    if (count < 0 || count > body.length)
      throw new Error(`it claims ${count} records in ${body.length} bytes`);
    const records = new PackedRecords(body, count);
    const reader = new FieldReader(body);
    const brokerMs = this.#attributes & BROKER_TIME_FLAG ? this.maxTimestampMs : undefined;
    const firstMs = this.#int64(AT.firstTimestamp);
    for (let index = 0; index < count; index++) {
      reader.varint(); // length
      reader.varint(); // attributes, always 0
      const writtenMs = firstMs + reader.varint();
      records.read(index, firstOffset + reader.varint(), brokerMs ?? writtenMs, reader);
    }
    return records;
  }

  get #attributes(): number {
    return this.bytes.readInt16BE(AT.attributes);
  }

  #int64(at: number): number {
    return this.bytes.readInt32BE(at) * 2 ** 32 + this.bytes.readUInt32BE(at + 4);
  }
}
