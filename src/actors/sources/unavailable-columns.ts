import { hash } from "node:crypto";
import * as Bson from "../../model/codec/bson-types.js";
import { binaryData, BsonWalker, int32At } from "../../model/codec/bson-walker.js";
import { ByteWriter } from "../../model/codec/byte-writer.js";
import { reused } from "../../model/codec/reused.js";
import type { Document } from "../../model/document.js";
import { uuidText } from "./formats/logical-types.js";
import type { Program } from "../../model/operation.js";

export const DEFAULT_PLACEHOLDER = "__debezium_unavailable_value";

/** Stores a row whose marked columns keep the values that they have. */
export const KEEP_COLUMNS: Program = {
  name: "sluice.debezium",
  source: `return function(current, row)
  for name, value in pairs(row) do
    if value == "${DEFAULT_PLACEHOLDER}" then row[name] = current and current[name] end
  end
  return row
end`,
};

/** BSON puts a length before text or bytes, and a zero or a subtype with them. */
const VALUE_FRAMING_BYTES = 5;

const out = reused(new ByteWriter());

/** Finds the columns that a change event has a placeholder for: large ones that the update left alone. */
export class UnavailableColumns {
  readonly bytes: Buffer;
  /** How it is spelt in a column of text, of bytes, of a map as JSON, and of UUIDs. */
  readonly #texts: ReadonlySet<string>;
  readonly #longestBytes: number;

  /** `placeholder` is as the connector's setting has it: text, or `hex:` and bytes. */
  constructor(placeholder = DEFAULT_PLACEHOLDER) {
    const bytes = placeholder.startsWith("hex:")
      ? Buffer.from(placeholder.slice(4), "hex")
      : Buffer.from(placeholder);
    const text = bytes.toString();
    const texts = [
      text,
      bytes.toString("base64"),
      bytes.toString("hex"),
      JSON.stringify({ [text]: text }),
      nameUuid(bytes),
    ];
    this.bytes = bytes;
    this.#texts = new Set(texts);
    this.#longestBytes =
      Math.max(...texts.map((spelling) => Buffer.byteLength(spelling))) + VALUE_FRAMING_BYTES;
  }

  /** The names of such columns. */
  of(row: Document): string[] {
    const names = [];
    for (const column = new BsonWalker(row); column.next();) {
      if (this.#isPlaceholder(column)) names.push(column.name());
    }
    return names;
  }

  /** The row with those columns marked for `KEEP_COLUMNS`, or left out. */
  rewrite(row: Document, how: "mark" | "omit"): Document {
    const start = out.open();
    for (const column = new BsonWalker(row); column.next();) {
      if (!this.#isPlaceholder(column)) {
        out.copy(row, column.start, column.end);
        continue;
      }
      if (how === "omit") continue;
      out.element(Bson.STRING, column.name());
      out.string(DEFAULT_PLACEHOLDER);
    }
    out.close(start);
    return out.take();
  }

  #isPlaceholder(value: BsonWalker): boolean {
    if (value.type !== Bson.ARRAY && value.type !== Bson.OBJECT) return this.#isScalarPlaceholder(value);
    const member = new BsonWalker(value.bytes, value.valueStart);
    if (!member.next()) return false;
    if (this.#isScalarPlaceholder(member))
      return (value.type === Bson.ARRAY || this.#texts.has(member.name())) && !member.next();
    return value.type === Bson.ARRAY && spellsBytes(value, this.bytes);
  }

  #isScalarPlaceholder(value: BsonWalker): boolean {
    if (value.end - value.valueStart > this.#longestBytes) return false;
    if (value.type === Bson.STRING) return this.#texts.has(value.string());
    return value.type === Bson.BINARY && binaryData(value).equals(this.bytes);
  }
}

/** Whether the array is of integers that are these bytes, signed as Java has them. */
export function spellsBytes(array: BsonWalker, bytes: Buffer): boolean {
  const item = new BsonWalker(array.bytes, array.valueStart);
  const isNext = (_: number, index: number): boolean =>
    item.next() &&
    (item.type === Bson.INT32 || item.type === Bson.INT64) &&
    int32At(item.bytes, item.valueStart) === bytes.readInt8(index);
  return bytes.every(isNext) && !item.next();
}

/** The version 3 UUID that Java's `UUID.nameUUIDFromBytes` makes. */
function nameUuid(bytes: Buffer): string {
  const uuid = hash("md5", bytes, "buffer");
  uuid.writeUInt8((uuid.readUInt8(6) & 0x0f) | 0x30, 6);
  uuid.writeUInt8((uuid.readUInt8(8) & 0x3f) | 0x80, 8);
  return uuidText(uuid);
}
