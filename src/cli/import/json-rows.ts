import { type Failure, invalid, tooLarge } from "../../model/failure.js";
import {
  BACKSLASH,
  CLOSE_BRACE,
  CLOSE_BRACKET,
  COMMA,
  OPEN_BRACE,
  OPEN_BRACKET,
  QUOTE,
} from "../../model/codec/json-scanner.js";
import { MAX_ROW_BYTES, type Row, type RowParser } from "./rows.js";

const NEWLINE = 0x0a;
const RETURN = 0x0d;
const BYTE_ORDER_MARK = Buffer.from("\ufeff");

/** The start of a row whose end lies in a later chunk. */
class Carry {
  #parts: Buffer[] = [];
  #bytes = 0;

  add(part: Buffer): void {
    this.#bytes += part.length;
    if (this.#bytes > MAX_ROW_BYTES) this.#parts = [];
    else if (part.length > 0) this.#parts.push(part);
  }

  finish(last: Buffer): Buffer | Failure {
    if (this.#bytes === 0) return last;
    this.add(last);
    const row =
      this.#bytes > MAX_ROW_BYTES
        ? tooLarge(`The row is longer than ${MAX_ROW_BYTES} bytes`)
        : Buffer.concat(this.#parts);
    this.#parts = [];
    this.#bytes = 0;
    return row;
  }
}

/** One object on each line, so a broken line never harms the next. */
export class JsonLines implements RowParser {
  readonly #carry = new Carry();
  readonly #lineEnd: number;
  #line = 0;

  constructor(endsWithReturn: boolean) {
    this.#lineEnd = endsWithReturn ? RETURN : NEWLINE;
  }

  push(chunk: Buffer): Row[] {
    const rows: Row[] = [];
    let start = 0;
    for (let end; (end = chunk.indexOf(this.#lineEnd, start)) >= 0; start = end + 1) {
      const line = ++this.#line;
      let json = this.#carry.finish(chunk.subarray(start, end));
      // Files that were joined each bring their mark.
      if (json instanceof Buffer && json[0] === 0xef && BYTE_ORDER_MARK.equals(json.subarray(0, 3)))
        json = json.subarray(3);
      if (!(json instanceof Buffer) || !json.every(isBlank)) rows.push({ line, json });
    }
    this.#carry.add(chunk.subarray(start));
    return rows;
  }

  end(): Row[] {
    return this.push(Buffer.of(this.#lineEnd));
  }
}

/**
 * The items of a JSON array, or objects that follow one another over several lines each, as jq prints them. It only
 * finds where each ends, so a fault that leaves the brackets balanced stays within its item.
 */
export class JsonItems implements RowParser {
  readonly #carry = new Carry();
  #line = 1;
  #inArray = false;
  /** Where the current item started; 0 between items. */
  #itemLine = 0;
  #depth = 0;
  #inString = false;
  #escaped = false;

  push(chunk: Buffer): Row[] {
    const rows: Row[] = [];
    let start = 0;
    const finish = (end: number): void => {
      rows.push({ line: this.#itemLine, json: this.#carry.finish(chunk.subarray(start, end)) });
      this.#itemLine = 0;
    };
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at] ?? 0;
      if (byte === NEWLINE) this.#line++;
      if (this.#inString && byte !== NEWLINE) {
        this.#inString = this.#escaped || byte !== QUOTE;
        this.#escaped = !this.#escaped && byte === BACKSLASH;
        continue;
      }
      // No string spans lines, so a lost quote is contained by the line's end.
      this.#inString = this.#escaped = false;
      if (this.#depth === 0) {
        const separates = byte === COMMA || byte === NEWLINE || byte === CLOSE_BRACKET;
        if (this.#itemLine !== 0 && (separates || byte === OPEN_BRACE)) finish(at);
        if (this.#itemLine === 0) {
          const frames = byte === CLOSE_BRACKET || (byte === OPEN_BRACKET && !this.#inArray);
          if (frames) this.#inArray = byte === OPEN_BRACKET;
          if (frames || separates || isBlank(byte)) continue;
          this.#itemLine = this.#line;
          start = at;
        }
      }
      if (byte === QUOTE) this.#inString = true;
      else if (byte === OPEN_BRACE || byte === OPEN_BRACKET) this.#depth++;
      else if ((byte === CLOSE_BRACE || byte === CLOSE_BRACKET) && this.#depth > 0 && --this.#depth === 0)
        finish(at + 1);
    }
    if (this.#itemLine !== 0) this.#carry.add(chunk.subarray(start));
    return rows;
  }

  end(): Row[] {
    const line = this.#line;
    const rows = this.push(Buffer.of(NEWLINE));
    if (this.#itemLine !== 0) {
      const message = `A bracket or quote of this item is never closed, so nothing from here to the end (line ${line}) was imported`;
      rows.push({ line: this.#itemLine, json: invalid(message) });
    } else if (this.#inArray) {
      rows.push({
        line,
        json: invalid('The array has no closing "]", so the input may have been cut short'),
      });
    }
    return rows;
  }
}

function isBlank(byte: number): boolean {
  return byte === 0x20 || byte === 0x09 || byte === RETURN || byte === NEWLINE;
}
