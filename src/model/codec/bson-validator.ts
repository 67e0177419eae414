import { isUtf8 } from "node:buffer";
import { BadInput, DEPTH_CEILING, tooDeep } from "./bad-input.js";
import * as Bson from "./bson-types.js";
import { int32At, terminatorAt, valueEnd } from "./bson-walker.js";
import type { Dialect } from "../document.js";
import type { Failure } from "../failure.js";
import { FieldNames } from "./field-names.js";
import { reused } from "./reused.js";

const JSON_TYPES = new Set([
  Bson.DOUBLE,
  Bson.STRING,
  Bson.OBJECT,
  Bson.ARRAY,
  Bson.BOOLEAN,
  Bson.NULL,
  Bson.INT32,
  Bson.INT64,
]);

const names = reused(new FieldNames());

/** Why bytes from outside are not exactly one document of the dialect. Only what passes may be walked. */
export function validateBson(bytes: Buffer, dialect: Dialect, maxDepth = DEPTH_CEILING): Failure | undefined {
  try {
    new Validation(bytes, dialect, Math.min(maxDepth, DEPTH_CEILING)).members(0, bytes.length, true, 1);
    return undefined;
  } catch (error) {
    names.reset();
    return BadInput.failure(error);
  }
}

class Validation {
  constructor(
    readonly bytes: Buffer,
    readonly dialect: Dialect,
    readonly maxDepth: number,
  ) {}

  members(start: number, end: number, named: boolean, depth: number): void {
    const bytes = this.bytes;
    if (depth > this.maxDepth) throw tooDeep(this.maxDepth);
    if (end - start < 5 || int32At(bytes, start) !== end - start || bytes[end - 1] !== 0) {
      throw malformed("its length is not the one that it states");
    }
    names.open();
    for (let at = start + 4, index = 0; at < end - 1; index++) {
      const type = bytes[at] ?? 0;
      const nameStart = at + 1;
      const nameEnd = terminatorAt(bytes, nameStart);
      if (!isText(bytes, nameStart, nameEnd)) throw new BadInput("has a field name that is not UTF-8");
      try {
        if (Bson.typeName(type) === undefined) throw malformed(`${type} is no type`);
        at = valueEnd(bytes, type, nameEnd + 1);
        if (at <= nameEnd || at >= end) throw malformed("it runs past the end of what holds it");
        if (named && !names.add(bytes, nameStart, nameEnd)) throw new BadInput("occurs twice");
        if (!named && !spells(bytes, nameStart, nameEnd, index))
          throw malformed(`the index should be ${index}`);
        this.#value(type, nameEnd + 1, at, depth + 1);
      } catch (error) {
        throw BadInput.within(error, bytes.toString("utf8", nameStart, nameEnd));
      }
    }
    names.close();
  }

  #value(type: number, start: number, end: number, depth: number): void {
    const bytes = this.bytes;
    if (this.dialect === "json") this.#checkJsonHas(type, start);
    switch (type) {
      case Bson.STRING:
      case Bson.CODE:
      case Bson.SYMBOL:
        return this.#string(start, end);
      case Bson.OBJECT:
      case Bson.ARRAY:
        return this.members(start, end, type === Bson.OBJECT, depth);
      case Bson.BOOLEAN:
        if ((bytes[start] ?? 0) > 1) throw malformed("a boolean is 0 or 1");
        return;
      case Bson.BINARY: {
        const old = bytes[start + 4] === Bson.OLD_BINARY_SUBTYPE;
        const size = end - start - (old ? 9 : 5);
        if (size < 0 || (old && int32At(bytes, start + 5) !== size))
          throw malformed("a binary has a wrong length");
        return;
      }
      case Bson.REGEX:
        return this.#text(start, end);
      case Bson.DB_POINTER:
        return this.#string(start, end - 12);
      case Bson.CODE_WITH_SCOPE: {
        const scopeStart = valueEnd(bytes, Bson.STRING, start + 4);
        if (scopeStart > end) throw malformed("code runs past its end");
        this.#string(start + 4, scopeStart);
        return this.members(scopeStart, end, true, depth);
      }
    }
  }

  #checkJsonHas(type: number, start: number): void {
    const lacking =
      type === Bson.DOUBLE ? !Number.isFinite(this.bytes.readDoubleLE(start)) : !JSON_TYPES.has(type);
    if (!lacking) return;
    const what = type === Bson.DOUBLE ? "NaN or an infinity" : `a BSON ${Bson.typeName(type) ?? ""}`;
    throw new BadInput(`is ${what}, which a Store of plain JSON cannot hold; send a string or a number`);
  }

  #string(start: number, end: number): void {
    if (end - start < 5 || this.bytes[end - 1] !== 0) throw malformed("a string has a wrong length");
    this.#text(start + 4, end - 1);
  }

  #text(start: number, end: number): void {
    if (!isText(this.bytes, start, end)) throw new BadInput("holds text that is not UTF-8");
  }
}

export function isText(bytes: Buffer, start: number, end: number): boolean {
  let at = start;
  if (end - start < 128) while (at < end && (bytes[at] ?? 0) < 0x80) at++;
  return at === end || isUtf8(bytes.subarray(at, end));
}

function spells(bytes: Buffer, start: number, end: number, index: number): boolean {
  const digits = String(index);
  for (let at = 0; at < digits.length; at++) if (bytes[start + at] !== digits.charCodeAt(at)) return false;
  return end - start === digits.length;
}

function malformed(reason: string): BadInput {
  return new BadInput(`is not valid BSON: ${reason}`);
}
