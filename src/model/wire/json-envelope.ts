import { isUtf8 } from "node:buffer";
import { BadInput } from "../codec/bad-input.js";
import { ByteWriter } from "../codec/byte-writer.js";
import { reused } from "../codec/reused.js";
import type { Document, DocumentRules } from "../document.js";
import { type EnvelopeReader, narrowed, type Piece, type ValueKind } from "./envelope-reader.js";
import { Failure } from "../failure.js";
import { readJsonDocument } from "../codec/json-reader.js";
import * as Json from "../codec/json-scanner.js";
import { cachedWord } from "./word-cache.js";

const scratch = reused(new ByteWriter());

export class JsonEnvelope implements EnvelopeReader {
  readonly #json: Json.JsonScanner;
  #first = false;

  constructor(bytes: Buffer) {
    this.#json = new Json.JsonScanner(bytes);
  }

  get at(): number {
    return this.#json.at;
  }

  kind(): ValueKind {
    switch (this.#json.peek()) {
      case Json.OPEN_BRACE:
        return "object";
      case Json.OPEN_BRACKET:
        return "array";
      case Json.QUOTE:
        return "string";
      case Json.LETTER_N:
        return "null";
      default:
        return "other";
    }
  }

  enter(): void {
    this.#json.peek();
    this.#json.at++;
    this.#first = true;
  }

  field(): string | undefined {
    if (!this.#more(Json.CLOSE_BRACE)) return undefined;
    this.#json.expectName();
    const name = this.#string(true) ?? "\ufffd";
    this.#json.colon();
    return name;
  }

  item(): boolean {
    return this.#more(Json.CLOSE_BRACKET);
  }

  text(): string | undefined {
    return this.#json.peek() === Json.QUOTE ? this.#string(false) : this.#mismatch();
  }

  word(): string | undefined {
    return this.#json.peek() === Json.QUOTE ? this.#string(true) : this.#mismatch();
  }

  boolean(): boolean | undefined {
    const byte = this.#json.peek();
    this.skip();
    return byte === Json.LETTER_T || (byte === Json.LETTER_F ? false : undefined);
  }

  integer(): number | bigint | undefined {
    const json = this.#json;
    const byte = json.peek();
    if (byte !== Json.MINUS && !Json.isDigit(byte)) return this.#mismatch();
    const start = json.at;
    if (!json.number() || json.at - start > 20) return undefined;
    const digits = json.bytes.toString("latin1", start, json.at);
    return digits.length <= 15 ? Number(digits) + 0 : narrowed(BigInt(digits));
  }

  document(rules: Omit<DocumentRules, "reservedFields">, borrowed?: boolean): Document | Failure {
    const start = this.#json.at;
    const document = readJsonDocument(this.#json, rules.dialect, rules.maxDepth, rules.maxBytes, borrowed);
    if (document instanceof Failure) {
      // Only if the skip passes is it one bad document rather than broken JSON.
      this.#json.at = start;
      this.skip();
    }
    return document;
  }

  skip(): void {
    this.#json.skipValue();
  }

  finish(): void {
    this.#json.expectEnd();
  }

  pieceFrom(start: number): Piece {
    return { type: 0, bytes: this.#json.bytes.subarray(start, this.#json.at) };
  }

  #more(closer: number): boolean {
    const first = this.#first;
    this.#first = false;
    return this.#json.more(closer, first);
  }

  #mismatch(): undefined {
    this.skip();
    return undefined;
  }

  #string(cached: boolean): string | undefined {
    const json = this.#json;
    const start = json.at + 1;
    json.sawNonAscii = false;
    const end = json.plainEnd(start);
    if (json.bytes[end] !== Json.QUOTE) return this.#escapedString();
    json.at = end + 1;
    return (cached ? cachedWord(json.bytes, start, end) : undefined) ?? this.#decode(json.bytes, start, end);
  }

  #escapedString(): string | undefined {
    const start = this.#json.at;
    try {
      this.#json.string(scratch);
      return this.#decode(scratch.bytes, 0, scratch.length, "utf8");
    } catch (error) {
      if (!(error instanceof BadInput)) throw error;
      this.#json.at = start;
      return this.#mismatch();
    } finally {
      scratch.reset();
    }
  }

  #decode(
    bytes: Buffer,
    start: number,
    end: number,
    encoding: "latin1" | "utf8" = "latin1",
  ): string | undefined {
    if (!this.#json.sawNonAscii) return bytes.toString(encoding, start, end);
    return isUtf8(bytes.subarray(start, end)) ? bytes.toString("utf8", start, end) : undefined;
  }
}
