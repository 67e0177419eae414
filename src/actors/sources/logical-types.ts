import { BadInput } from "../../model/codec/bad-input.js";
import * as Bson from "../../model/codec/bson-types.js";
import type { ByteWriter } from "../../model/codec/byte-writer.js";
import { type Dialect, JSON_NUMBER } from "../../model/document.js";
import { exactDecimal } from "../../model/codec/json-number.js";
import { quote } from "../../model/quote.js";
import { fitsRfc3339 } from "../../model/codec/rfc3339.js";

// Values that Avro and Kafka Connect carry as an integer or as bytes. Each function writes one without losing a
// digit, and returns the BSON type that it took.

interface TimeType {
  readonly kind: "date" | "time" | "timestamp" | "local-timestamp";
  /** Of a second's fraction. */
  readonly digits: 0 | 3 | 6 | 9;
}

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

/** A struct of `scale` and `value`. */
export const VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal";

const DAY_SECONDS = 86_400n;
/** Enough for the thousand digits that PostgreSQL lets a column declare. */
const MAX_DECIMAL_BYTES = 512;
const MAX_PLAIN_SCALE = 1000;

/** What no calendar or clock can show, such as a database's `infinity`, stays a number. */
export function writeTime(
  out: ByteWriter,
  { kind, digits }: TimeType,
  value: bigint,
  dialect: Dialect,
): number {
  const perSecond = 10n ** BigInt(digits);
  const fraction = ((value % perSecond) + perSecond) % perSecond;
  const seconds = kind === "date" ? value * DAY_SECONDS : (value - fraction) / perSecond;
  const isDatetime = kind === "timestamp" && digits === 3 && dialect === "bson";
  const hasText = kind === "time" ? seconds >= 0n && seconds < DAY_SECONDS : fitsRfc3339(seconds * 1000n);
  if (isDatetime || !hasText) {
    out.int64(value);
    return isDatetime ? Bson.DATETIME : Bson.INT64;
  }
  const whole = new Date(Number(seconds) * 1000).toISOString().slice(0, 19);
  const text = `${whole}.${String(fraction).padStart(digits, "0")}`;
  if (kind === "date") out.string(text.slice(0, 10));
  else out.string(kind === "time" ? text.slice(11) : kind === "timestamp" ? `${text}Z` : text);
  return Bson.STRING;
}

/** `unscaled` is big-endian two's complement. */
export function writeDecimal(out: ByteWriter, unscaled: Buffer, scale: number, dialect: Dialect): number {
  if (unscaled.length > MAX_DECIMAL_BYTES) throw new BadInput(`holds a decimal of ${unscaled.length} bytes`);
  const value = BigInt.asIntN(unscaled.length * 8, BigInt(`0x0${unscaled.toString("hex")}`));
  const text = decimalText(value, scale);
  if (dialect === "json") {
    const isInteger = scale === 0 && BigInt.asIntN(64, value) === value;
    if (isInteger) out.int64(value);
    else out.string(text);
    return isInteger ? Bson.INT64 : JSON_NUMBER;
  }
  const decimal = exactDecimal(text);
  if (!decimal) throw new BadInput(`holds ${quote(text, 60)}, which is beyond the 34 digits of a decimal128`);
  out.copy(decimal);
  return Bson.DECIMAL128;
}

/** JSON has no bytes, so there they are base64. */
export function writeBytes(out: ByteWriter, bytes: Buffer, dialect: Dialect): number {
  if (dialect === "json") {
    out.string(bytes.toString("base64"));
    return Bson.STRING;
  }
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
