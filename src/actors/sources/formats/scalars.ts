// What Kafka's own Java serialisers write: numbers big-endian, a boolean as one byte, and a UUID as its text.

import { isUtf8 } from "node:buffer";
import { BadInput } from "../../../model/codec/bad-input.js";
import * as Bson from "../../../model/codec/bson-types.js";
import type { ByteWriter } from "../../../model/codec/byte-writer.js";
import { invalid } from "../../../model/failure.js";
import { type Format, type ReadRules, writtenValue } from "./format.js";
import { shortestDecimal, writeBytes, writeDouble, writeText } from "./logical-types.js";

type Write = (out: ByteWriter, bytes: Buffer, rules: ReadRules) => number;

const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;

function scalar(size: number | undefined, write: Write): Format {
  const read = (bytes: Buffer, rules: ReadRules) =>
    size === undefined || bytes.length === size
      ? writtenValue((out) => write(out, bytes, rules))
      : invalid(`It has ${bytes.length} bytes, not ${size}`);
  return { takes: [], scalar: true, open: () => ({ read }) };
}

/** Text has no control bytes, and the small numbers that serve as keys start with some. */
export function isPrintable(bytes: Buffer): boolean {
  return isUtf8(bytes) && bytes.every((byte) => byte >= 0x20 || byte === 9 || byte === 10 || byte === 13);
}

function integer(size: 2 | 4 | 8, serialiser: string): Format {
  const write: Write = (out, bytes) => {
    if (size === 8) out.copy(Buffer.from(bytes).reverse());
    else out.int32(bytes.readIntBE(0, size));
    return size === 8 ? Bson.INT64 : Bson.INT32;
  };
  return {
    ...scalar(size, write),
    passesFor: ["string"],
    recognise: ({ part, bytes }) =>
      part !== "value" && bytes.length === size && !isPrintable(bytes)
        ? { what: `a number of Java's ${serialiser}` }
        : undefined,
  };
}

export const SCALARS = {
  string: {
    ...scalar(undefined, (out, bytes) => {
      if (!isUtf8(bytes)) throw new BadInput("It is not UTF-8 text", "syntax");
      return writeText(out, bytes.toString());
    }),
    recognise: ({ part, bytes }) => (part !== "value" && isPrintable(bytes) ? { what: "text" } : undefined),
  },
  bytes: scalar(undefined, (out, bytes, { dialect }) => writeBytes(out, bytes, dialect)),
  uuid: scalar(36, (out, bytes) => {
    if (!UUID.test(bytes.toString())) throw new BadInput("It is not the text of a UUID", "syntax");
    return writeText(out, bytes.toString().toLowerCase());
  }),
  boolean: scalar(1, (out, bytes) => {
    if (bytes.readUInt8() > 1) throw new BadInput("Its byte is neither 0 nor 1", "syntax");
    out.copy(bytes);
    return Bson.BOOLEAN;
  }),
  int16: integer(2, "ShortSerializer"),
  int32: integer(4, "IntegerSerializer"),
  int64: integer(8, "LongSerializer"),
  float32: scalar(4, (out, bytes, rules) => writeDouble(out, shortestDecimal(bytes.readFloatBE()), rules)),
  float64: scalar(8, (out, bytes, rules) => writeDouble(out, bytes.readDoubleBE(), rules)),
} satisfies Record<string, Format>;
