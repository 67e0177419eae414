import { deserialize } from "bson";
import * as Bson from "../model/codec/bson-types.js";
import { BsonWalker, int32At, int64At } from "../model/codec/bson-walker.js";
import { JSON_NUMBER } from "../model/document.js";
import { Failure } from "../model/failure.js";
import { documentFromJson } from "../model/codec/json-reader.js";
import { OPEN_BRACE } from "../model/codec/json-scanner.js";
import type { Encoding } from "../model/wire/request-context.js";

/** Undefined when the body is not one object. */
export function decodeAnswer(body: Buffer, encoding: Encoding): Record<string, unknown> | undefined {
  try {
    if (encoding === "bson") return deserialize(body, { useBigInt64: true, bsonRegExp: true });
    if (body[0] === OPEN_BRACE && !body.includes('"document'))
      return JSON.parse(body.toString()) as Record<string, unknown>;
  } catch {
    return undefined;
  }
  // JSON.parse would round a document's long integers.
  const document = documentFromJson(body, "json");
  return document instanceof Failure ? undefined : objectAt(document, 0);
}

function objectAt(bytes: Buffer, start: number): Record<string, unknown> {
  const fields: [string, unknown][] = [];
  for (const element = new BsonWalker(bytes, start); element.next();)
    fields.push([element.name(), valueOf(element)]);
  // Unlike assignment, this keeps `__proto__` as data.
  return Object.fromEntries(fields);
}

function valueOf(element: BsonWalker): unknown {
  const { bytes, valueStart } = element;
  switch (element.type) {
    case Bson.STRING:
      return element.string();
    case Bson.INT32:
      return int32At(bytes, valueStart);
    case Bson.INT64:
      return int64At(bytes, valueStart);
    case Bson.DOUBLE:
      return bytes.readDoubleLE(valueStart);
    case JSON_NUMBER:
      return /^-?[1-9]\d*$/.test(element.string()) ? BigInt(element.string()) : Number(element.string());
    case Bson.BOOLEAN:
      return bytes[valueStart] === 1;
    case Bson.OBJECT:
      return objectAt(bytes, valueStart);
    case Bson.ARRAY: {
      const items = [];
      for (const item = new BsonWalker(bytes, valueStart); item.next();) items.push(valueOf(item));
      return items;
    }
    default:
      return null;
  }
}
