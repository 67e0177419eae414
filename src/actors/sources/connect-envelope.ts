import { BadInput } from "../../model/codec/bad-input.js";
import * as Bson from "../../model/codec/bson-types.js";
import { BsonWalker, findElement, int32At, int64At } from "../../model/codec/bson-walker.js";
import { ByteWriter } from "../../model/codec/byte-writer.js";
import type { Dialect, Document } from "../../model/document.js";
import type { Failure } from "../../model/failure.js";
import { TIME_TYPES, VARIABLE_DECIMAL, writeBytes, writeDecimal, writeTime } from "./logical-types.js";

const DECIMAL = "org.apache.kafka.connect.data.Decimal";

const out = new ByteWriter(16 * 1024);

/**
 * The payload of Kafka Connect's `{"schema": …, "payload": …}`, with the decimals, times and bytes that its schema
 * declares. Undefined for a document that is no such envelope.
 */
export function openEnvelope(document: Document, dialect: Dialect): BsonWalker | Failure | undefined {
  const [schema, payload] = [findElement(document, "schema"), findElement(document, "payload")];
  if (!schema || !payload || (schema.type !== Bson.OBJECT && schema.type !== Bson.NULL)) return undefined;
  if (schema.type === Bson.NULL) return payload;
  try {
    const start = out.open();
    out.element(0, "");
    const type = writeValue(payload, schema.value(), dialect);
    out.bytes[start + 4] = type;
    out.close(start);
    return findElement(out.take(), "");
  } catch (error) {
    out.reset();
    return BadInput.failure(error);
  }
}

/** A value that does not have the form that its schema gives stays as it is: a decimal may come as a number. */
function writeValue(value: BsonWalker, schema: Document | undefined, dialect: Dialect): number {
  const { bytes, type, valueStart, end } = value;
  const name = textOf(schema, "name");
  const time = name === undefined ? undefined : TIME_TYPES.get(name);
  if (time && (type === Bson.INT32 || type === Bson.INT64)) {
    const count = type === Bson.INT32 ? int32At(bytes, valueStart) : int64At(bytes, valueStart);
    return writeTime(out, time, BigInt(count), dialect);
  }
  if (type === Bson.STRING && textOf(schema, "type") === "bytes") {
    const decoded = Buffer.from(value.string(), "base64");
    if (decoded.toString("base64") === value.string()) {
      const scale = name === DECIMAL ? Number(textOf(objectOf(schema, "parameters"), "scale") ?? 0) : NaN;
      return Number.isInteger(scale)
        ? writeDecimal(out, decoded, scale, dialect)
        : writeBytes(out, decoded, dialect);
    }
  }
  if (type === Bson.OBJECT && name === VARIABLE_DECIMAL) {
    const [scale, unscaled] = [findElement(bytes, "scale", valueStart), textOf(value.value(), "value")];
    if (scale?.type === Bson.INT32 && unscaled !== undefined)
      return writeDecimal(out, Buffer.from(unscaled, "base64"), int32At(bytes, scale.valueStart), dialect);
  }
  if (schema && (type === Bson.OBJECT || type === Bson.ARRAY)) writeMembers(value, schema, dialect);
  else out.copy(bytes, valueStart, end);
  return type;
}

function writeMembers({ bytes, type, valueStart }: BsonWalker, schema: Document, dialect: Dialect): void {
  const each = objectOf(schema, type === Bson.ARRAY ? "items" : "values");
  const fields = fieldsOf(schema);
  const start = out.open();
  for (const member = new BsonWalker(bytes, valueStart); member.next();) {
    const typeAt = out.length;
    out.copy(bytes, member.start, member.valueStart);
    try {
      const written = writeValue(member, each ?? fields.get(member.name()), dialect);
      out.bytes[typeAt] = written;
    } catch (error) {
      throw BadInput.within(error, member.name());
    }
  }
  out.close(start);
}

function fieldsOf(schema: Document): Map<string | undefined, Document> {
  const fields = new Map<string | undefined, Document>();
  const list = findElement(schema, "fields");
  if (list?.type !== Bson.ARRAY) return fields;
  for (const field = new BsonWalker(schema, list.valueStart); field.next();) {
    if (field.type === Bson.OBJECT) fields.set(textOf(field.value(), "field"), field.value());
  }
  return fields;
}

export function textOf(document: Document | undefined, name: string): string | undefined {
  const field = document && findElement(document, name);
  return field?.type === Bson.STRING ? field.string() : undefined;
}

export function objectOf(document: Document | undefined, name: string): Document | undefined {
  const field = document && findElement(document, name);
  return field?.type === Bson.OBJECT ? field.value() : undefined;
}
