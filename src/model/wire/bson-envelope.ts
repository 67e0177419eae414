import { BadInput, tooBig } from "../codec/bad-input.js";
import * as Bson from "../codec/bson-types.js";
import { isText, validateBson } from "../codec/bson-validator.js";
import { int32At, int64At, terminatorAt, valueEnd } from "../codec/bson-walker.js";
import { copyOf } from "../codec/byte-writer.js";
import type { Document, DocumentRules } from "../document.js";
import type { EnvelopeReader, Piece, ValueKind } from "./envelope-reader.js";
import type { Failure } from "../failure.js";
import { cachedWord } from "./word-cache.js";

/** Trusts no length: each value is checked to lie within what holds it before it is read. */
export class BsonEnvelope implements EnvelopeReader {
  at = 0;
  readonly #bytes: Buffer;
  /** The end and the type of each open object or array. */
  readonly #ends: number[] = [];
  readonly #types: number[] = [];
  #type = Bson.OBJECT;
  #end: number;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
    this.#end = bytes.length;
  }

  kind(): ValueKind {
    switch (this.#type) {
      case Bson.OBJECT:
        return "object";
      case Bson.ARRAY:
        return "array";
      case Bson.STRING:
        return "string";
      case Bson.NULL:
        return "null";
      default:
        return "other";
    }
  }

  enter(): void {
    const size = this.#end - this.at;
    if (size < 5 || int32At(this.#bytes, this.at) !== size || this.#bytes[this.#end - 1] !== 0) {
      throw this.#broken("a document's length is not the one that it states");
    }
    this.#ends.push(this.#end);
    this.#types.push(this.#type);
    this.at += 4;
  }

  field(): string | undefined {
    const start = this.at + 1;
    if (!this.item()) return undefined;
    return cachedWord(this.#bytes, start, this.at - 1) ?? this.#bytes.toString("utf8", start, this.at - 1);
  }

  item(): boolean {
    const holderEnd = this.#ends.at(-1) ?? 0;
    if (this.at === holderEnd - 1) {
      this.#ends.pop();
      this.#type = this.#types.pop() ?? 0;
      this.at = holderEnd;
      return false;
    }
    this.#type = this.#bytes[this.at] ?? 0;
    if (Bson.typeName(this.#type) === undefined) throw this.#broken(`${this.#type} is no type`);
    this.at = terminatorAt(this.#bytes, this.at + 1) + 1;
    this.#end = valueEnd(this.#bytes, this.#type, this.at);
    if (this.#end < this.at || this.#end >= holderEnd)
      throw this.#broken("a value runs past the end of what holds it");
    return true;
  }

  text(): string | undefined {
    return this.#string(false);
  }

  word(): string | undefined {
    return this.#string(true);
  }

  boolean(): boolean | undefined {
    const byte = this.#bytes[this.#take()] ?? 0;
    return this.#type === Bson.BOOLEAN && byte <= 1 ? byte === 1 : undefined;
  }

  integer(): number | bigint | undefined {
    const start = this.#take();
    if (this.#type === Bson.INT32) return int32At(this.#bytes, start);
    if (this.#type === Bson.INT64) return int64At(this.#bytes, start);
    // JavaScript's BSON libraries write every number past 32 bits as a double.
    const double = this.#type === Bson.DOUBLE ? this.#bytes.readDoubleLE(start) : NaN;
    return Number.isSafeInteger(double) ? double + 0 : undefined;
  }

  document(rules: Omit<DocumentRules, "reservedFields">): Document | Failure {
    const start = this.#take();
    if (this.at - start > rules.maxBytes) return BadInput.failure(tooBig(rules.maxBytes));
    const document = copyOf(this.#bytes, start, this.at);
    return validateBson(document, rules.dialect, rules.maxDepth) ?? document;
  }

  skip(): void {
    this.#take();
  }

  finish(): void {
    // The outermost length has been checked against the input's.
  }

  pieceFrom(start: number): Piece {
    return { type: this.#type, bytes: this.#bytes.subarray(start, this.at) };
  }

  /** Moves past the value, and returns where it started. */
  #take(): number {
    const start = this.at;
    this.at = this.#end;
    return start;
  }

  #string(cached: boolean): string | undefined {
    const bytes = this.#bytes;
    const start = this.#take() + 4;
    const end = this.at - 1;
    if (this.#type !== Bson.STRING) return undefined;
    if (end < start || bytes[end] !== 0) throw this.#broken("a string has a wrong length");
    const word = cached ? cachedWord(bytes, start, end) : undefined;
    return word ?? (isText(bytes, start, end) ? bytes.toString("utf8", start, end) : undefined);
  }

  #broken(reason: string): BadInput {
    return new BadInput(`Broken BSON at byte ${this.at}: ${reason}`, "syntax");
  }
}
