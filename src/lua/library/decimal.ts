// Exact decimal arithmetic that keeps its places, as SQL's does: 1.10 + 2.20 is 3.30. Only a division or `round`
// drops digits. Amounts of money nearly always fit a safe integer, and are reckoned as one; decimal.js does the rest.

import { Decimal128 } from "bson";
import { Decimal as DecimalJs } from "decimal.js";
import { BadInput } from "../../model/codec/bad-input.js";
import { DECIMAL128 } from "../../model/codec/bson-types.js";
import { int32At } from "../../model/codec/bson-walker.js";
import type { ByteWriter } from "../../model/codec/byte-writer.js";
import { exactDecimal, writeNumber } from "../../model/codec/json-number.js";
import type { Dialect } from "../../model/document.js";
import { quote } from "../../model/quote.js";
import { Misuse } from "./misuse.js";

/** `units` / 10^`places`. `units` is a safe integer, or else the text of a larger one. */
export interface Decimal {
  readonly units: number | string;
  readonly places: number;
}

/** On either side of the point. It bounds the cost of an operation, and holds every double. */
export const MAX_DIGITS = 400;
const DECIMAL128_DIGITS = 34;
const EXPONENT_BIAS = 6176;
const POWERS = Array.from({ length: 16 }, (_, power) => Number(`1e${power}`));
const SPELLING = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d{1,5}))?$/;

/** Wide enough that no sum or product is rounded. */
const Exact = DecimalJs.clone({ precision: 4 * MAX_DIGITS });
const Quotient = DecimalJs.clone({ precision: DECIMAL128_DIGITS, rounding: DecimalJs.ROUND_HALF_EVEN });

export const ROUNDINGS = new Map<string, DecimalJs.Rounding>([
  ["half_up", DecimalJs.ROUND_HALF_UP],
  ["half_even", DecimalJs.ROUND_HALF_EVEN],
  ["down", DecimalJs.ROUND_DOWN],
  ["up", DecimalJs.ROUND_UP],
  ["floor", DecimalJs.ROUND_FLOOR],
  ["ceiling", DecimalJs.ROUND_CEIL],
]);

export function parseDecimal(text: string): Decimal {
  const match = SPELLING.exec(text);
  if (match === null) throw new Misuse(`${quote(text, 40)} is no decimal number`);
  const [, sign, whole = "", fraction = "", exponent = "0"] = match;
  const shift = Number(exponent) - fraction.length;
  const places = Math.max(0, -shift);
  if (places > MAX_DIGITS) throw tooLong("after");
  const digits = shift > 0 ? whole + fraction + "0".repeat(shift) : whole + fraction;
  const size = Number(digits);
  if (size <= Number.MAX_SAFE_INTEGER) return { units: sign === "-" ? 0 - size : size, places };
  const significant = digits.replace(/^0+/, "");
  if (significant.length - places > MAX_DIGITS) throw tooLong("before");
  return { units: sign === "-" ? `-${significant}` : significant, places };
}

function tooLong(side: string): Misuse {
  return new Misuse(`a decimal has at most ${MAX_DIGITS} digits ${side} its point`);
}

/** With all its places, and never an exponent. */
export function decimalText({ units, places }: Decimal): string {
  const text = String(units);
  if (places === 0) return text;
  const sign = text.startsWith("-") ? "-" : "";
  const digits = text.slice(sign.length).padStart(places + 1, "0");
  return `${sign}${digits.slice(0, -places)}.${digits.slice(-places)}`;
}

/** NaN where that many units are no safe integer. */
function unitsAt({ units, places }: Decimal, wanted: number): number {
  const scaled = typeof units === "number" ? units * (POWERS[wanted - places] ?? NaN) : NaN;
  return Number.isSafeInteger(scaled) ? scaled : NaN;
}

function exact({ units, places }: Decimal): DecimalJs {
  return new Exact(`${units}e-${places}`);
}

export function add(a: Decimal, b: Decimal): Decimal {
  const places = Math.max(a.places, b.places);
  const units = unitsAt(a, places) + unitsAt(b, places);
  if (Number.isSafeInteger(units)) return { units, places };
  return parseDecimal(exact(a).plus(exact(b)).toFixed(places));
}

export function negate({ units, places }: Decimal): Decimal {
  if (typeof units === "number") return { units: 0 - units, places };
  return { units: units.startsWith("-") ? units.slice(1) : `-${units}`, places };
}

export function multiply(a: Decimal, b: Decimal): Decimal {
  const places = a.places + b.places;
  // Adding 0 turns -0 into 0.
  const units = unitsAt(a, a.places) * unitsAt(b, b.places) + 0;
  if (Number.isSafeInteger(units) && places <= MAX_DIGITS) return { units, places };
  return parseDecimal(exact(a).times(exact(b)).toFixed(places));
}

/** To the 34 digits of a decimal128. One that ends sooner keeps the dividend's places less the divisor's. */
export function divide(a: Decimal, b: Decimal): Decimal {
  if (b.units === 0) throw new Misuse("division by zero");
  const quotient = Quotient.div(exact(a), exact(b));
  return parseDecimal(quotient.toFixed(Math.max(quotient.decimalPlaces(), a.places - b.places)));
}

export function compare(a: Decimal, b: Decimal): number {
  const places = Math.max(a.places, b.places);
  const difference = unitsAt(a, places) - unitsAt(b, places);
  return Number.isNaN(difference) ? exact(a).comparedTo(exact(b)) : Math.sign(difference);
}

/** To exactly that many places. Fewer than none round to tens, hundreds and so on. */
export function round(value: Decimal, places: number, rounding: DecimalJs.Rounding): Decimal {
  const units = unitsAt(value, places);
  if (!Number.isNaN(units)) return { units, places };
  const whole = exact(value).times(`1e${places}`).toFixed(0, rounding);
  return parseDecimal(`${whole}e${-places}`);
}

export function readDecimal128(bytes: Buffer, at: number): Decimal {
  const [high, top] = [int32At(bytes, at + 4), int32At(bytes, at + 12)];
  const places = EXPONENT_BIAS - ((top >>> 17) & 0x3fff);
  const isSmall = (top & 0x1ffff) === 0 && int32At(bytes, at + 8) === 0 && high >>> 21 === 0;
  // NaN and the infinities read as a huge exponent, so they go the long way too.
  if (!isSmall || places < 0 || places > MAX_DIGITS)
    return parseDecimal(new Decimal128(bytes.subarray(at, at + 16)).toString());
  const size = high * 2 ** 32 + (int32At(bytes, at) >>> 0);
  return { units: top < 0 ? 0 - size : size, places };
}

/** Returns the type that it wrote. In JSON that is what reading the digits back gives. Throws BadInput. */
export function writeDecimal(out: ByteWriter, value: Decimal, dialect: Dialect): number {
  const { units, places } = value;
  if (dialect === "json") {
    const text = Buffer.from(decimalText(value));
    return writeNumber(out, text, 0, text.length, places === 0, dialect);
  }
  if (typeof units === "number") {
    out.int64(Math.abs(units));
    out.int32(0);
    out.int32(((EXPONENT_BIAS - places) << 17) | (units < 0 ? 1 << 31 : 0));
    return DECIMAL128;
  }
  // Zeros at the end give way first, since the value stays the same without them.
  const length = DECIMAL128_DIGITS + (units.startsWith("-") ? 1 : 0);
  const [kept, dropped] = [units.slice(0, length), units.slice(length)];
  const bytes = /[1-9]/.test(dropped) ? undefined : exactDecimal(`${kept}e${dropped.length - places}`);
  if (bytes === undefined)
    throw new BadInput(
      `is a decimal of more than ${DECIMAL128_DIGITS} digits, which BSON cannot hold; round it`,
    );
  out.copy(bytes);
  return DECIMAL128;
}
