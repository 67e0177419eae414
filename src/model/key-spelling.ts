// How a value is spelt in a key. A template fills an address by these rules, and an `_id` is held against its key by
// the same ones, so a document never contradicts an address that was made of its own `_id`.

import { isUtf8 } from "node:buffer";
import { escapeSegment, type Key, parseKey } from "./address.js";
import * as Bson from "./codec/bson-types.js";
import { binaryData, type BsonWalker, int32At, int64At } from "./codec/bson-walker.js";
import { doubleText } from "./codec/json-number.js";
import { valueToJson } from "./codec/json-writer.js";
import { idFromJson, isUuid, keyOfId, OBJECT_ID_TYPE, sameKey, UUID_TYPE, uuidText } from "./document-id.js";
import { type Dialect, JSON_NUMBER } from "./document.js";
import { Failure, invalid } from "./failure.js";

/** The type of key that a value is the whole of. Within other text, or in a path, it is spelt as for `s`. */
export type KeyForm = "s" | "i" | "b" | "oid" | "uuid" | "id";

const RAW_BYTES: Partial<Record<KeyForm, number>> = { oid: 12, uuid: 16 };
const ZERO_FRACTION = /^(-?\d+)\.0+$/;
/** In much of the world this is a thousand. */
const GROUPED = /^-?[1-9]\d{0,2}\.000$/;

/** The text that follows the key's colon, not yet escaped. A failure's message is a clause. */
export function spell(value: Buffer | string | BsonWalker, form: KeyForm): string | Failure {
  if (typeof value === "string") {
    if (/\p{Surrogate}/u.test(value)) return notText();
    if (form === "id") return JSON.stringify(value);
    return form === "i" && !GROUPED.test(value) ? value.replace(ZERO_FRACTION, "$1") : value;
  }
  if (!Buffer.isBuffer(value)) return spellElement(value, form);
  if (form === "b") return value.toString("base64url");
  if (value.length === RAW_BYTES[form]) return value.toString("hex");
  return isUtf8(value) ? spell(value.toString(), form) : notText();
}

function spellElement(element: BsonWalker, form: KeyForm): string | Failure {
  const { bytes, type, valueStart, end } = element;
  if (form === "id") return valueToJson(bytes, type, valueStart, "bson");
  switch (type) {
    case Bson.STRING:
    case Bson.SYMBOL:
    case JSON_NUMBER:
      return form === "i" ? spell(element.string(), form) : element.string();
    case Bson.INT32:
      return String(int32At(bytes, valueStart));
    case Bson.INT64:
      return String(int64At(bytes, valueStart));
    case Bson.DOUBLE: {
      const value = bytes.readDoubleLE(valueStart);
      // A larger double may be another id's, rounded.
      if (form === "i" && Number.isSafeInteger(value)) return String(value);
      return Number.isFinite(value) ? doubleText(value) : notScalar(type);
    }
    case Bson.BOOLEAN:
      return String(bytes[valueStart] === 1);
    case Bson.OBJECT_ID:
      return bytes.toString("hex", valueStart, end);
    case Bson.BINARY:
      if (form !== "b" && isUuid(element)) return uuidText(binaryData(element));
      if (form === "uuid" && bytes[valueStart + 4] === 3)
        return invalid(
          "it is a legacy UUID, whose bytes each driver orders differently; an id: key takes it",
        );
      return spell(binaryData(element), form);
    case Bson.DECIMAL128:
    case Bson.DATETIME: {
      // The text inside its Extended JSON wrapper.
      const text = /"([^"]*)"\}+$/.exec(valueToJson(bytes, type, valueStart, "bson"))?.[1] ?? "";
      return form === "i" ? text.replace(ZERO_FRACTION, "$1") : text;
    }
    default:
      return notScalar(type);
  }
}

function notText(): Failure {
  return invalid("it is not UTF-8 text; a b: key takes any bytes");
}

function notScalar(type: number): Failure {
  return invalid(
    `it is ${Bson.typeName(type) ?? "unknown"}, not text or a number; an id: key takes any value`,
  );
}

/** Whether MongoDB holds the value equal to the key. */
export function equalsKey(id: BsonWalker, key: Key): boolean {
  const own = keyOfId(id);
  return !(own instanceof Failure) && sameKey(own, key);
}

/** Whether the value is the key, in this or another spelling. */
export function spellsKey(id: BsonWalker, key: Key, dialect: Dialect): boolean {
  if (dialect === "bson") return equalsKey(id, key) || fills(id, key);
  if (fills(id, key)) return true;
  // Plain JSON holds a wrapper such as {"$oid": …} as an ordinary object.
  const extended = idFromJson(valueToJson(id.bytes, id.type, id.valueStart, dialect));
  return !(extended instanceof Failure) && spellsKey(extended, key, "bson");
}

function fills(id: BsonWalker, key: Key): boolean {
  const form = formOf(key);
  const text = spell(id, form);
  const filled = text instanceof Failure ? "" : parseKey(`${form}:${escapeSegment(text)}`);
  return typeof filled !== "string" && sameKey(filled, key);
}

function formOf(key: Key): KeyForm {
  switch (key.kind) {
    case "string":
      return "s";
    case "int64":
      return "i";
    case "bytes":
      return "b";
    case "opaque":
      return key.type === OBJECT_ID_TYPE ? "oid" : key.type === UUID_TYPE ? "uuid" : "id";
  }
}
