import { Decimal128 } from "bson";
import { BadInput } from "./bad-input.js";
import { DOUBLE, INT32, INT64 } from "./bson-types.js";
import type { ByteWriter } from "./byte-writer.js";
import { type Dialect, JSON_NUMBER } from "../document.js";
import { MINUS } from "./json-scanner.js";
import { quote } from "../quote.js";

/** Any decimal of this many digits survives a trip through a double. */
const EXACT_DIGITS = 15;
const POWERS_OF_TEN = Array.from({ length: EXACT_DIGITS + 1 }, (_, power) => Number(`1e${power}`));

/** The shortest text that reads back as this finite double, and never as an integer. */
export function doubleText(value: number): string {
  if (!Number.isInteger(value) || Math.abs(value) >= 1e21) return String(value);
  return Object.is(value, -0) ? "-0.0" : `${value}.0`;
}

/** The double nearest to a decimal number, unless that is infinite, or zero when the number is not. */
export function nearestDouble(text: string): number | undefined {
  const value = Number(text);
  return !Number.isFinite(value) || (value === 0 && /^[^eE]*[1-9]/.test(text)) ? undefined : value;
}

/** The 16 bytes of a decimal128, when one holds the number exactly. */
export function exactDecimal(text: string): Uint8Array | undefined {
  try {
    return Decimal128.fromString(text).bytes;
  } catch {
    return undefined;
  }
}

/** Writes the JSON number at `start` as a BSON value, and returns its type. */
export function writeNumber(
  out: ByteWriter,
  bytes: Buffer,
  start: number,
  end: number,
  integer: boolean,
  dialect: Dialect,
): number {
  const negative = bytes[start] === MINUS;
  const first = negative ? start + 1 : start;
  let [digits, point, at] = [0, end, first];
  if (end - first <= EXACT_DIGITS) {
    for (; at < end; at++) {
      const byte = bytes[at] ?? 0;
      if (byte === 0x2e) point = at;
      else if (byte <= 0x39) digits = digits * 10 + byte - 0x30;
      else break;
    }
  }
  if (at === end && integer && !(negative && digits === 0)) {
    const value = negative ? -digits : digits;
    if (value === (value | 0)) {
      out.int32(value);
      return INT32;
    }
    out.int64(value);
    return INT64;
  }
  if (at === end && !integer) {
    // Both operands are exact, so the quotient is correctly rounded.
    const size = digits / (POWERS_OF_TEN[end - point - 1] ?? 1);
    const speltAsDouble = (bytes[end - 1] !== 0x30 || end - point === 2) && (size >= 1e-6 || size === 0);
    if (speltAsDouble || dialect === "bson") {
      out.double(negative ? -size : size);
      return DOUBLE;
    }
  }
  return writeUnusual(out, bytes.toString("latin1", start, end), integer, dialect);
}

function writeUnusual(out: ByteWriter, text: string, integer: boolean, dialect: Dialect): number {
  if (integer && text !== "-0") {
    const value = text.length <= 20 ? BigInt(text) : undefined;
    if (value !== undefined && BigInt.asIntN(64, value) === value) {
      out.int64(value);
      return INT64;
    }
  } else {
    const value = nearestDouble(text);
    if (value !== undefined && (dialect === "bson" || doubleText(value) === text)) {
      out.double(value);
      return DOUBLE;
    }
  }
  if (dialect === "bson") {
    const range = integer ? "a 64-bit integer" : "a double";
    throw new BadInput(
      `holds ${quote(text, 40)}, which is beyond ${range}; send a string or {"$numberDecimal": "…"}`,
    );
  }
  out.string(text);
  return JSON_NUMBER;
}
