import { extname } from "node:path";
import { CommandError } from "../command-error.js";
import { CsvRows, type CsvOptions } from "./csv-rows.js";
import { asUtf8, peek } from "./input-text.js";
import { JsonItems, JsonLines } from "./json-rows.js";
import type { Row, RowParser } from "./rows.js";

export type Format = "jsonl" | "json" | "csv";

export interface ReadOptions extends Omit<CsvOptions, "endsWithReturn"> {
  /** For its extension. */
  readonly fileName: string;
  readonly format: Format | undefined;
  readonly encoding: string | undefined;
}

const HEAD_BYTES = 64 * 1024;
const BY_EXTENSION: Readonly<Record<string, Format>> = {
  ".csv": "csv",
  ".tsv": "csv",
  ".jsonl": "jsonl",
  ".ndjson": "jsonl",
  ".json": "json",
};

/** The rows of the input, a chunk's worth at a time. */
export async function* readRows(input: AsyncIterable<Buffer>, options: ReadOptions): AsyncIterable<Row[]> {
  if (options.format === undefined && extname(options.fileName).toLowerCase() === ".bson")
    throw new CommandError(
      "The input is BSON, as mongodump writes it. Pipe it in: bsondump FILE | sluice import - --from mongoexport",
    );
  // A whole first object is enough, so that a slow pipe of JSON Lines starts at once. Otherwise the second line decides.
  const showsFormat = (bytes: Buffer): boolean =>
    /^[^\n]*(\}\r?\n|\n\s*\S)/.test(bytes.toString("latin1").trimStart());
  const { head, chunks } = await peek(
    asUtf8(input, options.encoding),
    (bytes) => bytes.length >= HEAD_BYTES || showsFormat(bytes),
  );
  const parser = parserFor(head.toString("latin1", 0, HEAD_BYTES), options);
  for await (const chunk of chunks) yield parser.push(chunk);
  yield parser.end();
}

function parserFor(head: string, options: ReadOptions): RowParser {
  const text = head.trimStart();
  const endsWithReturn = /^[^\n]*\r[^\r\n]/.test(text) && !text.slice(0, -1).includes("\n");
  const looksLikeJson = /^(\{\s*("|\}|$)|\[\s*(\{|\]|$))/.test(text);
  const format =
    options.format ??
    BY_EXTENSION[extname(options.fileName).toLowerCase()] ??
    (looksLikeJson ? "json" : "csv");
  if (format === "csv") return new CsvRows({ ...options, endsWithReturn });
  // Either kind of JSON goes under either name. A first line that ends open starts a longer object, or else is broken.
  const [first = "", second = ""] = text.split(/[\r\n]+/, 2).map((line) => line.trimEnd());
  const endsOpen = first === "{" || (format === "json" && !first.endsWith("}") && !second.startsWith("{"));
  const spansLines = endsOpen || (format === "json" ? text.startsWith("[") : /^\[\s*(\{|\]|$)/.test(text));
  return spansLines && options.format !== "jsonl" ? new JsonItems() : new JsonLines(endsWithReturn);
}
