import { crc32c } from "@node-rs/crc32";
import { type LogRecord, NO_HEADERS, type OutgoingRecord } from "./log.js";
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

/** Uncompressed, and of no producer. */
export function encodeBatch(records: readonly OutgoingRecord[], timeMs: number): Buffer {
  const sizes = records.map(bodySize);
  const bytes = Buffer.allocUnsafe(
    sizes.reduce<number>((sum, size) => sum + varintSize(size) + size, AT.records),
  );
  let at: number = AT.records;
  records.forEach(({ key, value, headers }, index) => {
    at = writeVarint(bytes, at, sizes[index] ?? 0);
    bytes[at++] = 0; // attributes
    bytes[at++] = 0; // time since the batch's
    at = writeField(bytes, writeField(bytes, writeVarint(bytes, at, index), key), value);
    at = writeVarint(bytes, at, headers ? Object.keys(headers).length : 0);
    for (const name in headers) at = writeField(bytes, writeField(bytes, at, name), headers[name] ?? null);
  });
  bytes.writeBigInt64BE(0n);
  bytes.writeInt32BE(bytes.length - AT.leaderEpoch, AT.length);
  bytes.writeInt32BE(-1, AT.leaderEpoch);
  bytes[AT.format] = FORMAT;
  bytes.writeInt16BE(0, AT.attributes);
  bytes.writeInt32BE(records.length - 1, AT.lastOffsetDelta);
  bytes.writeBigInt64BE(BigInt(Math.floor(timeMs)), AT.firstTimestamp);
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

  /** Adds the records from `fromOffset` on, and returns the batch's unpacked size. Throws when it is damaged. */
  readInto(records: LogRecord[], fromOffset: number, decompress?: Decompress): number {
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
    const reader = new FieldReader(body);
    const brokerMs = this.#attributes & BROKER_TIME_FLAG ? this.maxTimestampMs : undefined;
    const firstMs = this.#int64(AT.firstTimestamp);
    for (let index = 0; index < count; index++) {
      reader.varint(); // length
      reader.varint(); // attributes, always 0
      const writtenMs = firstMs + reader.varint();
      const offset = firstOffset + reader.varint();
      const key = reader.field();
      const value = reader.field();
      const headers = reader.headers();
      if (offset >= fromOffset)
        records.push({ offset, timestampMs: brokerMs ?? writtenMs, key, value, headers });
    }
    return body.length;
  }

  get #attributes(): number {
    return this.bytes.readInt16BE(AT.attributes);
  }

  #int64(at: number): number {
    return this.bytes.readInt32BE(at) * 2 ** 32 + this.bytes.readUInt32BE(at + 4);
  }
}

class FieldReader {
  readonly #bytes: Buffer;
  #at = 0;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  /** Zigzag, by arithmetic, since a time may pass 32 bits. */
  varint(): number {
    const first = this.#byte();
    let magnitude = (first & 0x7f) >> 1;
    for (let byte = first, scale = 64; byte >= 0x80; scale *= 128) {
      byte = this.#byte();
      magnitude += (byte & 0x7f) * scale;
    }
    return first & 1 ? -magnitude - 1 : magnitude;
  }

  field(): Buffer | null {
    const length = this.varint();
    if (length < 0) return null;
    if (this.#at + length > this.#bytes.length) throw new Error("a record runs past its end");
    return this.#bytes.subarray(this.#at, (this.#at += length));
  }

  headers(): LogRecord["headers"] {
    let count = this.varint();
    if (count <= 0) return NO_HEADERS;
    const headers = Object.create(NO_HEADERS) as Record<string, Buffer | undefined>;
    while (count-- > 0) {
      const length = Math.max(0, this.varint());
      const name = this.#bytes.toString("utf8", this.#at, (this.#at += length));
      headers[name] = this.field() ?? undefined;
    }
    return headers;
  }

  #byte(): number {
    const byte = this.#bytes[this.#at++];
    if (byte === undefined) throw new Error("a record runs past its end");
    return byte;
  }
}

function bodySize({ key, value, headers }: OutgoingRecord, index: number): number {
  let size = 2 + varintSize(index) + fieldSize(key) + fieldSize(value);
  let count = 0;
  for (const name in headers) {
    size += fieldSize(name) + fieldSize(headers[name] ?? null);
    count++;
  }
  return size + varintSize(count);
}

function fieldSize(field: Buffer | string | null): number {
  if (field === null) return 1;
  const length = Buffer.byteLength(field);
  return varintSize(length) + length;
}

function writeField(bytes: Buffer, start: number, field: Buffer | string | null): number {
  if (field === null) return writeVarint(bytes, start, -1);
  const length = Buffer.byteLength(field);
  const at = writeVarint(bytes, start, length);
  if (typeof field === "string") bytes.write(field, at);
  else bytes.set(field, at);
  return at + length;
}

function varintSize(value: number): number {
  return Math.ceil((33 - Math.clz32(value)) / 7);
}

function writeVarint(bytes: Buffer, start: number, value: number): number {
  let at = start;
  let rest = ((value << 1) ^ (value >> 31)) >>> 0;
  for (; rest >= 0x80; rest >>>= 7) bytes[at++] = (rest & 0x7f) | 0x80;
  bytes[at++] = rest;
  return at;
}
