import Papa from "papaparse";
import { MAX_ROW_BYTES } from "./rows.js";

// CSV is handled as text of one character per byte (latin1), so that bad UTF-8 survives to fail its own row.

export interface CsvRecord {
  readonly line: number;
  readonly lastLine: number;
  readonly cells: readonly string[];
  /** Its quotes are broken, and it has no cells. */
  readonly fault?: string;
}

/** Cuts text with LF line ends into records. A line whose quotes are broken is set aside, and the next starts afresh. */
export class CsvRecords {
  readonly #delimiter: string;
  #pending = "";
  #line = 1;

  constructor(delimiter: string) {
    this.#delimiter = delimiter;
  }

  push(text: string, last: boolean): CsvRecord[] {
    const records: CsvRecord[] = [];
    const all = this.#pending + text;
    const end = last ? all.length : all.lastIndexOf("\n") + 1;
    const mayWait = !last && all.length < MAX_ROW_BYTES;
    let start = 0;
    while (start < end) {
      const { consumed, fault } = this.#parse(all.slice(start, end), records);
      start += consumed;
      if (fault === undefined || (fault === "MissingQuotes" && mayWait)) break;
      const reason =
        fault === "MissingQuotes"
          ? "A quote is never closed"
          : 'A quoted cell goes on after its closing quote, or is never closed; write a quote inside one as ""';
      records.push({ line: this.#line, lastLine: this.#line++, cells: [], fault: reason });
      start = all.indexOf("\n", start) + 1 || end;
    }
    this.#pending = all.slice(start);
    return records;
  }

  /** The line on which it waits for more than any row may hold. */
  get overlongLine(): number | undefined {
    return this.#pending.length > MAX_ROW_BYTES ? this.#line : undefined;
  }

  /** Stops before the first record with a fault. */
  #parse(text: string, records: CsvRecord[]): { consumed: number; fault: string | undefined } {
    let consumed = 0;
    let fault: string | undefined;
    Papa.parse<string[]>(text, {
      delimiter: this.#delimiter,
      newline: "\n",
      step: ({ data: cells, errors, meta }, parser) => {
        fault ??= errors[0]?.code;
        if (fault !== undefined) return parser.abort();
        if (consumed === text.length) return;
        const line = this.#line;
        for (
          let at = text.indexOf("\n", consumed);
          at >= 0 && at < meta.cursor - 1;
          at = text.indexOf("\n", at + 1)
        )
          this.#line++;
        records.push({ line, lastLine: this.#line++, cells });
        consumed = Math.min(meta.cursor, text.length);
      },
    });
    return { consumed, fault };
  }
}

/** Only ASCII space: as one character per byte, the end of an "à" would pass for a no-break space. */
export function trimmed(cell: string): string {
  let [start, end] = [0, cell.length];
  while (start < end && cell.charCodeAt(start) <= 0x20) start++;
  while (end > start && cell.charCodeAt(end - 1) <= 0x20) end--;
  return cell.slice(start, end);
}

export function isEmpty(cell: string): boolean {
  return trimmed(cell) === "";
}

export function decoded(cell: string): string {
  return Buffer.from(cell, "latin1").toString();
}
