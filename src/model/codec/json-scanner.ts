import { BadInput } from "./bad-input.js";
import type { ByteWriter } from "./byte-writer.js";
import { LONG_TEXT_BYTES, skipPlainAscii } from "./plain-ascii.js";

export const QUOTE = 0x22;
export const COMMA = 0x2c;
export const MINUS = 0x2d;
export const COLON = 0x3a;
export const OPEN_BRACKET = 0x5b;
export const BACKSLASH = 0x5c;
export const CLOSE_BRACKET = 0x5d;
export const OPEN_BRACE = 0x7b;
export const CLOSE_BRACE = 0x7d;
export const LETTER_F = 0x66;
export const LETTER_N = 0x6e;
export const LETTER_T = 0x74;
const LETTER_U = 0x75;
const END = -1;

const ESCAPES = new Map(
  [...'"\\/bfnrt'].map((letter, index) => [letter.charCodeAt(0), '"\\/\b\f\n\r\t'.charCodeAt(index)]),
);

/** 1 for a byte that ends a run of plain text in a string, 2 for one outside ASCII. */
const STRING_BYTES = Uint8Array.from({ length: 256 }, (_, byte) =>
  byte < 0x20 || byte === QUOTE || byte === BACKSLASH ? 1 : byte >= 0x80 ? 2 : 0,
);

export function isDigit(byte: number): boolean {
  return byte >= 0x30 && byte <= 0x39;
}

/** The grammar of JSON over bytes. Whatever breaks it throws a `BadInput` of kind `syntax`. */
export class JsonScanner {
  /** Set once a string has held a byte outside ASCII. Whoever clears it checks that such text is UTF-8. */
  sawNonAscii = false;

  constructor(
    readonly bytes: Buffer,
    public at = bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf ? 3 : 0,
  ) {}

  /** Moves past white space and returns the next byte, or -1 at the end. */
  peek(): number {
    const bytes = this.bytes;
    for (; this.at < bytes.length; this.at++) {
      const byte = bytes[this.at] ?? END;
      if (byte > 0x20 || (byte !== 0x20 && byte !== 0x0a && byte !== 0x0d && byte !== 0x09)) return byte;
    }
    return END;
  }

  expectEnd(): void {
    if (this.peek() !== END) throw this.unexpected("the end of the text");
  }

  /** Inside an object or array: moves to its next member, or past `closer` and returns false. */
  more(closer: number, first: boolean): boolean {
    const byte = this.peek();
    if (byte === closer) {
      this.at++;
      return false;
    }
    if (first) return true;
    if (byte !== COMMA) throw this.unexpected(`"," or "${String.fromCharCode(closer)}"`);
    this.at++;
    return true;
  }

  expectName(): void {
    if (this.peek() !== QUOTE) throw this.unexpected("a field name in double quotes");
  }

  colon(): void {
    if (this.peek() !== COLON) throw this.unexpected('":"');
    this.at++;
  }

  literal(word: "true" | "false" | "null"): void {
    for (let index = 0; index < word.length; index++) {
      if (this.bytes[this.at + index] !== word.charCodeAt(index)) throw this.unexpected("a value");
    }
    this.at += word.length;
  }

  /** Moves past a number, and says whether it is written with no fraction and no exponent. */
  number(): boolean {
    const bytes = this.bytes;
    if (bytes[this.at] === MINUS) this.at++;
    else if (!isDigit(bytes[this.at] ?? END)) throw this.unexpected("a value");
    if (bytes[this.at] === 0x30) this.at++;
    else this.#digits();
    const integerEnd = this.at;
    if (bytes[this.at] === 0x2e) {
      this.at++;
      this.#digits();
    }
    if (((bytes[this.at] ?? 0) | 0x20) === 0x65) {
      this.at++;
      if (bytes[this.at] === 0x2b || bytes[this.at] === MINUS) this.at++;
      this.#digits();
    }
    return this.at === integerEnd;
  }

  /** Inside a string: where the text from `start` reaches a quote, a backslash or a control character. */
  plainEnd(start: number): number {
    const bytes = this.bytes;
    for (let at = start; ; at++) {
      if (at === start + LONG_TEXT_BYTES) at = skipPlainAscii(bytes, at, bytes.length);
      const kind = STRING_BYTES[bytes[at] ?? 0];
      if (kind === 0) continue;
      if (kind === 1) return at;
      this.sawNonAscii = true;
    }
  }

  /** From its opening quote, moves past a string and writes its text to `out`. Says whether it had an escape. */
  string(out: ByteWriter | undefined, isName = false): boolean {
    this.at++;
    for (let escaped = false; ; escaped = true) {
      const end = this.plainEnd(this.at);
      out?.copy(this.bytes, this.at, end);
      this.at = end;
      if (this.bytes[end] === QUOTE) {
        this.at++;
        return escaped;
      }
      const unit = this.#escape();
      if (out !== undefined) this.#writeUnit(out, unit, isName);
    }
  }

  /** Moves past any value, however deep, and checks its syntax. */
  skipValue(): void {
    // One bit a level, set for an object, so that a body of nothing but brackets costs little memory.
    const words: number[] = [];
    let [levels, depth] = [0, 0];
    for (;;) {
      const byte = this.peek();
      let first = byte === OPEN_BRACE || byte === OPEN_BRACKET;
      if (first) {
        this.at++;
        if (++depth % 30 === 0) words.push(levels);
        levels = ((levels << 1) | (byte === OPEN_BRACE ? 1 : 0)) & 0x3fffffff;
      } else {
        this.#skipScalar(byte);
      }
      while (depth > 0 && !this.more(levels & 1 ? CLOSE_BRACE : CLOSE_BRACKET, first)) {
        levels = depth-- % 30 === 0 ? (words.pop() ?? 0) : levels >> 1;
        first = false;
      }
      if (depth === 0) return;
      if (levels & 1) {
        this.expectName();
        this.string(undefined);
        this.colon();
      }
    }
  }

  unexpected(expected: string): BadInput {
    const byte = this.bytes[this.at];
    let found = "the end of the text";
    if (byte !== undefined) {
      const printable = byte >= 0x20 && byte < 0x7f;
      found = printable
        ? JSON.stringify(String.fromCharCode(byte))
        : `the byte 0x${byte.toString(16).padStart(2, "0")}`;
    }
    return new BadInput(`Broken JSON at byte ${this.at}: expected ${expected}, found ${found}`, "syntax");
  }

  #skipScalar(byte: number): void {
    if (byte === QUOTE) this.string(undefined);
    else if (byte === LETTER_T) this.literal("true");
    else if (byte === LETTER_F) this.literal("false");
    else if (byte === LETTER_N) this.literal("null");
    else this.number();
  }

  #digits(): void {
    const bytes = this.bytes;
    let at = this.at;
    while (isDigit(bytes[at] ?? END)) at++;
    if (at === this.at) throw this.unexpected("a digit");
    this.at = at;
  }

  /** Moves past one escape, and returns its UTF-16 code unit. */
  #escape(): number {
    if (this.bytes[this.at] !== BACKSLASH)
      throw this.unexpected("a closing quote (a control character needs an escape)");
    const letter = this.bytes[++this.at] ?? END;
    if (letter !== LETTER_U) {
      const unit = ESCAPES.get(letter);
      if (unit === undefined) throw this.unexpected('one of " \\ / b f n r t u after a backslash');
      this.at++;
      return unit;
    }
    let unit = 0;
    for (const end = ++this.at + 4; this.at < end; this.at++) {
      const byte = this.bytes[this.at] ?? END;
      const lower = byte | 0x20;
      if (isDigit(byte)) unit = unit * 16 + byte - 0x30;
      else if (lower >= 0x61 && lower <= 0x66) unit = unit * 16 + lower - 0x57;
      else throw this.unexpected("a hex digit");
    }
    return unit;
  }

  #writeUnit(out: ByteWriter, unit: number, isName: boolean): void {
    if (unit === 0 && isName) {
      out.byte(0xc0);
      out.byte(0x80);
    } else if (unit < 0x80) {
      out.byte(unit);
    } else if (unit < 0xd800 || unit > 0xdfff) {
      out.byte(unit < 0x800 ? 0xc0 | (unit >> 6) : 0xe0 | (unit >> 12));
      if (unit >= 0x800) out.byte(0x80 | ((unit >> 6) & 0x3f));
      out.byte(0x80 | (unit & 0x3f));
    } else {
      const low = unit < 0xdc00 && this.bytes[this.at] === BACKSLASH ? this.#escape() : 0;
      if (low < 0xdc00 || low > 0xdfff) {
        throw new BadInput(
          `holds half of a surrogate pair (\\u${unit.toString(16)}), which is not Unicode text`,
        );
      }
      out.text(String.fromCharCode(unit, low));
    }
  }
}
