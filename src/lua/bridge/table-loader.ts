import * as Bson from "../../model/codec/bson-types.js";
import { int32At, int64At, stringAt } from "../../model/codec/bson-walker.js";
import { JSON_NUMBER } from "../../model/document.js";
import { type Engine, type HostFunction, NIL, NUMBER, pushText, STRING } from "../engines/engine.js";
import { datetimeText } from "./datetime-text.js";
import { LOADED, Origin, UNTOUCHED } from "./origin.js";
import { cameIn, Slot } from "./slots.js";
import { shapeOf } from "./typed-values.js";

/** After this many lookups, and a quarter of its fields, a table is cheaper loaded whole. */
const LAZY_TOUCHES = 6;
/** A document this small is cheaper loaded at once than through one lookup. */
const EAGER_BYTES = 48;
const FEW_ORIGINS = 8;

/** The digits of a JSON number that Lua holds as a float. No `text` when two numbers share the float. */
interface Digits {
  readonly value: number;
  readonly text: string | undefined;
}

/**
 * Gives documents to Lua. A table starts empty, and its metamethods fetch each field from the BSON on first use, so
 * that a Merge costs what it touches, not what the document holds.
 */
export class TableLoader {
  /** The datetimes that this execution has read, by their text. */
  readonly datetimes = new Map<string, number>();
  readonly digits = new Map<number, Digits>();
  /** The identities of the prelude's metatables, by slot. */
  readonly metatables: unknown[] = [undefined];
  /** The identities of `sluice.DELETE` and `sluice.KEEP`. */
  readonly signals: { delete?: unknown; keep?: unknown } = {};
  readonly #lua: Engine;
  #origins: Origin[] = [];
  #byIdentity: Map<unknown, Origin> | undefined;

  constructor(lua: Engine) {
    this.#lua = lua;
  }

  /** The metamethods of a table that is not whole yet. */
  readonly hostFunctions: Record<string, HostFunction> = {
    index: () => {
      const lua = this.#lua;
      const origin = this.originOf(1);
      const element = this.#elementAtKey(origin);
      if (++origin.touches > LAZY_TOUCHES + origin.states.length / 4) {
        this.#loadWhole(origin, 1);
        lua.rawGet(1);
        return 1;
      }
      if (element < 0 || origin.states[element] !== UNTOUCHED) return 0;
      this.#pushElement(origin, element);
      lua.pushCopy(2);
      lua.pushCopy(3);
      lua.rawSet(1);
      origin.states[element] = LOADED;
      return 1;
    },
    newindex: () => {
      const origin = this.originOf(1);
      const element = this.#elementAtKey(origin);
      this.#lua.rawSet(1);
      if (element >= 0) origin.states[element] = LOADED;
      return 0;
    },
    len: () => {
      this.#lua.pushInteger(this.lengthOf(this.originOf(1), 1));
      return 1;
    },
    unfold: () => {
      this.#loadWhole(this.originOf(1), 1);
      return 0;
    },
  };

  /** Forgets the last execution, but for the tables that the next goes on with. */
  clear(kept: Origin[] = []): void {
    this.#origins = kept;
    this.#byIdentity = undefined;
    if (this.datetimes.size > 0) this.datetimes.clear();
    if (this.digits.size > 0) this.digits.clear();
  }

  /** The document starts at 0, and may be followed by anything. */
  pushDocument(bytes: Buffer): Origin {
    if (int32At(bytes, 0) > EAGER_BYTES) return this.#pushLazy(bytes, 0, false, 1, Slot.lazyObject);
    const lua = this.#lua;
    lua.pushTable(0, 1);
    const origin = this.#register(new Origin(bytes, 0, false, 1, lua.identity(-1)));
    this.#loadWhole(origin, lua.top());
    return origin;
  }

  /** The slot of a table's metatable: 0 when it has none, -1 when it is a library's. */
  kindOf(table: number): number {
    return this.metatables.indexOf(this.#lua.metatableOf(table));
  }

  originIfAny(table: number): Origin | undefined {
    return cameIn(this.kindOf(table)) ? this.originOf(table) : undefined;
  }

  /** For a table whose metatable says that it came in. The latest counts: an address is reused once collected. */
  originOf(table: number): Origin {
    const identity = this.#lua.identity(table);
    let origin = this.#byIdentity?.get(identity);
    for (let index = this.#origins.length - 1; origin === undefined && index >= 0; index--) {
      if (this.#origins[index]?.identity === identity) origin = this.#origins[index];
    }
    if (origin === undefined) throw new Error("A Lua table outlived its execution");
    return origin;
  }

  /** What `#` gives. An array that is only appended to stays unloaded. */
  lengthOf(origin: Origin, table: number): number {
    if (origin.whole || !origin.isArray) return this.#lua.rawLength(table);
    const count = origin.index();
    let length = origin.length;
    while (length > count && !this.#holds(table, length)) length--;
    while (this.#holds(table, length + 1)) length++;
    if (length === count && origin.states[count - 1] === LOADED && !this.#holds(table, count)) {
      this.#loadWhole(origin, table);
      return this.#lua.rawLength(table);
    }
    return (origin.length = length);
  }

  #holds(table: number, position: number): boolean {
    const type = this.#lua.rawGetItem(table, position);
    this.#lua.setTop(-2);
    return type !== NIL;
  }

  /** The element that a metamethod's key names, or -1. */
  #elementAtKey(origin: Origin): number {
    const lua = this.#lua;
    const count = this.#open(origin);
    if (!origin.isArray) return lua.type(2) === STRING ? origin.find(lua.toBytes(2)) : -1;
    const position = lua.type(2) === NUMBER ? lua.toNumber(2) : 0;
    return Number.isInteger(position) && position >= 1 && position <= count ? position - 1 : -1;
  }

  #open(origin: Origin): number {
    if (origin.typed !== undefined && !origin.isIndexed) {
      origin.bytes = shapeOf(origin.typed);
      origin.start = 0;
    }
    return origin.index();
  }

  #loadWhole(origin: Origin, table: number): void {
    const lua = this.#lua;
    const count = this.#open(origin);
    const { states } = origin;
    if (origin.isArray) {
      for (let element = 0; element < count; element++) {
        if (states[element] !== UNTOUCHED) continue;
        this.#pushElement(origin, element);
        lua.rawSetItem(table, element + 1);
      }
    } else {
      // Someone else's document can have a name twice. The first counts, and the second must undo no write.
      const partlyLoaded = states.includes(LOADED);
      for (let element = count - 1; element >= 0; element--) {
        if (states[element] !== UNTOUCHED || (partlyLoaded && origin.repeatsLoadedName(element))) continue;
        this.#pushName(origin, element);
        this.#pushElement(origin, element);
        lua.rawSet(table);
      }
    }
    origin.whole = true;
    lua.recall(origin.isArray ? Slot.wholeArray : Slot.wholeObject);
    lua.setMetatable(table);
  }

  #pushName(origin: Origin, element: number): void {
    const { bytes } = origin;
    const start = origin.startOf(element) + 1;
    let end = start;
    while (bytes[end] !== 0 && bytes[end] !== 0xc0) end++;
    if (bytes[end] === 0) return this.#lua.pushBytes(bytes, start, end);
    const name = Buffer.from(origin.nameOf(element), "latin1");
    this.#lua.pushBytes(name, 0, name.length);
  }

  #pushElement(origin: Origin, element: number): void {
    const lua = this.#lua;
    const { bytes } = origin;
    const type = origin.typeOf(element);
    const at = origin.valueStartOf(element);
    switch (type) {
      case Bson.INT32:
        return lua.pushInteger(int32At(bytes, at));
      case Bson.STRING:
        return lua.pushBytes(bytes, at + 4, at + 3 + int32At(bytes, at));
      case Bson.INT64:
        return lua.pushInteger(int64At(bytes, at));
      case Bson.DOUBLE:
        return lua.pushFloat(bytes.readDoubleLE(at));
      case Bson.BOOLEAN:
        return lua.pushBoolean(bytes[at] !== 0);
      case Bson.NULL:
        return lua.recall(Slot.null);
      case Bson.OBJECT:
        return void this.#pushLazy(bytes, at, false, origin.depth + 1, Slot.lazyObject);
      case Bson.ARRAY:
        return void this.#pushLazy(bytes, at, true, origin.depth + 1, Slot.lazyArray);
      case JSON_NUMBER:
        return this.#pushDigits(stringAt(bytes, at));
      case Bson.DATETIME: {
        const ms = int64At(bytes, at);
        const text = datetimeText(ms);
        if (text === undefined) break;
        this.datetimes.set(text, Number(ms));
        return pushText(lua, text);
      }
    }
    this.#pushLazy(bytes, at, false, origin.depth + 1, Slot.lazyObject).typed = { type, bytes, start: at };
  }

  #pushDigits(text: string): void {
    const value = Number(text);
    const known = this.digits.get(value);
    this.digits.set(value, { value, text: known === undefined || known.text === text ? text : undefined });
    this.#lua.pushFloat(value);
  }

  #pushLazy(bytes: Buffer, start: number, isArray: boolean, depth: number, metatable: number): Origin {
    const lua = this.#lua;
    lua.pushTable(0, depth === 1 ? 1 : 0);
    lua.recall(metatable);
    lua.setMetatable(-2);
    return this.#register(new Origin(bytes, start, isArray, depth, lua.identity(-1)));
  }

  #register(origin: Origin): Origin {
    if (this.#origins.length < FEW_ORIGINS && this.#byIdentity === undefined) this.#origins.push(origin);
    else (this.#byIdentity ??= new Map()).set(origin.identity, origin);
    return origin;
  }
}
