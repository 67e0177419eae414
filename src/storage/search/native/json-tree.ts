// A user's request is checked and changed as a tree, and is then written out again. So the cluster reads exactly what
// was checked, whatever its own parser would make of a comment or of a name that comes twice.

import * as Bson from "../../../model/codec/bson-types.js";
import { BsonWalker } from "../../../model/codec/bson-walker.js";
import { documentFromJson } from "../../../model/codec/json-reader.js";
import { valueToJson } from "../../../model/codec/json-writer.js";
import { Failure } from "../../../model/failure.js";

/** A value that is kept as its text: a number, which `JSON.parse` might round, or a part that Sluice has written. */
export class Verbatim {
  constructor(readonly text: string) {}
}

export type JsonObject = Map<string, Json>;
export type Json = JsonObject | Json[] | Verbatim | string | boolean | null;

export function parseObject(text: Buffer | string): JsonObject | Failure {
  const document = documentFromJson(text, "json");
  return document instanceof Failure ? document : membersAt(document, 0);
}

export function print(value: Json): string {
  if (value instanceof Verbatim) return value.text;
  if (Array.isArray(value)) return `[${value.map(print).join()}]`;
  if (!isObject(value)) return JSON.stringify(value);
  return `{${Array.from(value, ([name, member]) => `${JSON.stringify(name)}:${print(member)}`).join()}}`;
}

export function verbatim(value: object | number): Verbatim {
  return new Verbatim(JSON.stringify(value));
}

export function isObject(value: Json | undefined): value is JsonObject {
  return value instanceof Map;
}

/** The value under a chain of names. */
export function memberOf(value: Json | undefined, ...names: string[]): Json | undefined {
  return names.reduce((holder, name) => (isObject(holder) ? holder.get(name) : undefined), value);
}

/** The cluster takes a number or a boolean wherever it takes a string. */
export function textOf(value: Json | undefined): string | undefined {
  if (typeof value === "string" || typeof value === "boolean") return String(value);
  return value instanceof Verbatim ? value.text : undefined;
}

/** And one value wherever it takes a list. */
export function listOf(value: Json | undefined): Json[] {
  return Array.isArray(value) ? value : value === undefined || value === null ? [] : [value];
}

/** Every object in the value, itself included. */
export function* objectsIn(value: Json | undefined): Generator<JsonObject> {
  if (isObject(value)) yield value;
  if (isObject(value) || Array.isArray(value)) for (const member of value.values()) yield* objectsIn(member);
}

function membersAt(bytes: Buffer, start: number): JsonObject {
  const members: JsonObject = new Map();
  for (const element = new BsonWalker(bytes, start); element.next();)
    members.set(element.name(), valueOf(element));
  return members;
}

function valueOf(element: BsonWalker): Json {
  const { bytes, type, valueStart } = element;
  switch (type) {
    case Bson.OBJECT:
      return membersAt(bytes, valueStart);
    case Bson.ARRAY:
      return [...membersAt(bytes, valueStart).values()];
    case Bson.STRING:
      return element.string();
    case Bson.BOOLEAN:
      return bytes[valueStart] === 1;
    case Bson.NULL:
      return null;
    default:
      return new Verbatim(valueToJson(bytes, type, valueStart, "json"));
  }
}
