import { isUtf8 } from "node:buffer";
import { quote } from "../../model/quote.js";
import { CommandError } from "../command-error.js";
import { type CsvRecord, CsvRecords, decoded, isEmpty, trimmed } from "./csv-records.js";

export interface CsvLayout {
  readonly delimiter: string;
  readonly header: CsvRecord;
  /** Without the empty names at the header's end. */
  readonly names: readonly string[];
  /** Lines with text above the header. */
  readonly titleLines: number;
  /** The first records below it. */
  readonly sample: readonly CsvRecord[];
}

const DELIMITERS = [",", ";", "\t", "|"];
const MAX_TITLE_LINES = 50;

/**
 * Finds the delimiter and the header in the start of a file. The header is a line that has every column of `needed`;
 * of several, the one whose width the most lines share.
 */
export function findLayout(
  start: string,
  needed: readonly string[],
  delimiter: string | undefined,
  nests: boolean,
): CsvLayout | undefined {
  const candidates = (delimiter === undefined ? DELIMITERS : [delimiter]).flatMap((each) =>
    candidatesOf(start, each),
  );
  const has = (names: readonly string[], name: string): boolean =>
    columnFor(name, names) !== undefined || (nests && names.some((each) => each.startsWith(`${name}.`)));
  const exact = candidates.filter(({ names }) => needed.every((name) => names.includes(name)));
  const suited =
    exact.length > 0 ? exact : candidates.filter(({ names }) => needed.every((name) => has(names, name)));
  const [best, ...others] = ranked(suited.length > 0 ? suited : candidates);
  if (best === undefined) return undefined;
  const { names, header } = best;
  if (header.cells.some((cell) => !isUtf8(Buffer.from(cell, "latin1")))) {
    throw new CommandError(
      `The header on line ${header.line} is not UTF-8. Name the encoding, as in --encoding windows-1252.`,
    );
  }
  const missing = needed.find((name) => !has(names, name));
  if (missing !== undefined) {
    const found = names
      .slice(0, 30)
      .map((name) => quote(name, 40))
      .join(", ");
    throw new CommandError(
      `No header has the column ${quote(missing)}. The likeliest, on line ${header.line}, has: ${found}.`,
    );
  }
  const rival = others.find(
    (other) => other.delimiter !== best.delimiter && other.names.length > 1 && other.fitting >= best.fitting,
  );
  if (rival !== undefined && (needed.length > 0 || rival.names.length === names.length)) {
    throw new CommandError(
      `Both ${quote(best.delimiter)} and ${quote(rival.delimiter)} could part the columns. Choose with --delimiter.`,
    );
  }
  const repeated = names.find((name, index) => names.indexOf(name) < index);
  if (repeated !== undefined)
    throw new CommandError(
      `The header on line ${header.line} has the column ${quote(repeated)} twice. Rename one.`,
    );
  return best;
}

/** The column of that name, or else the only one that differs from it in case alone. */
export function columnFor(name: string, names: readonly string[]): string | undefined {
  if (names.includes(name)) return name;
  const alike = names.filter((each) => each.toLowerCase() === name.toLowerCase());
  return alike.length === 1 ? alike[0] : undefined;
}

interface Candidate extends CsvLayout {
  /** How many records below have the header's width. */
  readonly fitting: number;
  /** A title that a spreadsheet has padded with delimiters fills one cell only. */
  readonly isSingle: boolean;
}

function candidatesOf(start: string, delimiter: string): Candidate[] {
  const records = new CsvRecords(delimiter)
    .push(start, true)
    .filter(({ cells, fault }) => fault !== undefined || !cells.every(isEmpty));
  return records.slice(0, MAX_TITLE_LINES + 1).flatMap((header, titleLines) => {
    const { cells } = header;
    const given = cells.slice(0, cells.findLastIndex((cell) => !isEmpty(cell)) + 1);
    if (given.length === 0) return [];
    const names = given.map((cell, index) => decoded(trimmed(cell)) || `column_${index + 1}`);
    const sample = records.slice(titleLines + 1);
    const fitting = sample.filter((record) => fitsWidth(record.cells, names.length)).length;
    return [{ delimiter, header, names, titleLines, sample, fitting, isSingle: names.length === 1 }];
  });
}

/** Several columns beat one, which any text has. The sort is stable, so the earliest of equals wins. */
function ranked(candidates: readonly Candidate[]): Candidate[] {
  return candidates.toSorted(
    (a, b) =>
      Number(a.isSingle) - Number(b.isSingle) || b.fitting - a.fitting || b.names.length - a.names.length,
  );
}

/** Empty cells past the last column do no harm. */
export function fitsWidth(cells: readonly string[], width: number): boolean {
  return cells.length === width || (cells.length > width && cells.slice(width).every(isEmpty));
}
