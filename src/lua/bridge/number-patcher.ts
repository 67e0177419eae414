import * as Bson from "../../model/codec/bson-types.js";
import { int32At } from "../../model/codec/bson-walker.js";
import { type Dialect, JSON_NUMBER } from "../../model/document.js";
import { BOOLEAN, type ByteRange, type Engine, NUMBER, STRING, TABLE } from "../engines/engine.js";
import { type Origin, UNTOUCHED } from "./origin.js";
import type { TableLoader } from "./table-loader.js";

const MAX_DEPTH = 4;
/** Below this a loop beats the call into native code. */
const SHORT_BYTES = 48;

/**
 * The short way for counters. When a script has changed nothing in `current` but numbers, and each keeps its type,
 * they are overwritten where they lie. The Lua tables then equal what loading those bytes would give, so the next
 * step can go on with them. Anything else is left to the ResultWriter, which gives the same bytes.
 */
export class NumberPatcher {
  readonly #lua: Engine;
  readonly #loader: TableLoader;
  /** Triples of a type, where its value lies, and the new value. Nothing is written until every field has passed. */
  readonly #patches: number[] = [];
  #patchCount = 0;
  #dialect: Dialect = "bson";

  constructor(lua: Engine, loader: TableLoader) {
    this.#lua = lua;
    this.#loader = loader;
  }

  /** Returns the origins of the tables that are still in use, or undefined with nothing changed. */
  patch(table: number, current: Origin, dialect: Dialect): Origin[] | undefined {
    const lua = this.#lua;
    if (this.#loader.originIfAny(table) !== current || this.#loader.digits.size > 0) return undefined;
    const origins = [current];
    this.#patchCount = 0;
    this.#dialect = dialect;
    if (!this.#fields(table, current, origins)) {
      lua.setTop(table);
      return undefined;
    }
    const patches = this.#patches;
    for (let index = 0; index < this.#patchCount; index += 3) {
      write(current.bytes, patches[index] ?? 0, patches[index + 1] ?? 0, patches[index + 2] ?? 0);
    }
    return origins;
  }

  #fields(table: number, origin: Origin, origins: Origin[]): boolean {
    const lua = this.#lua;
    const key = table + 1;
    // A kept table is loaded whole at another moment than a new one, and digits that were loaded can spell a result.
    if (this.#dialect === "json" && holdsDigits(origin)) return false;
    let missing = 0;
    for (const state of origin.states) if (origin.whole || state !== UNTOUCHED) missing++;
    for (lua.pushNil(); lua.next(table); lua.setTop(key)) {
      const element = !origin.isArray && lua.type(key) === STRING ? origin.find(lua.toBytes(key)) : -1;
      if (element < 0 || !this.#value(key + 1, origin, element, origins)) return false;
      missing--;
    }
    return missing === 0;
  }

  #value(index: number, origin: Origin, element: number, origins: Origin[]): boolean {
    const lua = this.#lua;
    const { bytes } = origin;
    const type = origin.typeOf(element);
    const at = origin.valueStartOf(element);
    switch (lua.type(index)) {
      case NUMBER: {
        const value = lua.toNumber(index);
        // A changed `_id` must reach the check against the key.
        const isId = element === 0 && origin.depth === 1 && this.#dialect === "bson";
        if (isId || !this.#fits(type, value, lua.isInteger(index))) return false;
        this.#patches[this.#patchCount++] = type;
        this.#patches[this.#patchCount++] = at;
        this.#patches[this.#patchCount++] = value;
        return true;
      }
      case STRING: {
        if (type !== Bson.STRING) return false;
        return holdsText(bytes, at, lua.toBytes(index));
      }
      case BOOLEAN:
        return type === Bson.BOOLEAN && bytes[at] === (lua.toBoolean(index) ? 1 : 0);
      case TABLE: {
        const nested = this.#loader.originIfAny(index);
        if (nested?.bytes !== bytes || nested.start !== at || nested.typed !== undefined) return false;
        origins.push(nested);
        return nested.depth <= MAX_DEPTH && lua.reserve(4) && this.#fields(index, nested, origins);
      }
      default:
        return false;
    }
  }

  #fits(type: number, value: number, isInteger: boolean): boolean {
    if (!isInteger) return type === Bson.DOUBLE && Number.isFinite(value);
    if (value !== (value | 0)) return type === Bson.INT64 && Number.isSafeInteger(value);
    return type === Bson.INT32 || (type === Bson.INT64 && this.#dialect === "bson");
  }
}

/** Whether the BSON string at `at` is that text. */
function holdsText(bytes: Buffer, at: number, { bytes: text, start, end }: ByteRange): boolean {
  const count = end - start;
  if (count !== int32At(bytes, at) - 1) return false;
  if (count >= SHORT_BYTES) return bytes.compare(text, start, end, at + 4, at + 4 + count) === 0;
  for (let index = 0; index < count; index++) if (bytes[at + 4 + index] !== text[start + index]) return false;
  return true;
}

function holdsDigits(origin: Origin): boolean {
  for (let element = 0; element < origin.states.length; element++) {
    if (origin.typeOf(element) === JSON_NUMBER) return true;
  }
  return false;
}

function write(bytes: Buffer, type: number, at: number, value: number): void {
  if (type === Bson.DOUBLE) return void bytes.writeDoubleLE(value, at);
  bytes.writeInt32LE(value | 0, at);
  if (type === Bson.INT64) bytes.writeInt32LE(Math.floor(value / 2 ** 32), at + 4);
}
