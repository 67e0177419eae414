import { BadInput, DEPTH_CEILING } from "../../../model/codec/bad-input.js";
import { checkStandardName, writeStandardNumber } from "../../../model/codec/bson-export.js";
import * as Bson from "../../../model/codec/bson-types.js";
import { BsonWalker, findElement, int32At, int64At } from "../../../model/codec/bson-walker.js";
import type { ByteWriter } from "../../../model/codec/byte-writer.js";
import { valueToJson } from "../../../model/codec/json-writer.js";
import { type Document, JSON_NUMBER } from "../../../model/document.js";
import type { Failure } from "../../../model/failure.js";
import { spellsBytes } from "../unavailable-columns.js";
import { type ReadRules, standingOn, type Value, writtenValue } from "./format.js";
import {
  TIME_TYPES,
  VARIABLE_DECIMAL,
  writeBytes,
  writeDecimal,
  writeDecimalNumber,
  writeDouble,
  writeText,
  writeTime,
  writeZonedTimestamp,
  ZONED_TIMESTAMPS,
} from "./logical-types.js";

export interface ConnectSchema {
  /** Connect's type, or `decimal` for its bytes of that name. */
  readonly type: string;
  readonly name: string;
  readonly scale: number;
  /** Of each item of an array, or each value of a map. */
  readonly each: ConnectSchema | undefined;
  readonly fields: ReadonlyMap<string, ConnectSchema>;
}

type Json = Readonly<Record<string, unknown>>;

const DECIMAL = "org.apache.kafka.connect.data.Decimal";
const UNTYPED: ConnectSchema = { type: "", name: "", scale: 0, each: undefined, fields: new Map() };
const NUMBERS = new Set([Bson.INT32, Bson.INT64, Bson.DOUBLE, JSON_NUMBER]);
const NON_FINITE = /^(NaN|-?Infinity)$/;
const KEPT_AS_TEXT =
  "A float is NaN or infinite, and is stored as text, which a search index refuses in a field of numbers. " +
  "Set `non_finite: drop` to store null.";
const NULL_ARRAY =
  "An array column is null. For a long array of that type which an update left alone, Debezium on PostgreSQL sends " +
  "null and no placeholder, and the null is stored. If the topic is of such a table, give it `REPLICA IDENTITY FULL`.";

/** The text is valid JSON. What it does not declare in Connect's way is left untyped. */
export function parseConnectSchema(text: string, keepsInt64: boolean): ConnectSchema {
  const parse = (given: unknown, depth: number): ConnectSchema => {
    if (typeof given !== "object" || given === null || depth > DEPTH_CEILING) return UNTYPED;
    const { type, name, parameters, items, keys, values, fields } = given as Json;
    const scale = (parameters as Json | null | undefined)?.scale ?? 0;
    const members = (Array.isArray(fields) ? fields : []) as (Json | null)[];
    const isDecimal =
      type === "bytes" && name === DECIMAL && typeof scale !== "object" && Number.isInteger(Number(scale));
    const [key, each] = [parse(keys, depth + 1), parse(items ?? values, depth + 1)];
    // A map whose keys are not text is an array of pairs.
    const isPairs = type === "map" && key !== UNTYPED && key.type !== "string";
    return {
      type: isDecimal ? "decimal" : typeof type !== "string" || (type === "int64" && !keepsInt64) ? "" : type,
      name: typeof name === "string" ? name : "",
      scale: isDecimal ? Number(scale) : 0,
      each: isPairs
        ? { ...UNTYPED, fields: new Map(Object.entries([key, each])) }
        : each === UNTYPED
          ? undefined
          : each,
      fields: new Map(members.map((member) => [member?.field as string, parse(member, depth + 1)])),
    };
  };
  return parse(JSON.parse(text), 0);
}

/** `plain` is the payload in the `json` dialect. */
export function transcodeConnect(
  schema: ConnectSchema,
  plain: Document | BsonWalker,
  rules: ReadRules,
): Value | Failure {
  return writtenValue((out) =>
    writeValue(out, plain instanceof BsonWalker ? plain : standingOn(plain), schema, rules),
  );
}

/** A value that does not have the form that its schema gives stays as it is. */
function writeValue(out: ByteWriter, value: BsonWalker, schema: ConnectSchema, rules: ReadRules): number {
  const { bytes, type, valueStart, end } = value;
  const written = writeDeclared(out, value, schema, rules);
  if (written !== undefined) return written;
  if (type === JSON_NUMBER && rules.dialect === "bson") return writeStandardNumber(out, value.string());
  if (type !== Bson.OBJECT && type !== Bson.ARRAY) {
    out.copy(bytes, valueStart, end);
    return type;
  }
  const start = out.open();
  for (const member = new BsonWalker(bytes, valueStart); member.next();) {
    const typeAt = out.length;
    out.copy(bytes, member.start, member.valueStart);
    try {
      const declared = schema.each ?? schema.fields.get(member.name()) ?? UNTYPED;
      if (rules.dialect === "bson") checkStandardName(member);
      const memberType = writeValue(out, member, declared, rules);
      out.bytes[typeAt] = memberType;
    } catch (error) {
      throw BadInput.within(error, member.name());
    }
  }
  out.close(start);
  return type;
}

function writeDeclared(
  out: ByteWriter,
  value: BsonWalker,
  schema: ConnectSchema,
  rules: ReadRules,
): number | undefined {
  const { bytes, type, valueStart } = value;
  if (NUMBERS.has(type)) return writeNumber(out, value, schema, rules);
  if (type === Bson.STRING) return writeFromText(out, value, schema, rules);
  if (type === Bson.NULL && schema.type === "array" && lacksPlaceholder(schema.each))
    rules.warn?.(NULL_ARRAY);
  // The placeholder must be seen before its bytes are taken for dates.
  if (type === Bson.ARRAY && rules.placeholder && spellsBytes(value, rules.placeholder))
    return writeText(out, rules.placeholder.toString());
  if (type !== Bson.OBJECT || schema.name !== VARIABLE_DECIMAL) return undefined;
  const [scale, unscaled] = ["scale", "value"].map((name) => findElement(bytes, name, valueStart));
  return scale?.type === Bson.INT32 && unscaled?.type === Bson.STRING
    ? writeDecimal(
        out,
        Buffer.from(unscaled.string(), "base64"),
        int32At(bytes, scale.valueStart),
        rules,
        "variable",
      )
    : undefined;
}

function writeNumber(
  out: ByteWriter,
  value: BsonWalker,
  schema: ConnectSchema,
  rules: ReadRules,
): number | undefined {
  const { bytes, type, valueStart } = value;
  const isInteger = type === Bson.INT32 || type === Bson.INT64;
  const time = isInteger ? TIME_TYPES.get(schema.name) : undefined;
  if (time || (isInteger && schema.type === "int64")) {
    const count = type === Bson.INT32 ? int32At(bytes, valueStart) : int64At(bytes, valueStart);
    if (time) return writeTime(out, time, BigInt(count), rules);
    out.int64(count);
    return Bson.INT64;
  }
  const text = (): string => valueToJson(bytes, type, valueStart, "json");
  // The converter writes a decimal as a number under `decimal.format=NUMERIC`.
  if (schema.type === "decimal")
    return writeDecimalNumber(out, text(), rules, schema.scale > 0 ? "variable" : "fixed");
  const isSpelt = type === Bson.DOUBLE || (type === JSON_NUMBER && rules.dialect === "json");
  return isFloat(schema) && !isSpelt ? writeDouble(out, Number(text()), rules) : undefined;
}

function writeFromText(
  out: ByteWriter,
  value: BsonWalker,
  schema: ConnectSchema,
  rules: ReadRules,
): number | undefined {
  if (ZONED_TIMESTAMPS.has(schema.name)) return writeZonedTimestamp(out, value.string(), rules);
  if (isFloat(schema) && NON_FINITE.test(value.string())) {
    if (rules.dialect === "bson" || rules.nonFinite) return writeDouble(out, Number(value.string()), rules);
    rules.warn?.(KEPT_AS_TEXT);
  }
  if (schema.type !== "bytes" && schema.type !== "decimal") return undefined;
  const decoded = Buffer.from(value.string(), "base64");
  if (decoded.toString("base64") !== value.string()) return undefined;
  return schema.type === "decimal"
    ? writeDecimal(out, decoded, schema.scale, rules)
    : writeBytes(out, decoded, rules.dialect);
}

/** The converter writes `float` and `double`, and Connect's own names are `float32` and `float64`. */
function isFloat({ type }: ConnectSchema): boolean {
  return type === "double" || type.startsWith("float");
}

/** Debezium has a placeholder only for arrays of text, bytes, UUIDs, dates, and integers of 32 or 64 bits. */
function lacksPlaceholder(items: ConnectSchema | undefined): boolean {
  if (!items) return false;
  const isTime = items.name.startsWith("io.debezium.time.") && items.name !== "io.debezium.time.Date";
  return isTime || isFloat(items) || ["decimal", "int16", "boolean", "struct"].includes(items.type);
}
