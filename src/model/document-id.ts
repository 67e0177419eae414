import { Decimal128 } from "bson";
import { type Key, OBJECT_ID_TYPE } from "./address.js";
import * as Bson from "./codec/bson-types.js";
import { isText } from "./codec/bson-validator.js";
import { findElement, int32At, stringAt, valueEnd } from "./codec/bson-walker.js";
import { type ByteWriter, copyOf } from "./codec/byte-writer.js";
import type { Document } from "./document.js";

/** Of opaque keys, only an ObjectId has a BSON form. */
export function canBeId(key: Key): boolean {
  return key.kind !== "opaque" || key.type === OBJECT_ID_TYPE;
}

/** The whole `_id` element: type, name and value. The key must pass `canBeId`. */
export function writeIdElement(out: ByteWriter, key: Key): void {
  switch (key.kind) {
    case "string":
      out.element(Bson.STRING, "_id");
      return out.string(key.text);
    case "int64":
      out.element(Bson.INT64, "_id");
      return out.int64(key.value);
    case "bytes":
      out.element(Bson.BINARY, "_id");
      return out.binary(key.bytes);
    case "opaque":
      if (!canBeId(key)) throw new Error("An opaque key that is no ObjectId has no BSON form");
      out.element(Bson.OBJECT_ID, "_id");
      return out.copy(key.bytes);
  }
}

/** The key that a BSON value equals, where an address can spell one. A whole number of any width is an `i:` key. */
export function keyOfId(bytes: Buffer, type: number, valueStart: number): Key | undefined {
  const end = valueEnd(bytes, type, valueStart);
  switch (type) {
    case Bson.STRING:
      if (!isText(bytes, valueStart + 4, end - 1)) return undefined;
      return { kind: "string", text: stringAt(bytes, valueStart) };
    case Bson.OBJECT_ID:
      return { kind: "opaque", type: OBJECT_ID_TYPE, bytes: copyOf(bytes, valueStart, end) };
    case Bson.BINARY:
      if (bytes[valueStart + 4] !== 0) return undefined;
      return { kind: "bytes", bytes: copyOf(bytes, valueStart + 5, end) };
    case Bson.INT32:
      return integerKey(BigInt(int32At(bytes, valueStart)));
    case Bson.INT64:
      return integerKey(bytes.readBigInt64LE(valueStart));
    case Bson.DOUBLE: {
      const value = bytes.readDoubleLE(valueStart);
      return Number.isInteger(value) ? integerKey(BigInt(value)) : undefined;
    }
    case Bson.DECIMAL128:
      return decimalKey(new Decimal128(bytes.subarray(valueStart, end)).toString());
    default:
      return undefined;
  }
}

/** The key that a document's `_id` equals. */
export function keyOfDocument(document: Document): Key | undefined {
  const id = findElement(document, "_id");
  return id && keyOfId(document, id.type, id.valueStart);
}

function integerKey(value: bigint): Key | undefined {
  return BigInt.asIntN(64, value) === value ? { kind: "int64", value } : undefined;
}

function decimalKey(text: string): Key | undefined {
  const [, whole, fraction = "", exponent = "0"] = /^(-?\d+)(?:\.(\d+))?(?:E([+-]\d+))?$/.exec(text) ?? [];
  if (whole === undefined) return undefined;
  const digits = BigInt(whole + fraction);
  const power = Number(exponent) - fraction.length;
  const scale = 10n ** BigInt(Math.abs(power));
  if (power >= 0) return integerKey(digits * scale);
  return digits % scale === 0n ? integerKey(digits / scale) : undefined;
}
