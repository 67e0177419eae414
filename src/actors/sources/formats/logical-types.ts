import { Decimal128 } from "bson";
import { BadInput } from "../../../model/codec/bad-input.js";
import * as Bson from "../../../model/codec/bson-types.js";
import type { ByteWriter } from "../../../model/codec/byte-writer.js";
import { type Dialect, JSON_NUMBER } from "../../../model/document.js";
import { exactDecimal, nearestDouble } from "../../../model/codec/json-number.js";
import { quote } from "../../../model/quote.js";
import { fitsRfc3339, parseRfc3339Truncated } from "../../../model/codec/rfc3339.js";
import type { ReadRules } from "./format.js";

// The types that schemas declare and the wire lacks, the same for every format. Each function writes one value and
// returns the BSON type that it took. None loses a digit unless a setting asks for it.

interface TimeType {
  readonly kind: "date" | "time" | "timestamp" | "local-timestamp";
  /** Of a second's fraction. */
  readonly digits: 0 | 3 | 6 | 9;
}

export const NANO_TIMESTAMP: TimeType = { kind: "timestamp", digits: 9 };

/** By Avro's `logicalType`, or by the name of a Connect schema. */
export const TIME_TYPES: ReadonlyMap<string, TimeType> = new Map<string, TimeType>([
  ["date", { kind: "date", digits: 0 }],
  ["time-millis", { kind: "time", digits: 3 }],
  ["time-micros", { kind: "time", digits: 6 }],
  ["timestamp-millis", { kind: "timestamp", digits: 3 }],
  ["timestamp-micros", { kind: "timestamp", digits: 6 }],
  ["timestamp-nanos", { kind: "timestamp", digits: 9 }],
  ["local-timestamp-millis", { kind: "local-timestamp", digits: 3 }],
  ["local-timestamp-micros", { kind: "local-timestamp", digits: 6 }],
  ["local-timestamp-nanos", { kind: "local-timestamp", digits: 9 }],
  ["org.apache.kafka.connect.data.Date", { kind: "date", digits: 0 }],
  ["org.apache.kafka.connect.data.Time", { kind: "time", digits: 3 }],
  ["org.apache.kafka.connect.data.Timestamp", { kind: "timestamp", digits: 3 }],
  ["io.debezium.time.Date", { kind: "date", digits: 0 }],
  ["io.debezium.time.Time", { kind: "time", digits: 3 }],
  ["io.debezium.time.MicroTime", { kind: "time", digits: 6 }],
  ["io.debezium.time.NanoTime", { kind: "time", digits: 9 }],
  ["io.debezium.time.Timestamp", { kind: "timestamp", digits: 3 }],
  ["io.debezium.time.MicroTimestamp", { kind: "timestamp", digits: 6 }],
  ["io.debezium.time.NanoTimestamp", { kind: "timestamp", digits: 9 }],
]);

/** Debezium's timestamps that come as text. */
export const ZONED_TIMESTAMPS: ReadonlySet<string> = new Set([
  "io.debezium.time.ZonedTimestamp",
  "io.debezium.time.IsoTimestamp",
]);

/** A struct of `scale` and `value`. */
export const VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal";

const INTEGER = /^-?\d+$/;
const DAY_SECONDS = 86_400n;
/** Enough for the thousand digits that PostgreSQL lets a column declare. */
const MAX_DECIMAL_BYTES = 512;
const MAX_PLAIN_SCALE = 1000;
const TIMESTAMP_AS_TEXT =
  "A timestamp is stored as text, to keep all of its digits, so a TTL index or a query by date passes it over. " +
  "Set `timestamps: datetime` to store datetimes, or `timestamps: exact` to keep the text.";

export function writeText(out: ByteWriter, text: string): number {
  out.string(text);
  return Bson.STRING;
}

/** What no calendar or clock can show, such as a database's `infinity`, stays a number. */
export function writeTime(
  out: ByteWriter,
  { kind, digits }: TimeType,
  value: bigint,
  rules: ReadRules,
): number {
  const perSecond = 10n ** BigInt(digits);
  const fraction = ((value % perSecond) + perSecond) % perSecond;
  const seconds = kind === "date" ? value * DAY_SECONDS : (value - fraction) / perSecond;
  const hasText = kind === "time" ? seconds >= 0n && seconds < DAY_SECONDS : fitsRfc3339(seconds * 1000n);
  const isTimestamp = kind === "timestamp" || kind === "local-timestamp";
  const fitsDatetime = kind === "timestamp" && digits === 3 && rules.dialect === "bson";
  if (fitsDatetime || (isTimestamp && hasText && wantsDatetime(rules))) {
    out.int64(seconds * 1000n + (fraction * 1000n) / perSecond);
    return Bson.DATETIME;
  }
  if (!hasText) {
    if (kind !== "time" && dropsNonFinite(rules)) return Bson.NULL;
    if (BigInt.asIntN(64, value) !== value) throw new BadInput("holds a time outside the years 0 to 9999");
    out.int64(value);
    return Bson.INT64;
  }
  const whole = new Date(Number(seconds) * 1000).toISOString().slice(0, 19);
  const text = `${whole}.${String(fraction).padStart(digits, "0")}`;
  if (kind === "date") return writeText(out, text.slice(0, 10));
  return writeText(out, kind === "time" ? text.slice(11) : kind === "timestamp" ? `${text}Z` : text);
}

export function writeZonedTimestamp(out: ByteWriter, text: string, rules: ReadRules): number {
  if (text.endsWith("infinity") && dropsNonFinite(rules)) return Bson.NULL;
  const ms = wantsDatetime(rules) ? parseRfc3339Truncated(text) : undefined;
  if (ms === undefined) return writeText(out, text);
  out.int64(ms);
  return Bson.DATETIME;
}

function wantsDatetime({ dialect, timestamps, warn }: ReadRules): boolean {
  if (dialect === "bson" && timestamps === undefined) warn?.(TIMESTAMP_AS_TEXT);
  return dialect === "bson" && timestamps === "datetime";
}

function dropsNonFinite({ dialect, nonFinite }: ReadRules): boolean {
  return dialect === "json" && nonFinite === "drop";
}

export function writeDouble(out: ByteWriter, value: number, { dialect, nonFinite }: ReadRules): number {
  if (dialect === "bson" || Number.isFinite(value)) {
    out.double(value);
    return Bson.DOUBLE;
  }
  if (nonFinite) return nonFinite === "drop" ? Bson.NULL : writeText(out, String(value));
  throw new BadInput(
    `holds ${value}, which a Store of plain JSON cannot hold; set \`non_finite: drop\` or \`text\``,
  );
}

/** The shortest decimal that reads back as the same float: 0.1, and not 0.10000000149011612. */
export function shortestDecimal(float: number): number {
  for (let digits = 1; digits <= 9 && float !== 0; digits++) {
    const short = Number(float.toPrecision(digits));
    if (Math.fround(short) === float) return short;
  }
  return float;
}

/** With a `variable` scale, a whole value may be followed by one with a fraction. */
type Scaling = "fixed" | "variable";

/** `unscaled` is big-endian two's complement. */
export function writeDecimal(
  out: ByteWriter,
  unscaled: Buffer,
  scale: number,
  rules: ReadRules,
  scaling: Scaling = "fixed",
): number {
  if (rules.placeholder?.equals(unscaled)) return writeText(out, unscaled.toString());
  if (unscaled.length > MAX_DECIMAL_BYTES) throw new BadInput(`holds a decimal of ${unscaled.length} bytes`);
  const value = BigInt.asIntN(unscaled.length * 8, BigInt(`0x0${unscaled.toString("hex")}`));
  return writeDecimalNumber(out, decimalText(value, scale), rules, scaling);
}

export function writeDecimalNumber(
  out: ByteWriter,
  text: string,
  rules: ReadRules,
  scaling: Scaling,
): number {
  const { decimals, dialect, fractions } = rules;
  if (decimals === "string") return writeText(out, text);
  if (decimals === "double") {
    const double = nearestDouble(text);
    if (double === undefined) throw tooLong(text, "a double", "`decimals: string`");
    return writeDouble(out, double, rules);
  }
  if (dialect === "bson" && decimals === "round") {
    out.copy(roundedDecimal(text));
    return Bson.DECIMAL128;
  }
  const needsFraction = dialect === "json" && fractions && scaling === "variable" && INTEGER.test(text);
  return writeDecimalText(out, needsFraction ? `${text}.0` : text, dialect);
}

/** With every digit. */
export function writeDecimalText(out: ByteWriter, text: string, dialect: Dialect): number {
  if (dialect === "bson") {
    const decimal = exactDecimal(text);
    if (!decimal)
      throw tooLong(text, "the 34 digits of a decimal128", "`decimals: round`, `string` or `double`");
    out.copy(decimal);
    return Bson.DECIMAL128;
  }
  const integer = text.length <= 20 && INTEGER.test(text) ? BigInt(text) : undefined;
  if (integer === undefined || BigInt.asIntN(64, integer) !== integer) {
    out.string(text);
    return JSON_NUMBER;
  }
  out.int64(integer);
  return Bson.INT64;
}

function roundedDecimal(text: string): Uint8Array {
  try {
    return Decimal128.fromStringWithRounding(text).bytes;
  } catch {
    throw tooLong(text, "the range of a decimal128", "`decimals: string`");
  }
}

function tooLong(text: string, limit: string, setting: string): BadInput {
  return new BadInput(`holds ${quote(text, 60)}, which is beyond ${limit}; set ${setting}`);
}

/** JSON has no bytes, so there they are base64. */
export function writeBytes(out: ByteWriter, bytes: Buffer, dialect: Dialect): number {
  if (dialect === "json") return writeText(out, bytes.toString("base64"));
  out.binary(bytes);
  return Bson.BINARY;
}

export function uuidText(bytes: Buffer): string {
  return bytes.toString("hex").replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

function decimalText(value: bigint, scale: number): string {
  if (scale === 0) return String(value);
  if (scale < 0 || scale > MAX_PLAIN_SCALE) return `${value}e${-scale}`;
  const digits = String(value < 0n ? -value : value).padStart(scale + 1, "0");
  return `${value < 0n ? "-" : ""}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}
