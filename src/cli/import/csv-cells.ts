import { type Failure, invalid } from "../../model/failure.js";
import { quote } from "../../model/quote.js";
import { CommandError } from "../command-error.js";
import { type CsvLayout, fitsWidth } from "./csv-layout.js";
import { decoded, isEmpty, trimmed } from "./csv-records.js";
import { OBJECT_ID_CELL, typedCell } from "./mongoexport.js";

export type DecimalMark = "." | ",";

export interface CellOptions {
  /** Columns that are text, whatever they look like. */
  readonly text: readonly string[];
  readonly decimal: DecimalMark | undefined;
  /** The columns that the address is made of. Their cells are never respelt. */
  readonly keys: readonly string[];
  /** Cells may be in `mongoexport`'s spellings of an ObjectId, a datetime, an array or an object. */
  readonly typed: boolean;
  /** Told what was decided that the user may not expect. */
  note(message: string): void;
}

/** Gives a cell's JSON, or undefined for a field that is left out. */
export type CellReader = (cell: string, line: number) => string | undefined | Failure;

interface Column {
  readonly name: string;
  readonly isText: boolean;
  readonly isKey: boolean;
  /** At least half of its cells in the sample look like numbers. */
  readonly isNumeric: boolean;
}

interface Spelling {
  readonly mark: DecimalMark | undefined;
  /** A space follows each delimiter, and is no part of the cell. */
  readonly padded: boolean;
}

const SUM_LABEL = /^(grand |sub-?)?totals?:?$/i;
/** Past this a number is more likely an id, and whoever reads it as a double may round it. */
const MAX_DIGITS = 15;
const MAX_AMOUNT_BYTES = 40;
const PLAIN = /^-?(0|[1-9]\d*)(\.\d+)?$/;
/** `1e5` and `12E3` are left as text, since ids look like that. Programs print an exponent with a point or a sign. */
const SCIENTIFIC = /^-?\d(\.\d+[eE][+-]?|[eE][+-])\d{1,3}$/;
/** Digits that are no quantity: a postcode with a leading zero, or a long id. */
const CODE = new RegExp(`^(0\\d+|\\d{${MAX_DIGITS + 1},})$`);
/** An amount as a spreadsheet shows it: with a currency, a percent sign, or spaces that do not break between thousands. */
const FORMATTED =
  /^[-(]?(\p{Sc}\s?[\d.,\s]+|\d[\d.,\s]*[\p{Sc}%]|\d{1,3}([\u00a0\u202f]\d{3})+([.,]\d+)?)\)?$/u;
/** What a spreadsheet makes of a long id, whose last digits it loses. */
const ROUNDED = /^\d([.,]\d+)?E\+\d\d$/;
const SPELLINGS = {
  ".": { number: /^-?(0|[1-9]\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?$/, grouping: "," },
  ",": { number: /^-?(0|[1-9]\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?$/, grouping: "." },
};

/** Settles from the sample how each column is read. */
export function cellReaders(
  { names, sample, header, delimiter }: CsvLayout,
  options: CellOptions,
): CellReader[] {
  const unknown = options.text.find((name) => !names.includes(name));
  if (unknown !== undefined)
    throw new CommandError(`--text names the column ${quote(unknown)}, which the header does not have.`);
  const records = sample.filter(({ cells }) => fitsWidth(cells, names.length));
  const columns = names.map((name, index) => {
    const cells = records
      .map(({ cells, line }) => ({ text: trimmed(cells[index] ?? ""), line }))
      .filter(({ text }) => text !== "" && text !== name);
    const isText = options.text.includes(name) || cells.some(({ text }) => CODE.test(text));
    const isKey = options.keys.includes(name);
    const isNumeric =
      !isText &&
      !isKey &&
      cells.length > 0 &&
      cells.filter(({ text }) => looksNumeric(text)).length * 2 >= cells.length;
    return { name, cells, isText, isKey, isNumeric };
  });
  const numbers = columns.flatMap(({ name, cells, isNumeric }) =>
    isNumeric ? cells.map((cell) => ({ ...cell, name })) : [],
  );
  const mark =
    options.decimal ??
    provenMark(
      numbers.map(({ text }) => text),
      delimiter,
    );
  const unclear = mark === undefined ? numbers.find(({ text }) => hasComma(text)) : undefined;
  if (unclear !== undefined)
    throw new CommandError(`Line ${unclear.line}: ${unclearNumber(unclear.name, unclear.text)}.`);
  const padded =
    header.cells.length > 1 && header.cells.slice(1, names.length).every((cell) => cell.startsWith(" "));

  return columns.map((column) => readerOf(column, { mark, padded }, options));
}

function readerOf(column: Column, { mark, padded }: Spelling, options: CellOptions): CellReader {
  const { name, isText, isKey, isNumeric } = column;
  const isTyped = options.typed && !options.text.includes(name);
  let noted = false;
  const noteOnce = (line: number, text: string, remark: string): void => {
    if (!noted)
      options.note(`Note: on line ${line}, ${quote(decoded(text))} in column ${quote(name)} ${remark}.`);
    noted = true;
  };
  return (cell, line) => {
    if (isEmpty(cell)) return undefined;
    const given = padded ? trimmed(cell) : cell;
    if (isKey && SUM_LABEL.test(given))
      noteOnce(line, given, "looks like a row of sums, and is imported like any other");
    if (isKey && ROUNDED.test(given))
      noteOnce(
        line,
        given,
        "looks like an id that a spreadsheet has rounded, so several rows may share its address",
      );
    const typed = isTyped ? typedCell(given) : undefined;
    if (typed !== undefined) return typed;
    if (!isText && OBJECT_ID_CELL.test(given))
      noteOnce(line, given, "is read as text. --from mongoexport reads ObjectIds, dates, arrays and objects");
    if (isText) return JSON.stringify(given);
    if (isKey) return isNumber(given) ? given : JSON.stringify(given);
    const text = trimmed(cell);
    if (/^(true|false)$/i.test(text)) return text.toLowerCase();
    const number = numberOf(text, column, mark);
    if (number !== undefined) return number;
    if (isNumeric)
      noteOnce(line, text, "stands among numbers but is kept as text, as are any others like it");
    else if (!noted && text.length <= MAX_AMOUNT_BYTES && /\d/.test(text) && FORMATTED.test(decoded(text)))
      noteOnce(
        line,
        text,
        "is kept as text, as are any others like it. For numbers, save the column without its format",
      );
    return JSON.stringify(given);
  };
}

/** The JSON of a cell that is a number. */
function numberOf(
  text: string,
  { name, isNumeric }: Column,
  mark: DecimalMark | undefined,
): string | undefined | Failure {
  if (mark !== "," && !text.includes(",")) return isNumber(text) || SCIENTIFIC.test(text) ? text : undefined;
  if (mark !== undefined && SPELLINGS[mark].number.test(text) && (isNumeric || mark === ",")) {
    const plain = text.replaceAll(SPELLINGS[mark].grouping, "").replace(",", ".");
    return isNumber(plain) ? plain : undefined;
  }
  if (mark === "," && SCIENTIFIC.test(text.replace(",", "."))) return text.replace(",", ".");
  if (!isNumeric || !looksNumeric(text)) return undefined;
  return mark === undefined ? invalid(unclearNumber(name, text)) : otherMark(name, text, mark);
}

function isNumber(text: string): boolean {
  return PLAIN.test(text) && (text.includes(".") || text.replace("-", "").length <= MAX_DIGITS);
}

function looksNumeric(text: string): boolean {
  return SPELLINGS["."].number.test(text) || SPELLINGS[","].number.test(text);
}

function hasComma(text: string): boolean {
  return text.includes(",") && looksNumeric(text);
}

/** The decimal mark, where some number can be read with only one of the two, and none needs the other. */
function provenMark(texts: readonly string[], delimiter: string): DecimalMark | undefined {
  const needs = (mark: DecimalMark, other: DecimalMark): boolean =>
    texts.some(
      (text) =>
        text.includes(mark) && SPELLINGS[mark].number.test(text) && !SPELLINGS[other].number.test(text),
    );
  const [point, comma] = [needs(".", ","), needs(",", ".")];
  if (point === comma) return undefined;
  // Between commas a quoted "1,2" is as likely a list.
  return point ? "." : delimiter === "," ? undefined : ",";
}

function unclearNumber(name: string, text: string): string {
  return (
    `the comma in ${quote(decoded(text))}, column ${quote(name)}, could be a decimal mark, part thousands or be text. ` +
    `Choose with --decimal , or --decimal . or --text ${quote(name)}`
  );
}

function otherMark(name: string, text: string, mark: DecimalMark): Failure {
  return invalid(
    `${quote(text)} in column ${quote(name)} is no number where "${mark}" is the decimal mark; --text ${quote(name)} keeps it as text`,
  );
}
