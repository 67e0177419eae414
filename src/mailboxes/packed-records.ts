import { FieldReader, fieldsSize, type Headers, writeFields } from "./record-fields.js";

export interface LogRecord {
  readonly offset: number;
  readonly timestampMs: number;
  readonly key: Buffer | null;
  readonly value: Buffer | null;
  readonly headers: Headers;
}

// A record's row in `#stamps`, and in `#places`. A length of -1 stands for null.
const [OFFSET, TIME, STAMPS] = [0, 1, 2];
const [KEY_AT, KEY_LENGTH, VALUE_AT, VALUE_LENGTH, END, PLACES] = [0, 1, 2, 3, 4, 5];

/** What a record costs beyond its own bytes. */
export const PACKED_RECORD_BYTES = STAMPS * 8 + PLACES * 4;

/**
 * Records in offset order, as one buffer and a few numbers each that point into it. A backlog holds hundreds of
 * thousands, and an object or a Buffer for each would cost the collector more than applying them does. So a record
 * becomes an object only when `at` is asked for it.
 */
export class PackedRecords implements Iterable<LogRecord> {
  static readonly NONE = new PackedRecords(Buffer.alloc(0), 0);

  readonly bytes: Buffer;
  readonly length: number;
  readonly #stamps: Float64Array;
  readonly #places: Int32Array;

  /** Each of the records must then be `read`. */
  constructor(bytes: Buffer, length: number) {
    this.bytes = bytes;
    this.length = length;
    this.#stamps = new Float64Array(length * STAMPS);
    this.#places = new Int32Array(length * PLACES);
  }

  static of(records: readonly LogRecord[]): PackedRecords {
    const bytes = Buffer.allocUnsafe(records.reduce((sum, record) => sum + fieldsSize(record), 0));
    const packed = new PackedRecords(bytes, records.length);
    const reader = new FieldReader(bytes);
    records.forEach((record, index) => {
      writeFields(bytes, reader.at, record);
      packed.read(index, record.offset, record.timestampMs, reader);
    });
    return packed;
  }

  /** A copy of the parts' records from `fromOffset` on. It keeps none of their memory alive. */
  static join(parts: readonly PackedRecords[], fromOffset = 0): PackedRecords {
    return PackedRecords.#copy(parts.map((part) => [part, part.indexOf(fromOffset), part.length]));
  }

  static #copy(ranges: readonly (readonly [PackedRecords, from: number, to: number])[]): PackedRecords {
    const length = ranges.reduce((sum, [, from, to]) => sum + to - from, 0);
    if (length === 0) return PackedRecords.NONE;
    const size = ranges.reduce((sum, [part, from, to]) => sum + part.bytesOf(from, to), 0);
    const copy = new PackedRecords(Buffer.allocUnsafe(size), length);
    let [index, at] = [0, 0];
    for (const [part, from, to] of ranges) {
      if (from === to) continue;
      const start = part.#place(from, KEY_AT);
      const shift = at - start;
      at += part.bytes.copy(copy.bytes, at, start, part.#place(to - 1, END));
      copy.#stamps.set(part.#stamps.subarray(from * STAMPS, to * STAMPS), index * STAMPS);
      copy.#places.set(part.#places.subarray(from * PLACES, to * PLACES), index * PLACES);
      for (const end = index + to - from; index < end; index++) copy.#shift(index, shift);
    }
    return copy;
  }

  /** What it all takes in memory. */
  get weight(): number {
    return this.bytes.length + this.length * PACKED_RECORD_BYTES;
  }

  /** Notes the record whose key the reader stands at, and moves the reader past it. Throws when it is damaged. */
  read(index: number, offset: number, timestampMs: number, reader: FieldReader): void {
    const places = this.#places;
    const row = index * PLACES;
    this.#stamps[index * STAMPS + OFFSET] = offset;
    this.#stamps[index * STAMPS + TIME] = timestampMs;
    const keyLength = (places[row + KEY_LENGTH] = reader.skipField());
    places[row + KEY_AT] = reader.at - Math.max(0, keyLength);
    const valueLength = (places[row + VALUE_LENGTH] = reader.skipField());
    places[row + VALUE_AT] = reader.at - Math.max(0, valueLength);
    reader.skipHeaders();
    places[row + END] = reader.at;
  }

  /** A copy of those records, which keeps no other alive. */
  slice(from: number, to: number): PackedRecords {
    return PackedRecords.#copy([[this, from, to]]);
  }

  /** The same, of the records at rising indexes. */
  pick(indexes: readonly number[]): PackedRecords {
    return PackedRecords.#copy(indexes.map((index) => [this, index, index + 1]));
  }

  bytesOf(from: number, to: number): number {
    return from < to ? this.#place(to - 1, END) - this.#place(from, KEY_AT) : 0;
  }

  /** The first record at or after the offset; `length` if there is none. */
  indexOf(offset: number): number {
    return this.firstWhere(0, (index) => this.offsetAt(index) >= offset);
  }

  /** The first index from `from` on that passes a test which all later ones pass too; `length` if none does. */
  firstWhere(from: number, passes: (index: number) => boolean): number {
    let [low, high] = [from, this.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (passes(middle)) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  offsetAt(index: number): number {
    return this.#stamps[index * STAMPS + OFFSET] ?? NaN;
  }

  timestampAt(index: number): number {
    return this.#stamps[index * STAMPS + TIME] ?? NaN;
  }

  /** One character for each byte, so two keys are equal exactly when their texts are. */
  keyTextAt(index: number): string | undefined {
    const at = this.#place(index, KEY_AT);
    const length = this.#place(index, KEY_LENGTH);
    return length < 0 ? undefined : this.bytes.toString("latin1", at, at + length);
  }

  /** -1 for null. */
  valueLengthAt(index: number): number {
    return this.#place(index, VALUE_LENGTH);
  }

  valueAt(index: number): Buffer | null {
    return this.#field(this.#place(index, VALUE_AT), this.valueLengthAt(index));
  }

  /** The record's fields are views of the whole buffer. */
  at(index: number): LogRecord {
    const headersAt = this.#place(index, VALUE_AT) + Math.max(0, this.valueLengthAt(index));
    return {
      offset: this.offsetAt(index),
      timestampMs: this.timestampAt(index),
      key: this.#field(this.#place(index, KEY_AT), this.#place(index, KEY_LENGTH)),
      value: this.valueAt(index),
      headers: new FieldReader(this.bytes, headersAt).headers(),
    };
  }

  /** The record at that very offset. */
  find(offset: number): LogRecord | undefined {
    const index = this.indexOf(offset);
    return this.offsetAt(index) === offset ? this.at(index) : undefined;
  }

  *[Symbol.iterator](): Iterator<LogRecord> {
    for (let index = 0; index < this.length; index++) yield this.at(index);
  }

  #place(index: number, column: number): number {
    return this.#places[index * PLACES + column] ?? 0;
  }

  #field(at: number, length: number): Buffer | null {
    return length < 0 ? null : this.bytes.subarray(at, at + length);
  }

  #shift(index: number, by: number): void {
    for (const column of POSITIONS) this.#places[index * PLACES + column] = this.#place(index, column) + by;
  }
}

const POSITIONS = [KEY_AT, VALUE_AT, END];
