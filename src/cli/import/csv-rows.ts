import { Failure, invalid } from "../../model/failure.js";
import { CommandError } from "../command-error.js";
import { type CellOptions, type CellReader, cellReaders } from "./csv-cells.js";
import { type CsvLayout, findLayout, fitsWidth } from "./csv-layout.js";
import { type CsvRecord, CsvRecords, isEmpty } from "./csv-records.js";
import { MAX_ROW_BYTES, type Row, type RowParser } from "./rows.js";

export interface CsvOptions extends CellOptions {
  readonly delimiter: string | undefined;
  /** Lines end with a bare CR. */
  readonly endsWithReturn: boolean;
}

/** The layout is settled from exactly this much, so it does not depend on how the input arrives. */
const SAMPLE_BYTES = 128 * 1024;

interface Table {
  readonly layout: CsvLayout;
  readonly records: CsvRecords;
  readonly columns: readonly { readonly prefix: string; readonly read: CellReader }[];
}

/** Makes a JSON object of each record below the header. */
export class CsvRows implements RowParser {
  readonly #options: CsvOptions;
  #start = "";
  #heldReturn = false;
  #table: Table | undefined;

  constructor(options: CsvOptions) {
    this.#options = options;
  }

  push(chunk: Buffer): Row[] {
    const text = (this.#heldReturn ? "\r" : "") + chunk.toString("latin1");
    this.#heldReturn = text.endsWith("\r");
    const whole = this.#heldReturn ? text.slice(0, -1) : text;
    return this.#take(whole.replace(this.#options.endsWithReturn ? /\r\n?/g : /\r\n/g, "\n"), false);
  }

  end(): Row[] {
    return this.#take("", true);
  }

  #take(given: string, last: boolean): Row[] {
    let text = given;
    if (this.#table === undefined) {
      text = this.#start += given;
      const sampleEnd = text.indexOf("\n", SAMPLE_BYTES) + 1;
      if (sampleEnd === 0 && !last && text.length <= MAX_ROW_BYTES) return [];
      this.#table = this.#settle(text.slice(0, sampleEnd || undefined));
      this.#start = "";
      if (this.#table === undefined && text.trim() !== "")
        throw new CommandError("The input has no header line.");
    }
    const table = this.#table;
    if (table === undefined) return [];
    const records = table.records.push(text, last);
    const { overlongLine } = table.records;
    if (overlongLine !== undefined)
      throw new CommandError(`Line ${overlongLine} is longer than ${MAX_ROW_BYTES} bytes. Is this CSV?`);
    const { header } = table.layout;
    return records
      .filter((record) => record.line > header.line && holdsData(record, header))
      .map((record) => ({ line: record.line, json: jsonOf(record, table) }));
  }

  #settle(start: string): Table | undefined {
    const layout = findLayout(start, this.#options.keys, this.#options.delimiter);
    if (layout === undefined) return undefined;
    if (layout.titleLines > 0)
      this.#options.note(`Note: the header is on line ${layout.header.line}; the text above it is skipped.`);
    const columns = cellReaders(layout, this.#options).map((read, index) => ({
      prefix: Buffer.from(`${JSON.stringify(layout.names[index])}:`).toString("latin1"),
      read,
    }));
    return { layout, records: new CsvRecords(layout.delimiter), columns };
  }
}

/** Files that were joined repeat their header, perhaps after a byte-order mark. */
function holdsData({ cells, fault }: CsvRecord, header: CsvRecord): boolean {
  if (fault !== undefined) return true;
  const isHeader =
    cells.length === header.cells.length &&
    header.cells.every(
      (name, index) => cells[index] === name || (index === 0 && cells[0] === `\xef\xbb\xbf${name}`),
    );
  return !cells.every(isEmpty) && !(isHeader && cells.length > 1);
}

function jsonOf({ cells, fault, line, lastLine }: CsvRecord, { columns }: Table): Buffer | Failure {
  if (fault !== undefined) return invalid(fault);
  if (!fitsWidth(cells, columns.length)) {
    const reach = lastLine > line ? `, which its quotes carry on to line ${lastLine},` : "";
    return invalid(
      `The row${reach} has ${cells.length} ${cells.length === 1 ? "cell" : "cells"}, and the header ${columns.length}`,
    );
  }
  let json = "";
  for (const [index, { prefix, read }] of columns.entries()) {
    const value = read(cells[index] ?? "", line);
    if (value instanceof Failure) return value;
    if (value !== undefined) json += `${json === "" ? "" : ","}${prefix}${value}`;
  }
  return Buffer.from(`{${json}}`, "latin1");
}
