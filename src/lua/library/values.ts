import { BadInput } from "../../model/codec/bad-input.js";
import * as Bson from "../../model/codec/bson-types.js";
import { isText } from "../../model/codec/bson-validator.js";
import { findElement } from "../../model/codec/bson-walker.js";
import type { ByteWriter } from "../../model/codec/byte-writer.js";
import type { Dialect } from "../../model/document.js";
import type { Inputs } from "../bridge/inputs.js";
import { LibrarySlot, Slot } from "../bridge/slots.js";
import type { TableLoader } from "../bridge/table-loader.js";
import * as Lua from "../engines/engine.js";
import {
  type Decimal,
  decimalText,
  MAX_DIGITS,
  parseDecimal,
  readDecimal128,
  writeDecimal,
} from "./decimal.js";
import { decimalOfFloat } from "./float-digits.js";
import { Misuse } from "./misuse.js";
import { TEXT_TYPES, type TextType } from "./text-types.js";

/** No name, pattern, key or number that the library reads is longer, so each call is quick. */
const MAX_TEXT_BYTES = 16 * 1024;
const LARGE_UNITS = new RegExp(`^-?[1-9]\\d{15,${2 * MAX_DIGITS}}$`);

/**
 * The library's arguments and results on the Lua stack. Indices are positive, and readers throw Misuse.
 *
 * A decimal is a table of its units and places, and a value of a TextType a table of one field. Their metatables
 * say what they are. A script can overwrite what they hold, so that is checked at every use.
 */
export class Values {
  readonly lua: Lua.Engine;
  readonly #loader: TableLoader;
  readonly #inputs: () => Inputs;
  #decimalMetatable: unknown;
  #textMetatable: unknown;

  constructor(lua: Lua.Engine, loader: TableLoader, inputs: () => Inputs) {
    this.lua = lua;
    this.#loader = loader;
    this.#inputs = inputs;
  }

  /** For the prelude, which passes the two metatables. */
  readonly adoptMetatables: Lua.HostFunction = () => {
    const lua = this.lua;
    [this.#decimalMetatable, this.#textMetatable] = [lua.identity(1), lua.identity(2)];
    lua.remember(LibrarySlot.textMetatable);
    lua.remember(LibrarySlot.decimalMetatable);
    return 0;
  };

  isAbsent(index: number): boolean {
    return this.lua.type(index) <= Lua.NIL;
  }

  isNull(index: number): boolean {
    return this.lua.type(index) === Lua.TABLE && this.#loader.kindOf(index) === Slot.nullMetatable;
  }

  wrong(index: number, what: string, expected: string): Misuse {
    return new Misuse(`${what} must be ${expected}, got ${this.#describe(index)}`);
  }

  text(index: number, what: string): string {
    if (this.lua.type(index) !== Lua.STRING) throw this.wrong(index, what, "a string");
    const { bytes, start, end } = this.lua.toBytes(index);
    if (end - start > MAX_TEXT_BYTES) throw new Misuse(`${what} is longer than ${MAX_TEXT_BYTES} bytes`);
    if (!isText(bytes, start, end)) throw new Misuse(`${what} is not UTF-8`);
    return bytes.toString("utf8", start, end);
  }

  /** A float counts if it is whole, since fengari has no other way to hold a time. */
  integer(index: number, what: string): number {
    const value = this.lua.type(index) === Lua.NUMBER ? this.lua.toNumber(index) : NaN;
    if (!Number.isSafeInteger(value)) throw this.wrong(index, what, "a whole number");
    return value;
  }

  pushInteger(value: number): number {
    if (this.lua.integerBits === 32 && value !== (value | 0)) this.lua.pushFloat(value);
    else this.lua.pushInteger(value);
    return 1;
  }

  pushText(text: string): number {
    Lua.pushText(this.lua, text);
    return 1;
  }

  pushBoolean(value: boolean): number {
    this.lua.pushBoolean(value);
    return 1;
  }

  decimal(index: number, what: string): Decimal {
    const lua = this.lua;
    const type = lua.type(index);
    if (type === Lua.STRING) return parseDecimal(this.text(index, what));
    if (type === Lua.NUMBER) {
      if (!lua.isInteger(index))
        return decimalOfFloat(lua.toNumber(index), this.#loader.digits, this.#inputs);
      const units = lua.toInteger(index);
      return { units: typeof units === "bigint" ? String(units) : units, places: 0 };
    }
    const decimal = type === Lua.TABLE ? this.decimalIn(index) : undefined;
    if (decimal === undefined) throw this.wrong(index, what, "a decimal, a number or the text of one");
    return decimal;
  }

  /** The decimal that a table is: made by the library, stored, or in Extended JSON shape. */
  decimalIn(table: number): Decimal | undefined {
    if (this.lua.metatableOf(table) === this.#decimalMetatable) return this.#madeDecimal(table);
    const origin = this.#loader.originIfAny(table);
    const stored = origin?.typed;
    if (stored?.type === Bson.DECIMAL128 && !origin?.isIndexed)
      return readDecimal128(stored.bytes, stored.start);
    const text = this.#field(table, "$numberDecimal");
    return text === undefined ? undefined : parseDecimal(text);
  }

  pushDecimal({ units, places }: Decimal): number {
    const lua = this.lua;
    lua.pushTable(2, 0);
    if (typeof units === "number") lua.pushFloat(units);
    else Lua.pushText(lua, units);
    lua.rawSetItem(-2, 1);
    lua.pushFloat(places);
    lua.rawSetItem(-2, 2);
    lua.recall(LibrarySlot.decimalMetatable);
    lua.setMetatable(-2);
    return 1;
  }

  /** The canonical text of a table that is of this type: made by the library, stored, or in Extended JSON shape. */
  textIn(table: number, type: TextType): string | undefined {
    const origin = this.#loader.originIfAny(table);
    const text = origin?.typed && !origin.isIndexed ? undefined : this.#field(table, type.field);
    return text === undefined ? origin?.typed && type.read(origin.typed) : type.canonical(text);
  }

  /** The same for whichever type it is of. */
  typedTextIn(table: number): { type: TextType; text: string } | undefined {
    for (const type of TEXT_TYPES) {
      const text = this.textIn(table, type);
      if (text !== undefined) return { type, text };
    }
    return undefined;
  }

  pushTyped({ field }: TextType, text: string): number {
    const lua = this.lua;
    lua.pushTable(0, 1);
    Lua.pushText(lua, field);
    Lua.pushText(lua, text);
    lua.rawSet(-3);
    lua.recall(LibrarySlot.textMetatable);
    lua.setMetatable(-2);
    return 1;
  }

  /** What `print` shows and `..` joins. It is undefined for a function, and for a table that is only a table. */
  spelling(index: number): string | undefined {
    const lua = this.lua;
    const type = lua.type(index);
    if (type === Lua.STRING || type === Lua.NUMBER) return Lua.toText(lua, index, MAX_TEXT_BYTES);
    if (type === Lua.BOOLEAN) return String(lua.toBoolean(index));
    if (type !== Lua.TABLE) return type === Lua.NIL ? "nil" : undefined;
    if (this.isNull(index)) return "null";
    const decimal = this.decimalIn(index);
    return decimal === undefined ? this.typedTextIn(index)?.text : decimalText(decimal);
  }

  /** Writes a table that the library made, and returns its type. Undefined for any other. Throws BadInput. */
  write(table: number, out: ByteWriter, dialect: Dialect): number | undefined {
    const metatable = this.lua.metatableOf(table);
    try {
      if (metatable === this.#decimalMetatable) return writeDecimal(out, this.#madeDecimal(table), dialect);
      if (metatable !== this.#textMetatable) return undefined;
      const value = this.typedTextIn(table);
      if (value === undefined) throw overwritten();
      if (dialect === "bson") return value.type.write(out, value.text);
      out.string(value.text);
      return Bson.STRING;
    } catch (error) {
      throw error instanceof Misuse ? new BadInput(`cannot be stored: ${error.message}`) : error;
    }
  }

  #madeDecimal(table: number): Decimal {
    const lua = this.lua;
    const type = lua.rawGetItem(table, 1);
    const units = type === Lua.STRING ? Lua.toText(lua, -1, MAX_TEXT_BYTES) : lua.toNumber(-1);
    const places = lua.rawGetItem(table, 2) === Lua.NUMBER ? lua.toNumber(-1) : NaN;
    lua.setTop(-3);
    const hasUnits =
      typeof units === "string"
        ? LARGE_UNITS.test(units)
        : type === Lua.NUMBER && Number.isSafeInteger(units);
    if (!hasUnits || !Number.isInteger(places) || places < 0 || places > MAX_DIGITS) throw overwritten();
    return { units, places };
  }

  /** A field that holds a string, whether or not Lua has fetched it yet. */
  #field(table: number, name: string): string | undefined {
    const lua = this.lua;
    Lua.pushText(lua, name);
    lua.rawGet(table);
    const type = lua.type(-1);
    const text = type === Lua.STRING ? this.text(lua.top(), name) : undefined;
    lua.setTop(-2);
    const origin = type === Lua.NIL ? this.#loader.originIfAny(table) : undefined;
    if (origin === undefined || origin.whole || (origin.typed && !origin.isIndexed)) return text;
    const element = findElement(origin.bytes, name, origin.start);
    return element?.type === Bson.STRING ? element.string().slice(0, MAX_TEXT_BYTES) : undefined;
  }

  #describe(index: number): string {
    const lua = this.lua;
    const type = lua.type(index);
    if (type <= Lua.NIL) return "nil";
    if (type === Lua.NUMBER) return String(lua.toNumber(index));
    if (type === Lua.BOOLEAN) return String(lua.toBoolean(index));
    if (type !== Lua.TABLE) return type === Lua.STRING ? "a string" : "a function";
    if (this.isNull(index)) return "null";
    if (lua.metatableOf(index) === this.#decimalMetatable) return "a decimal";
    const stored = this.#loader.originIfAny(index)?.typed;
    if (stored !== undefined) return `a BSON ${Bson.typeName(stored.type) ?? "value"}`;
    return this.typedTextIn(index)?.type.name ?? "a table";
  }
}

function overwritten(): Misuse {
  return new Misuse("the script has overwritten the inside of a value that the library made");
}
