// MongoDB holds two `_id`s equal when they differ only in the types of their numbers, or in a symbol for a string, at
// any depth. One document must have one address, so a key holds the one normal form of all the values that are equal.

import { Decimal128 } from "bson";
import { BadInput, tooDeep } from "./codec/bad-input.js";
import * as Bson from "./codec/bson-types.js";
import { isText } from "./codec/bson-validator.js";
import { BsonWalker, int32At } from "./codec/bson-walker.js";
import { ByteWriter } from "./codec/byte-writer.js";
import { reused } from "./codec/reused.js";

/** A command wraps an `_id` in levels of its own, and one that is too deep would fail its whole batch. */
export const MAX_ID_DEPTH = 50;
/** The driver sends a datetime as a JavaScript Date. */
const MAX_DATE_MS = 8_640_000_000_000_000n;
/** Columns and vectors, whose content the server or the driver checks, failing the whole command. */
const CHECKED_SUBTYPES = [7, 9];
const DB_REF = ["$ref", "$id", "$db"];

const scratch = reused(new ByteWriter());

/** The normal form of a value: its type byte, then its bytes. Throws a `BadInput` for one that can be no key. */
export function normalId(element: BsonWalker): Buffer {
  if (element.type === Bson.ARRAY) throw new BadInput("is an array, which MongoDB takes for no _id");
  scratch.reset();
  scratch.byte(0);
  const type = writeNormal(scratch, element, 1);
  scratch.bytes[0] = type;
  return scratch.take();
}

/** Returns the type that it wrote. */
function writeNormal(out: ByteWriter, element: BsonWalker, depth: number): number {
  const { bytes, type, valueStart, end } = element;
  switch (type) {
    case Bson.OBJECT:
    case Bson.ARRAY:
      writeMembers(out, element, depth);
      return type;
    case Bson.INT64:
      return writeInteger(out, bytes.readBigInt64LE(valueStart));
    case Bson.DOUBLE:
      return writeDouble(out, bytes.readDoubleLE(valueStart));
    case Bson.DECIMAL128:
      return writeDecimal(out, new Decimal128(element.value()).toString());
    case Bson.STRING:
    case Bson.SYMBOL:
    case Bson.CODE:
      if (!isText(bytes, valueStart + 4, end - 1)) throw new BadInput("holds text that is not UTF-8");
      out.copy(bytes, valueStart, end);
      return type === Bson.SYMBOL ? Bson.STRING : type;
    default:
      checkScalar(element);
      out.copy(bytes, valueStart, end);
      return type;
  }
}

function checkScalar({ bytes, type, valueStart }: BsonWalker): void {
  if ([Bson.REGEX, Bson.UNDEFINED, Bson.DB_POINTER, Bson.CODE_WITH_SCOPE].includes(type))
    throw new BadInput(`holds a BSON ${Bson.typeName(type) ?? "value"}, which no key can`);
  if (type === Bson.BINARY && CHECKED_SUBTYPES.includes(bytes[valueStart + 4] ?? 0))
    throw new BadInput("holds a binary column or vector, which no key can");
  const ms = type === Bson.DATETIME ? bytes.readBigInt64LE(valueStart) : 0n;
  if (ms > MAX_DATE_MS || ms < -MAX_DATE_MS)
    throw new BadInput("holds a datetime more than 100 million days from 1970");
}

/** In a filter a name such as `$gt` would be an operator, and so reach other documents. A DBRef is compared as data. */
function writeMembers(out: ByteWriter, { bytes, valueStart }: BsonWalker, depth: number): void {
  if (depth > MAX_ID_DEPTH) throw tooDeep(MAX_ID_DEPTH);
  const start = out.open();
  let referenceFields = 0;
  for (let member = new BsonWalker(bytes, valueStart), index = 0; member.next(); index++) {
    const name = member.name();
    if (name.startsWith("$")) {
      const fits = name === DB_REF[index] && (name === "$id" || member.type === Bson.STRING);
      if (!fits || referenceFields++ !== index) throw dollarName();
    }
    const typeAt = out.length;
    out.copy(bytes, member.start, member.valueStart);
    const type = writeNormal(out, member, depth + 1);
    out.bytes[typeAt] = type;
  }
  if (referenceFields === 1) throw dollarName();
  out.close(start);
}

function dollarName(): BadInput {
  return new BadInput('has a field whose name starts with "$", which MongoDB takes in no _id');
}

function writeInteger(out: ByteWriter, value: bigint): number {
  if (BigInt.asIntN(32, value) !== value) return (out.int64(value), Bson.INT64);
  return (out.int32(Number(value)), Bson.INT32);
}

function writeDouble(out: ByteWriter, value: number): number {
  if (Number.isInteger(value) && fitsInt64(BigInt(value))) return writeInteger(out, BigInt(value));
  // A NaN has many bit patterns, and all are equal.
  out.double(Number.isNaN(value) ? NaN : value);
  return Bson.DOUBLE;
}

/** As an integer or a double where one is exactly equal, and otherwise without trailing zeros. */
function writeDecimal(out: ByteWriter, text: string): number {
  const [, whole, fraction = "", exponent = "0"] = /^(-?\d+)(?:\.(\d+))?(?:E([+-]\d+))?$/.exec(text) ?? [];
  if (whole === undefined) return writeDouble(out, Number(text));
  const spelt = whole + fraction;
  if (BigInt(spelt) === 0n) return writeInteger(out, 0n);
  const digits = spelt.replace(/0+$/, "");
  const power = Number(exponent) - fraction.length + spelt.length - digits.length;
  const numerator = BigInt(digits) * 10n ** BigInt(Math.max(power, 0));
  if (power >= 0 && fitsInt64(numerator)) return writeInteger(out, numerator);
  if (isExactly(Number(text), numerator, 10n ** BigInt(Math.max(-power, 0))))
    return writeDouble(out, Number(text));
  out.copy(Decimal128.fromString(`${BigInt(digits)}E${power}`).bytes);
  return Bson.DECIMAL128;
}

function isExactly(double: number, numerator: bigint, denominator: bigint): boolean {
  if (!Number.isFinite(double)) return false;
  let [scaled, scale] = [double, 1n];
  for (; !Number.isInteger(scaled); scaled *= 2) scale *= 2n;
  return BigInt(scaled) * denominator === numerator * scale;
}

function fitsInt64(value: bigint): boolean {
  return BigInt.asIntN(64, value) === value;
}

/** The whole number that a normal form holds. */
export function integerOfNormal(normal: Buffer): bigint | undefined {
  if (normal[0] === Bson.INT32) return BigInt(int32At(normal, 1));
  return normal[0] === Bson.INT64 ? normal.readBigInt64LE(1) : undefined;
}
