import { BadInput, tooBig } from "../../model/codec/bad-input.js";
import * as Bson from "../../model/codec/bson-types.js";
import { isText } from "../../model/codec/bson-validator.js";
import { int32At, stringAt } from "../../model/codec/bson-walker.js";
import type { ByteWriter } from "../../model/codec/byte-writer.js";
import { type Dialect, JSON_NUMBER } from "../../model/document.js";
import type { ByteRange } from "../engines/engine.js";
import type { Origin } from "./origin.js";
import type { TableLoader } from "./table-loader.js";

// Each writes a value and returns its type. `origin` and `element` say what the field held before; -1 is nothing.

export function formerType(origin: Origin | undefined, element: number): number {
  return origin === undefined || element < 0 ? 0 : origin.typeOf(element);
}

/** JSON has no widths, so there `former` is 0. */
export function writeInteger(out: ByteWriter, value: number | bigint, former: number): number {
  if (former === Bson.DOUBLE && (typeof value === "number" || BigInt(Number(value)) === value)) {
    out.double(Number(value));
    return Bson.DOUBLE;
  }
  if (former !== Bson.INT64 && typeof value === "number" && value === (value | 0)) {
    out.int32(value);
    return Bson.INT32;
  }
  out.int64(value);
  return Bson.INT64;
}

export function writeFloat(
  out: ByteWriter,
  value: number,
  origin: Origin | undefined,
  element: number,
  dialect: Dialect,
  digits: TableLoader["digits"],
): number {
  const former = formerType(origin, element);
  const at = origin !== undefined && element >= 0 ? origin.valueStartOf(element) : 0;
  if (origin !== undefined && former === Bson.DOUBLE && Object.is(origin.bytes.readDoubleLE(at), value)) {
    out.copy(origin.bytes, at, at + 8);
    return Bson.DOUBLE;
  }
  if (dialect === "json") {
    const read = digits.get(value);
    const text =
      (Object.is(read?.value, value) ? read?.text : undefined) ??
      (origin !== undefined && former === JSON_NUMBER ? stringAt(origin.bytes, at) : undefined);
    if (text !== undefined && Object.is(Number(text), value)) {
      out.string(text);
      return JSON_NUMBER;
    }
    if (!Number.isFinite(value)) throw new BadInput("is NaN or an infinity, which JSON cannot hold");
  }
  // The sign of a computed NaN depends on the processor.
  out.double(Number.isNaN(value) ? NaN : value);
  return Bson.DOUBLE;
}

export function writeString(
  out: ByteWriter,
  { bytes, start, end }: ByteRange,
  origin: Origin | undefined,
  element: number,
  maxBytes: number,
): number {
  if (end - start > maxBytes) throw tooBig(maxBytes);
  // Someone else's document may hold broken text. Reading it is no fault of the script.
  if (!isText(bytes, start, end) && !isUnchanged(bytes.subarray(start, end), origin, element)) {
    throw new BadInput("holds text that is not UTF-8");
  }
  out.int32(end - start + 1);
  out.copy(bytes, start, end);
  out.byte(0);
  return Bson.STRING;
}

export function isUnchanged(text: Buffer, origin: Origin | undefined, element: number): boolean {
  if (origin === undefined || formerType(origin, element) !== Bson.STRING) return false;
  const at = origin.valueStartOf(element);
  return text.equals(origin.bytes.subarray(at + 4, at + 3 + int32At(origin.bytes, at)));
}
