import { calculateObjectSize, deserialize, serialize } from "bson";
import { BadInput, DEPTH_CEILING, tooBig, tooDeep } from "../model/bad-input.js";
import * as Bson from "../model/bson-types.js";
import { BsonWalker, int32At, int64At } from "../model/bson-walker.js";
import { JSON_NUMBER } from "../model/document.js";
import { Failure, invalid } from "../model/failure.js";
import { documentFromJson } from "../model/json-reader.js";
import type { Encoding } from "../model/request-context.js";

/** The bson library's own buffer is 17 MiB, and it cuts short what does not fit. */
const MAX_BSON_BYTES = 16 * 1024 * 1024;

/** Refuses a value that the encoding would change without a word. */
export function encodeDocument(document: unknown, encoding: Encoding): Buffer | Failure {
  if (typeof document !== "object" || document === null || Array.isArray(document))
    return invalid("A document must be an object");
  try {
    if (encoding === "json") return Buffer.from(jsonOf(document, 1));
    checkBson(document, 1);
    if (calculateObjectSize(document) > MAX_BSON_BYTES) throw tooBig(MAX_BSON_BYTES);
    const bytes = serialize(document);
    return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  } catch (error) {
    return error instanceof BadInput
      ? BadInput.failure(error)
      : invalid(`The document cannot be encoded: ${String(error)}`);
  }
}

/** Undefined when the body is not one object. */
export function decodeAnswer(body: Buffer, encoding: Encoding): Record<string, unknown> | undefined {
  try {
    if (encoding === "bson") return deserialize(body, { useBigInt64: true, bsonRegExp: true });
    if (body[0] === 0x7b && !body.includes('"document"'))
      return JSON.parse(body.toString()) as Record<string, unknown>;
  } catch {
    return undefined;
  }
  // JSON.parse would round a document's long integers.
  const document = documentFromJson(body, "json");
  return document instanceof Failure ? undefined : objectAt(document, 0);
}

/** Calls `visit` for each field or item, so that a refusal names where it lies. */
function eachMember(value: object, depth: number, visit: (name: string, member: unknown) => void): void {
  if (depth > DEPTH_CEILING) throw tooDeep(DEPTH_CEILING);
  const members: Iterable<[unknown, unknown]> =
    value instanceof Map || Array.isArray(value) ? value.entries() : Object.entries(value);
  for (const [name, member] of members) {
    try {
      visit(String(name), member);
    } catch (error) {
      throw BadInput.within(error, String(name));
    }
  }
}

/** As JSON.stringify, with bigints and Maps. */
function jsonOf(given: unknown, depth: number): string {
  if (isBsonValue(given)) throw new BadInput('is a value that JSON lacks; use the encoding "bson"');
  const value = hasToJson(given) ? given.toJSON() : given;
  if (typeof value === "bigint") return String(value);
  if (typeof value === "number" && !Number.isFinite(value))
    throw new BadInput(`is ${value}, which JSON lacks`);
  if (Object.is(value, -0)) return "-0.0";
  checkStorable(value);
  if (typeof value !== "object" || value === null) return JSON.stringify(value ?? null);
  const members: string[] = [];
  const isArray = Array.isArray(value);
  eachMember(value, depth, (name, member) => {
    if (isArray) members.push(jsonOf(member, depth + 1));
    else if (member !== undefined) members.push(`${JSON.stringify(name)}:${jsonOf(member, depth + 1)}`);
  });
  return isArray ? `[${members.join()}]` : `{${members.join()}}`;
}

function checkBson(value: unknown, depth: number): void {
  if (typeof value === "bigint" && BigInt.asIntN(64, value) !== value)
    throw new BadInput("is beyond a 64-bit integer");
  if (typeof value === "string" && /\p{Surrogate}/u.test(value))
    throw new BadInput("holds half of a surrogate pair");
  checkStorable(value);
  if (typeof value !== "object" || value === null || isBsonValue(value)) return;
  eachMember(value, depth, (name, member) => {
    checkBson(name, depth);
    checkBson(member, depth + 1);
  });
}

function checkStorable(value: unknown): void {
  if (typeof value === "function" || typeof value === "symbol") throw new BadInput(`is a ${typeof value}`);
  if (value instanceof Set || value instanceof Promise) throw new BadInput(`is a ${value.constructor.name}`);
}

function isBsonValue(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return false;
  if (value instanceof Date && Number.isNaN(value.getTime())) throw new BadInput("is an invalid Date");
  return (
    ArrayBuffer.isView(value) ||
    value instanceof RegExp ||
    ("_bsontype" in value && !Object.hasOwn(value, "_bsontype"))
  );
}

function hasToJson(value: unknown): value is { toJSON(): unknown } {
  return (
    typeof value === "object" && value !== null && "toJSON" in value && typeof value.toJSON === "function"
  );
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
