import * as Bson from "../../model/codec/bson-types.js";
import { int32At, int64At } from "../../model/codec/bson-walker.js";
import type { ByteWriter } from "../../model/codec/byte-writer.js";
import { parseRfc3339 } from "../../model/codec/rfc3339.js";
import { datetimeText } from "../bridge/datetime-text.js";
import type { TypedValue } from "../bridge/origin.js";

/** A BSON type that has one spelling as text, which is what a JSON Store holds of it. */
export interface TextType {
  /** The one field of its table in Lua, as in Extended JSON. */
  readonly field: string;
  readonly name: string;
  /** Its one spelling, if the text spells such a value. */
  canonical(text: string): string | undefined;
  /** The text of a stored value, if that is of this type. */
  read(stored: TypedValue): string | undefined;
  /** Takes canonical text, and returns the BSON type. */
  write(out: ByteWriter, text: string): number;
}

const UUID_GROUPS = /^([0-9a-f]{8})(-?)([0-9a-f]{4})\2([0-9a-f]{4})\2([0-9a-f]{4})\2([0-9a-f]{12})$/;

export const OBJECT_ID: TextType = {
  field: "$oid",
  name: "an ObjectId",
  canonical: (text) => (/^[0-9a-f]{24}$/i.test(text) ? text.toLowerCase() : undefined),
  read: ({ type, bytes, start }) =>
    type === Bson.OBJECT_ID ? bytes.toString("hex", start, start + 12) : undefined,
  write(out, text) {
    out.copy(Buffer.from(text, "hex"));
    return Bson.OBJECT_ID;
  },
};

export const UUID: TextType = {
  field: "$uuid",
  name: "a UUID",
  canonical(text) {
    const lower = text.toLowerCase();
    return UUID_GROUPS.test(lower) ? lower.replace(UUID_GROUPS, "$1-$3-$4-$5-$6") : undefined;
  },
  read({ type, bytes, start }) {
    const isUuid =
      type === Bson.BINARY &&
      int32At(bytes, start) === Bson.UUID_BYTES &&
      bytes[start + 4] === Bson.UUID_SUBTYPE;
    return isUuid ? UUID.canonical(bytes.toString("hex", start + 5, start + 5 + Bson.UUID_BYTES)) : undefined;
  },
  write(out, text) {
    out.int32(Bson.UUID_BYTES);
    out.byte(Bson.UUID_SUBTYPE);
    out.copy(Buffer.from(text.replaceAll("-", ""), "hex"));
    return Bson.BINARY;
  },
};

export const DATETIME: TextType = {
  field: "$date",
  name: "a datetime",
  canonical: (text) => datetimeText(parseRfc3339(text) ?? NaN),
  read: ({ type, bytes, start }) =>
    type === Bson.DATETIME ? datetimeText(int64At(bytes, start)) : undefined,
  write(out, text) {
    out.int64(Date.parse(text));
    return Bson.DATETIME;
  },
};

export const TEXT_TYPES = [OBJECT_ID, UUID, DATETIME];
