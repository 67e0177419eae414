import * as Bson from "./bson-types.js";
import { JSON_NUMBER } from "../document.js";

export function int32At(bytes: Uint8Array, at: number): number {
  return (
    (bytes[at] ?? 0) |
    ((bytes[at + 1] ?? 0) << 8) |
    ((bytes[at + 2] ?? 0) << 16) |
    ((bytes[at + 3] ?? 0) << 24)
  );
}

/** A bigint only where a number would not be exact. */
export function int64At(bytes: Buffer, at: number): number | bigint {
  const value = int32At(bytes, at + 4) * 2 ** 32 + (int32At(bytes, at) >>> 0);
  return Number.isSafeInteger(value) ? value : bytes.readBigInt64LE(at);
}

/** Of any width, since a tool that reads a document and writes it back may change that. */
export function numberAt({ bytes, type, valueStart }: BsonWalker): number | undefined {
  if (type === Bson.INT32) return int32At(bytes, valueStart);
  if (type === Bson.INT64) return Number(int64At(bytes, valueStart));
  return type === Bson.DOUBLE ? bytes.readDoubleLE(valueStart) : undefined;
}

/** The text of the BSON string that starts, with its length, at `at`. */
export function stringAt(bytes: Buffer, at: number): string {
  return bytes.toString("utf8", at + 4, at + 3 + int32At(bytes, at));
}

export function nameAt(bytes: Buffer, start: number, end: number): string {
  const name = bytes.toString("utf8", start, end);
  if (!name.includes("\ufffd")) return name;
  return Buffer.from(bytes.toString("latin1", start, end).replaceAll("\xc0\x80", "\0"), "latin1").toString();
}

/** Where the next zero byte is, or the end of the buffer. */
export function terminatorAt(bytes: Uint8Array, start: number): number {
  let at = start;
  while ((bytes[at] ?? 0) !== 0) at++;
  return at;
}

/** Where the value that starts at `at` ends, going by its own lengths. -1 for an unknown type. */
export function valueEnd(bytes: Uint8Array, type: number, at: number): number {
  switch (type) {
    case Bson.STRING:
    case Bson.CODE:
    case Bson.SYMBOL:
    case JSON_NUMBER:
      return at + 4 + int32At(bytes, at);
    case Bson.INT32:
      return at + 4;
    case Bson.DOUBLE:
    case Bson.INT64:
    case Bson.DATETIME:
    case Bson.TIMESTAMP:
      return at + 8;
    case Bson.OBJECT:
    case Bson.ARRAY:
    case Bson.CODE_WITH_SCOPE:
      return at + int32At(bytes, at);
    case Bson.BOOLEAN:
      return at + 1;
    case Bson.NULL:
    case Bson.UNDEFINED:
    case Bson.MIN_KEY:
    case Bson.MAX_KEY:
      return at;
    case Bson.BINARY:
      return at + 5 + int32At(bytes, at);
    case Bson.OBJECT_ID:
      return at + 12;
    case Bson.DECIMAL128:
      return at + 16;
    case Bson.REGEX:
      return terminatorAt(bytes, terminatorAt(bytes, at) + 1) + 1;
    case Bson.DB_POINTER:
      return at + 16 + int32At(bytes, at);
    default:
      return -1;
  }
}

/** Steps through the elements of one valid document or array: `for (const e = new BsonWalker(bytes); e.next(); )`. */
export class BsonWalker {
  type = 0;
  /** Where the element's type byte is. Its name follows, up to `valueStart - 1`. */
  start = 0;
  valueStart = 0;
  end: number;

  constructor(
    readonly bytes: Buffer,
    documentStart = 0,
  ) {
    this.end = documentStart + 4;
  }

  next(): boolean {
    const { bytes, end: start } = this;
    this.type = bytes[start] ?? 0;
    if (this.type === 0) return false;
    this.start = start;
    this.valueStart = terminatorAt(bytes, start + 1) + 1;
    this.end = valueEnd(bytes, this.type, this.valueStart);
    if (this.end < this.valueStart) throw new Error("Walked into BSON that was never validated");
    return true;
  }

  name(): string {
    return nameAt(this.bytes, this.start + 1, this.valueStart - 1);
  }

  nameIs(name: string): boolean {
    const { bytes, start } = this;
    if (this.valueStart - start - 2 < name.length) return false;
    for (let index = 0; index < name.length; index++) {
      const code = name.charCodeAt(index);
      if (code >= 0x80 || code === 0) return this.name() === name;
      if (bytes[start + 1 + index] !== code) return false;
    }
    return this.valueStart - start - 2 === name.length;
  }

  /** For a string, code, symbol or `JSON_NUMBER`. */
  string(): string {
    return stringAt(this.bytes, this.valueStart);
  }

  /** The value's bytes, not copied. For an object they are a document. */
  value(): Buffer {
    return this.bytes.subarray(this.valueStart, this.end);
  }
}

/** A walker that stands on a document's first element. Its type is 0 when there is none. */
export function firstElement(document: Buffer): BsonWalker {
  const element = new BsonWalker(document);
  element.next();
  return element;
}

/** A walker that stands on the field of that name. */
export function findElement(bytes: Buffer, name: string, documentStart = 0): BsonWalker | undefined {
  for (const element = new BsonWalker(bytes, documentStart); element.next();) {
    if (element.nameIs(name)) return element;
  }
  return undefined;
}

/** The data of the binary that the walker stands on, not copied. */
export function binaryData({ bytes, valueStart, end }: BsonWalker): Buffer {
  return bytes.subarray(valueStart + (bytes[valueStart + 4] === Bson.OLD_BINARY_SUBTYPE ? 9 : 5), end);
}
