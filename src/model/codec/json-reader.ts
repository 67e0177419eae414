import { isUtf8 } from "node:buffer";
import { BadInput, DEPTH_CEILING, tooBig, tooDeep } from "./bad-input.js";
import { ARRAY, BOOLEAN, NULL, OBJECT, STRING } from "./bson-types.js";
import { nameAt } from "./bson-walker.js";
import { ByteWriter } from "./byte-writer.js";
import { reused } from "./reused.js";
import type { Dialect, Document } from "../document.js";
import { unwrap, wrapperAt } from "./extended-json-reader.js";
import { Failure, invalid } from "../failure.js";
import { FieldNames } from "./field-names.js";
import { writeNumber } from "./json-number.js";
import * as Json from "./json-scanner.js";

/** The most braces that one Extended JSON value opens: a `$dbPointer`'s. */
const WRAPPER_NESTING = 3;

/** Transcodes JSON text straight to BSON bytes, so that no value passes through a JavaScript type. */
class JsonTranscoder {
  readonly #out = new ByteWriter(16 * 1024);
  readonly #names = new FieldNames();
  #dialect: Dialect = "json";
  #extended = false;
  #maxDepth = 0;
  #maxBytes = 0;
  /** Open Extended JSON wrappers, whose text may be longer than the value that it stands for. */
  #wrappers = 0;
  /** Open objects and arrays, wrappers included. */
  #nesting = 0;

  read(
    json: Json.JsonScanner,
    dialect: Dialect,
    maxDepth: number,
    maxBytes: number,
    borrowed: boolean,
    extended = dialect === "bson",
  ): Document | Failure {
    if (json.peek() !== Json.OPEN_BRACE) return invalid("A document must be a JSON object");
    this.#dialect = dialect;
    this.#extended = extended;
    this.#maxDepth = Math.min(maxDepth, DEPTH_CEILING);
    this.#maxBytes = maxBytes;
    try {
      json.sawNonAscii = false;
      this.#object(json, 1, false);
      if (this.#out.length > maxBytes) throw tooBig(maxBytes);
      return borrowed ? this.#out.lend() : this.#out.take();
    } catch (error) {
      this.reset();
      return BadInput.failure(error);
    }
  }

  reset(): void {
    this.#out.reset();
    this.#names.reset();
    this.#wrappers = this.#nesting = 0;
  }

  /** `depth` is the level that an object or array here would have. Returns the type that was written. */
  #value(json: Json.JsonScanner, depth: number): number {
    const out = this.#out;
    if (out.length > this.#maxBytes && (this.#wrappers === 0 || out.length > this.#maxBytes * 2 + 256)) {
      throw tooBig(this.#maxBytes);
    }
    switch (json.peek()) {
      case Json.QUOTE: {
        const start = out.open();
        this.#text(json, false);
        out.byte(0);
        out.patchInt32(start, out.length - start - 4);
        return STRING;
      }
      case Json.OPEN_BRACE:
        return this.#objectOrWrapper(json, depth);
      case Json.OPEN_BRACKET:
        this.#array(json, depth);
        return ARRAY;
      case Json.LETTER_T:
        json.literal("true");
        out.byte(1);
        return BOOLEAN;
      case Json.LETTER_F:
        json.literal("false");
        out.byte(0);
        return BOOLEAN;
      case Json.LETTER_N:
        json.literal("null");
        return NULL;
      default: {
        const start = json.at;
        const integer = json.number();
        return writeNumber(out, json.bytes, start, json.at, integer, this.#dialect);
      }
    }
  }

  #objectOrWrapper(json: Json.JsonScanner, depth: number): number {
    const wrapper = this.#extended ? wrapperAt(json) : undefined;
    if (wrapper === undefined) {
      this.#object(json, depth, false);
      return OBJECT;
    }
    this.#wrappers++;
    // A wrapper is a value, not a level; nor is the object inside it, unless that is the scope of some code.
    const start = this.#out.length;
    this.#object(json, wrapper === "$code" ? depth - 1 : Math.min(depth, this.#maxDepth) - 1, true);
    this.#wrappers--;
    return unwrap(wrapper, this.#out, start);
  }

  #object(json: Json.JsonScanner, depth: number, isWrapper: boolean): void {
    this.#descend(depth);
    const out = this.#out;
    const start = out.open();
    this.#names.open();
    json.at++;
    for (let first = true; json.more(Json.CLOSE_BRACE, first); first = false) {
      json.expectName();
      const typeAt = out.length;
      out.byte(0);
      const escaped = this.#text(json, true);
      const nameEnd = out.length;
      out.byte(0);
      json.colon();
      try {
        if (escaped && this.#dialect === "bson" && out.bytes.subarray(typeAt, nameEnd).includes(0xc0)) {
          throw new BadInput("has U+0000 in its name, which BSON cannot hold");
        }
        if (!this.#names.add(out.bytes, typeAt + 1, nameEnd)) throw new BadInput("occurs twice");
        const type = this.#value(json, depth + 1);
        out.bytes[typeAt] = type;
      } catch (error) {
        throw isWrapper ? error : BadInput.within(error, nameAt(out.bytes, typeAt + 1, nameEnd));
      }
    }
    this.#names.close();
    this.#nesting--;
    out.close(start);
  }

  #array(json: Json.JsonScanner, depth: number): void {
    this.#descend(depth);
    const out = this.#out;
    const start = out.open();
    json.at++;
    for (let index = 0; json.more(Json.CLOSE_BRACKET, index === 0); index++) {
      const typeAt = out.length;
      out.item(0, index);
      try {
        const type = this.#value(json, depth + 1);
        out.bytes[typeAt] = type;
      } catch (error) {
        throw BadInput.within(error, String(index));
      }
    }
    this.#nesting--;
    out.close(start);
  }

  #descend(depth: number): void {
    if (depth > this.#maxDepth || ++this.#nesting > DEPTH_CEILING + WRAPPER_NESTING)
      throw tooDeep(this.#maxDepth);
  }

  #text(json: Json.JsonScanner, isName: boolean): boolean {
    const start = json.at;
    const escaped = json.string(this.#out, isName);
    if (json.sawNonAscii) {
      json.sawNonAscii = false;
      if (!isUtf8(json.bytes.subarray(start, json.at))) {
        throw new BadInput(isName ? "has a field name that is not UTF-8" : "holds text that is not UTF-8");
      }
    }
    return escaped;
  }
}

const transcoder = reused(new JsonTranscoder());

/** Reads the object that the scanner stands before. After a failure the scanner is somewhere inside it. */
export function readJsonDocument(
  json: Json.JsonScanner,
  dialect: Dialect,
  maxDepth: number,
  maxBytes: number,
  borrowed = false,
): Document | Failure {
  return transcoder.read(json, dialect, maxDepth, maxBytes, borrowed);
}

/** The text is one object: Extended JSON in the `bson` dialect, plain JSON in the other. */
export function documentFromJson(
  text: Buffer | string,
  dialect: Dialect,
  maxDepth = DEPTH_CEILING,
  maxBytes = 2 ** 30 - 1,
): Document | Failure {
  const json = new Json.JsonScanner(typeof text === "string" ? bytesOf(text) : text);
  return whole(json, readJsonDocument(json, dialect, maxDepth, maxBytes));
}

/** The text is one object in plain JSON whatever the dialect, so a name such as `$date` is only a name. */
export function documentFromPlainJson(
  text: Buffer,
  dialect: Dialect,
  maxDepth: number,
  maxBytes: number,
  borrowed = false,
): Document | Failure {
  const json = new Json.JsonScanner(text);
  return whole(json, transcoder.read(json, dialect, maxDepth, maxBytes, borrowed, false));
}

function whole(json: Json.JsonScanner, document: Document | Failure): Document | Failure {
  try {
    if (!(document instanceof Failure)) json.expectEnd();
    return document;
  } catch (error) {
    return BadInput.failure(error);
  }
}

/** Encoding would turn a lone surrogate into U+FFFD without a word. As an escape it is refused. */
function bytesOf(text: string): Buffer {
  return Buffer.from(text.replace(/\p{Surrogate}/gu, (half) => `\\u${half.charCodeAt(0).toString(16)}`));
}
