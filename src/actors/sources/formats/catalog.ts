import { avro } from "./avro.js";
import { connect } from "./connect.js";
import { debezium } from "./debezium.js";
import { bson, extjson, json } from "./documents.js";
import type { Format } from "./format.js";
import { protobuf } from "./protobuf.js";
import { SCALARS } from "./scalars.js";

/** A record is taken for the first format that recognises it, so the more particular come first. */
const DESCRIPTORS = { debezium, connect, extjson, json, bson, ...SCALARS, protobuf, avro };

export type FormatName = keyof typeof DESCRIPTORS;
export const FORMATS: Readonly<Record<FormatName, Format>> = DESCRIPTORS;
export const FORMAT_NAMES = Object.keys(FORMATS) as FormatName[];

/** SQL's own names for formats. */
const ENCODINGS = new Map<string, FormatName>([
  ["stringbytes", "string"],
  ["int16be", "int16"],
  ["int32be", "int32"],
  ["int64be", "int64"],
  ["float32be", "float32"],
  ["float64be", "float64"],
]);

/** What a `keyencoding`, `valueencoding` or `headerencoding` names: a format, or `protobuf:MESSAGE`. */
export function formatOfEncoding(encoding: string): { format: FormatName; message?: string } | undefined {
  const message = /^protobuf:(.+)$/i.exec(encoding)?.[1];
  if (message !== undefined) return { format: "protobuf", message };
  const name = encoding.toLowerCase();
  const format = ENCODINGS.get(name) ?? FORMAT_NAMES.find((known) => known === name);
  return format && { format };
}
