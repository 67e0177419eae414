import { Failure, invalid } from "../../model/failure.js";
import { quote } from "../../model/quote.js";
import { CommandError } from "../command-error.js";
import { type CellOptions, type CellReader, cellReaders } from "./csv-cells.js";
import { columnFor, type CsvLayout, findLayout, fitsWidth } from "./csv-layout.js";
import { type CsvRecord, CsvRecords, isEmpty } from "./csv-records.js";
import { type Shape, shapeOf, stepsOf } from "./csv-shape.js";
import { MAX_ROW_BYTES, type Row, type RowParser } from "./rows.js";

export interface CsvOptions extends CellOptions {
  readonly delimiter: string | undefined;
  /** A column such as `addr.city` is a field of an inner object. */
  readonly nest: boolean;
  /** Told, before any row, of each of `keys` whose column is spelt in another case. */
  respelt(key: string, column: string): void;
  /** Lines end with a bare CR. */
  readonly endsWithReturn: boolean;
}

/** The layout is settled from exactly this much, so it does not depend on how the input arrives. */
const SAMPLE_BYTES = 128 * 1024;

interface Table {
  readonly layout: CsvLayout;
  readonly records: CsvRecords;
  readonly columns: readonly CellReader[];
  readonly shape: Shape;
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
    const options = this.#options;
    const layout = findLayout(start, options.keys, options.delimiter, options.nest);
    if (layout === undefined) return undefined;
    const { names } = layout;
    if (layout.titleLines > 0)
      options.note(`Note: the header is on line ${layout.header.line}; the text above it is skipped.`);
    const dotted = options.nest ? undefined : names.find((name) => stepsOf(name).length > 1);
    if (dotted !== undefined)
      options.note(
        `Note: the column ${quote(dotted)} becomes a field with a dot in its name. --nest makes an inner object of it.`,
      );
    const keys = options.keys.map((key) => {
      const column = columnFor(key, names) ?? key;
      if (column !== key) options.respelt(key, column);
      return column;
    });
    const columns = cellReaders(layout, { ...options, keys });
    return {
      layout,
      records: new CsvRecords(layout.delimiter),
      columns,
      shape: shapeOf(names, options.nest),
    };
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

function jsonOf({ cells, fault, line, lastLine }: CsvRecord, { columns, shape }: Table): Buffer | Failure {
  if (fault !== undefined) return invalid(fault);
  if (!fitsWidth(cells, columns.length)) {
    const reach = lastLine > line ? `, which its quotes carry on to line ${lastLine},` : "";
    return invalid(
      `The row${reach} has ${cells.length} ${cells.length === 1 ? "cell" : "cells"}, and the header ${columns.length}`,
    );
  }
  const values = [];
  for (const [index, read] of columns.entries()) {
    const value = read(cells[index] ?? "", line);
    if (value instanceof Failure) return value;
    values.push(value);
  }
  return Buffer.from(shape(values), "latin1");
}
