// Between a key and the BSON value that it is as an `_id`. Text, whole numbers and plain bytes have keys of their own.
// Every other value is an opaque key, a form that Sink's clients and every release can parse.

import { BadInput } from "./codec/bad-input.js";
import * as Bson from "./codec/bson-types.js";
import { isText, validateBson } from "./codec/bson-validator.js";
import { type BsonWalker, findElement, firstElement, int32At } from "./codec/bson-walker.js";
import { ByteWriter, copyOf } from "./codec/byte-writer.js";
import { reused } from "./codec/reused.js";
import { documentFromJson } from "./codec/json-reader.js";
import type { Document } from "./document.js";
import { Failure, invalid } from "./failure.js";
import { integerOfNormal, MAX_ID_DEPTH, normalId } from "./id-value.js";
import type { Key } from "./key.js";

/** The `type` of an opaque key that is a MongoDB ObjectId. */
export const OBJECT_ID_TYPE = "mongodb/object-id";
/** Of one that is the 16 bytes of a UUID. */
export const UUID_TYPE = "mongodb/uuid";
/** Of one that is any other `_id`, in its normal form. */
export const VALUE_TYPE = "mongodb/value";

const scratch = reused(new ByteWriter());

/** An opaque key may have any type and bytes, and only those that `keyOfId` gives have a BSON form. */
export function canBeId(key: Key): boolean {
  if (key.kind !== "opaque" || key.type === OBJECT_ID_TYPE) return true;
  if (key.type === UUID_TYPE) return key.bytes.length === Bson.UUID_BYTES;
  if (key.type !== VALUE_TYPE) return false;
  const document = idDocument(key);
  if (validateBson(document, "bson", MAX_ID_DEPTH + 1)) return false;
  const normal = keyOfId(firstElement(document));
  return !(normal instanceof Failure) && sameKey(normal, key);
}

export function sameKey(a: Key, b: Key): boolean {
  switch (a.kind) {
    case "string":
      return b.kind === a.kind && a.text === b.text;
    case "int64":
      return b.kind === a.kind && a.value === b.value;
    case "bytes":
      return b.kind === a.kind && a.bytes.equals(b.bytes);
    case "opaque":
      return b.kind === a.kind && a.type === b.type && a.bytes.equals(b.bytes);
  }
}

export function isValueKey(key: Key): boolean {
  return key.kind === "opaque" && key.type === VALUE_TYPE;
}

/** The whole `_id` element: type, name and value. The key must pass `canBeId`. */
export function writeIdElement(out: ByteWriter, key: Key): void {
  switch (key.kind) {
    case "string":
      out.element(Bson.STRING, "_id");
      return out.string(key.text);
    case "int64":
      out.element(Bson.INT64, "_id");
      return out.int64(key.value);
    case "bytes":
      out.element(Bson.BINARY, "_id");
      return out.binary(key.bytes);
    case "opaque":
      return writeOpaque(out, key.type, key.bytes);
  }
}

function writeOpaque(out: ByteWriter, type: string, bytes: Buffer): void {
  switch (type) {
    case OBJECT_ID_TYPE:
      out.element(Bson.OBJECT_ID, "_id");
      return out.copy(bytes);
    case UUID_TYPE:
      out.element(Bson.BINARY, "_id");
      out.int32(bytes.length);
      out.byte(Bson.UUID_SUBTYPE);
      return out.copy(bytes);
    case VALUE_TYPE:
      out.element(bytes[0] ?? 0, "_id");
      return out.copy(bytes, 1);
    default:
      throw new Error("An opaque key of another program's type has no BSON form");
  }
}

/** The document whose one field is the key as `_id`. The key must pass `canBeId`. */
export function idDocument(key: Key): Document {
  const start = scratch.open();
  writeIdElement(scratch, key);
  scratch.close(start);
  return scratch.take();
}

export function isUuid({ bytes, type, valueStart }: BsonWalker): boolean {
  return (
    type === Bson.BINARY &&
    bytes[valueStart + 4] === Bson.UUID_SUBTYPE &&
    int32At(bytes, valueStart) === Bson.UUID_BYTES
  );
}

export function uuidText(bytes: Buffer): string {
  return bytes.toString("hex").replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

/** The key that a BSON value equals. A whole number of any type is an `i:` key, and a symbol an `s:` key. */
export function keyOfId(id: BsonWalker): Key | Failure {
  const { bytes, type, valueStart, end } = id;
  if ((type === Bson.STRING || type === Bson.SYMBOL) && isText(bytes, valueStart + 4, end - 1))
    return { kind: "string", text: id.string() };
  if (type === Bson.INT64) return { kind: "int64", value: bytes.readBigInt64LE(valueStart) };
  if (type === Bson.OBJECT_ID)
    return { kind: "opaque", type: OBJECT_ID_TYPE, bytes: copyOf(bytes, valueStart, end) };
  if (type === Bson.BINARY && bytes[valueStart + 4] === 0)
    return { kind: "bytes", bytes: copyOf(bytes, valueStart + 5, end) };
  if (isUuid(id)) return { kind: "opaque", type: UUID_TYPE, bytes: copyOf(bytes, valueStart + 5, end) };
  try {
    const normal = normalId(id);
    const value = integerOfNormal(normal);
    return value === undefined
      ? { kind: "opaque", type: VALUE_TYPE, bytes: normal }
      : { kind: "int64", value };
  } catch (error) {
    if (!(error instanceof BadInput)) throw error;
    return invalid(`The key ${error.message}`);
  }
}

/** Reads one value in Extended JSON. */
export function idFromJson(text: string): BsonWalker | Failure {
  const document = documentFromJson(`{"_id":${text}}`, "bson");
  if (document instanceof Failure) return document;
  const id = firstElement(document);
  return id.end === document.length - 1 ? id : invalid("It is more than one value");
}

/** The key that a document's `_id` equals. */
export function keyOfDocument(document: Document): Key | undefined {
  const id = findElement(document, "_id");
  const key = id && keyOfId(id);
  return key instanceof Failure ? undefined : key;
}
