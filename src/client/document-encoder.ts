import { calculateObjectSize, serialize } from "bson";
import { BadInput, DEPTH_CEILING, tooBig, tooDeep } from "../model/codec/bad-input.js";
import { type Failure, invalid } from "../model/failure.js";
import type { Encoding } from "../model/wire/request-context.js";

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
