import { isUtf8 } from "node:buffer";
import { BadInput, DEPTH_CEILING, tooBig, tooDeep } from "./bad-input.js";
import { ARRAY, BOOLEAN, NULL, OBJECT, STRING } from "./bson-types.js";
import { nameAt, terminatorAt } from "./bson-walker.js";
import { ByteWriter } from "./byte-writer.js";
import { reused } from "./reused.js";
import type { Dialect, Document, DocumentRules } from "../document.js";
import { unwrap, wrapperAt } from "./extended-json-reader.js";
import { Failure, invalid } from "../failure.js";
import { FieldNames } from "./field-names.js";
import { writeNumber } from "./json-number.js";
import * as Json from "./json-scanner.js";
import type { Steps } from "./steps.js";

/** The most braces that one Extended JSON value opens: a `$dbPointer`'s. */
const WRAPPER_NESTING = 3;
const VALUES_PER_STEP = 1000;
/** Less text than this is one step. */
const STEPPED_BYTES = 64 * 1024;

/** An object or array that is open. Each is kept for the next one at its level. */
class Level {
  closer = Json.CLOSE_BRACE;
  /** Where its BSON starts. */
  start = 0;
  depth = 0;
  /** Its keyword, if it is an Extended JSON wrapper. */
  wrapper: string | undefined = undefined;
  members = 0;
  /** Where its latest member starts. */
  typeAt = 0;
  /** That member's name has been read, and its value not yet. */
  isInValue = false;
  inner: Level | undefined = undefined;

  constructor(
    readonly outer: Level | undefined,
    readonly nesting: number,
  ) {}
}

/**
 * Transcodes JSON text straight to BSON bytes, so that no value passes through a JavaScript type. It keeps its own stack,
 * and so can stop after any value.
 */
class JsonTranscoder {
  readonly #out = new ByteWriter(16 * 1024);
  readonly #names = new FieldNames();
  readonly #root = new Level(undefined, 1);
  /** The innermost. */
  #level: Level | undefined;
  #dialect: Dialect = "json";
  #extended = false;
  #maxDepth = 0;
  #maxBytes = 0;
  /** Open Extended JSON wrappers, whose text may be longer than the value that it stands for. */
  #wrappers = 0;

  /** For the next document. */
  expect(dialect: Dialect, maxDepth: number, maxBytes: number, extended = dialect === "bson"): this {
    this.#dialect = dialect;
    this.#extended = extended;
    this.#maxDepth = Math.min(maxDepth, DEPTH_CEILING);
    this.#maxBytes = maxBytes;
    return this;
  }

  read(json: Json.JsonScanner, borrowed: boolean): Document | Failure;
  /** Undefined when the document has more values than that. Call it again to go on. */
  read(json: Json.JsonScanner, borrowed: boolean, values: number): Document | Failure | undefined;
  read(json: Json.JsonScanner, borrowed: boolean, values = 2 ** 30): Document | Failure | undefined {
    try {
      if (!this.#level) {
        if (json.peek() !== Json.OPEN_BRACE) return invalid("A document must be a JSON object");
        json.sawNonAscii = false;
        this.#open(json, Json.CLOSE_BRACE, 1, undefined);
      }
      for (let level = this.#level; level; level = this.#level) {
        if (values-- === 0) return undefined;
        level.isInValue = false;
        if (json.more(level.closer, level.members === 0)) this.#member(json, level);
        else this.#close(level);
      }
      if (this.#out.length > this.#maxBytes) throw tooBig(this.#maxBytes);
      return borrowed ? this.#out.lend() : this.#out.take();
    } catch (error) {
      const { bytes } = this.#out;
      for (let level = this.#level; level; level = level.outer) {
        const nameStart = level.typeAt + 1;
        if (level.isInValue && level.wrapper === undefined)
          BadInput.within(error, nameAt(bytes, nameStart, terminatorAt(bytes, nameStart)));
      }
      this.reset();
      return BadInput.failure(error);
    }
  }

  reset(): void {
    this.#out.reset();
    this.#names.reset();
    this.#level = undefined;
    this.#wrappers = 0;
  }

  #member(json: Json.JsonScanner, level: Level): void {
    const out = this.#out;
    const typeAt = (level.typeAt = out.length);
    if (level.closer === Json.CLOSE_BRACE) this.#name(json, level);
    else out.item(0, level.members);
    level.members++;
    level.isInValue = true;
    const type = this.#value(json, level.depth + 1);
    out.bytes[typeAt] = type;
  }

  #name(json: Json.JsonScanner, level: Level): void {
    const out = this.#out;
    json.expectName();
    out.byte(0);
    const start = out.length;
    const escaped = this.#text(json, true);
    const end = out.length;
    out.byte(0);
    json.colon();
    level.isInValue = true;
    if (escaped && this.#dialect === "bson" && out.bytes.subarray(start, end).includes(0xc0))
      throw new BadInput("has U+0000 in its name, which BSON cannot hold");
    if (!this.#names.add(out.bytes, start, end)) throw new BadInput("occurs twice");
  }

  /** Writes a scalar, or opens an object or array at that depth. Returns its type. */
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
        this.#openObject(json, depth);
        return OBJECT;
      case Json.OPEN_BRACKET:
        this.#open(json, Json.CLOSE_BRACKET, depth, undefined);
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

  #openObject(json: Json.JsonScanner, depth: number): void {
    const wrapper = this.#extended ? wrapperAt(json) : undefined;
    if (wrapper === undefined) return this.#open(json, Json.CLOSE_BRACE, depth, undefined);
    this.#wrappers++;
    // A wrapper is a value, not a level; nor is the object inside it, unless that is the scope of some code.
    const outerDepth = (wrapper === "$code" ? depth : Math.min(depth, this.#maxDepth)) - 1;
    this.#open(json, Json.CLOSE_BRACE, outerDepth, wrapper);
  }

  #open(json: Json.JsonScanner, closer: number, depth: number, wrapper: string | undefined): void {
    const outer = this.#level;
    const level = outer ? (outer.inner ??= new Level(outer, outer.nesting + 1)) : this.#root;
    if (depth > this.#maxDepth || level.nesting > DEPTH_CEILING + WRAPPER_NESTING)
      throw tooDeep(this.#maxDepth);
    level.closer = closer;
    level.start = this.#out.open();
    level.depth = depth;
    level.wrapper = wrapper;
    level.members = 0;
    if (closer === Json.CLOSE_BRACE) this.#names.open();
    json.at++;
    this.#level = level;
  }

  #close({ closer, start, wrapper, outer }: Level): void {
    const out = this.#out;
    if (closer === Json.CLOSE_BRACE) this.#names.close();
    out.close(start);
    this.#level = outer;
    if (wrapper === undefined || !outer) return;
    this.#wrappers--;
    const type = unwrap(wrapper, out, start);
    out.bytes[outer.typeAt] = type;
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
  return transcoder.expect(dialect, maxDepth, maxBytes).read(json, borrowed);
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

export function* documentFromJsonInSteps(
  text: Buffer,
  { dialect, maxDepth, maxBytes }: DocumentRules,
): Steps<Document | Failure> {
  if (text.length < STEPPED_BYTES) return documentFromJson(text, dialect, maxDepth, maxBytes);
  const json = new Json.JsonScanner(text);
  const own = new JsonTranscoder().expect(dialect, maxDepth, maxBytes);
  for (; ; yield) {
    const document = own.read(json, false, VALUES_PER_STEP);
    if (document) return whole(json, document);
  }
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
  return whole(json, transcoder.expect(dialect, maxDepth, maxBytes, false).read(json, borrowed));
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
