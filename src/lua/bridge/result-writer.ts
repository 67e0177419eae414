import { BadInput, tooBig, tooDeep } from "../../model/codec/bad-input.js";
import * as Bson from "../../model/codec/bson-types.js";
import { isText } from "../../model/codec/bson-validator.js";
import { nameAt, terminatorAt, valueEnd } from "../../model/codec/bson-walker.js";
import type { ByteWriter } from "../../model/codec/byte-writer.js";
import { quote } from "../../model/quote.js";
import { BOOLEAN, type Engine, NIL, NUMBER, STRING, TABLE } from "../engines/engine.js";
import type { Values } from "../library/values.js";
import type { LuaValues } from "../limits.js";
import { mayBeDatetime } from "./datetime-text.js";
import { levelsOf } from "./document-scan.js";
import type { Inputs } from "./inputs.js";
import { LOADED, Origin, type TypedValue, UNTOUCHED } from "./origin.js";
import { formerType, isUnchanged, writeFloat, writeInteger, writeString } from "./scalar-writer.js";
import { cameIn, Slot } from "./slots.js";
import { strayKey } from "./stray-key.js";
import type { TableLoader } from "./table-loader.js";
import { decimalOverDecimal, valueOfShape } from "./typed-values.js";

const VALUES_PER_CHECK = 256;
/** The stack is grown for this many fields at a time. */
const FIELDS_PER_RESERVE = 32;

/** What the writer needs from the sandbox. */
export interface WriterHost {
  readonly values: LuaValues;
  readonly library: { readonly values: Values };
  /** Called now and then, since shared tables can make a small result long to write. It may throw. */
  checkTime(): void;
}

/** Writes one Lua value as BSON. What the script never touched is copied from where it came from. */
export class ResultWriter {
  /** Some top-level field is new, or is the first, which is where `_id` stands. */
  rootChanged = false;
  readonly #lua: Engine;
  readonly #loader: TableLoader;
  readonly #host: WriterHost;
  readonly #out: ByteWriter;
  readonly #inputs: Inputs;
  /** For each table being written: where its current element starts in `#out`, and the table's identity. */
  readonly #elements: number[] = [];
  readonly #tables: unknown[] = [];
  #values = 0;

  constructor(lua: Engine, loader: TableLoader, host: WriterHost, out: ByteWriter, inputs: Inputs) {
    this.#lua = lua;
    this.#loader = loader;
    this.#host = host;
    this.#out = out;
    this.#inputs = inputs;
  }

  /** The table at `index` as a whole document, in place of `current`. Returns its type. Throws BadInput. */
  document(index: number, current: Origin | undefined): number {
    try {
      return this.#table(index, 1, current);
    } catch (error) {
      throw this.#located(error);
    }
  }

  /** The value at `index` as a top-level field that held nothing before. Throws BadInput. */
  field(index: number, name: string): void {
    const start = this.#out.length;
    this.#out.element(0, name);
    try {
      this.#element(start, index, 1, undefined, -1, false);
    } catch (error) {
      throw this.#located(error);
    }
  }

  #located(error: unknown): unknown {
    for (const name of this.#path().reverse()) BadInput.within(error, name);
    return error;
  }

  #path(): string[] {
    const { bytes } = this.#out;
    return this.#elements.map((start) => nameAt(bytes, start + 1, terminatorAt(bytes, start + 1)));
  }

  /**
   * The head of an element is written at `start`. This adds the value at stack `index`, and fills in its type.
   * `former` and `element` say what stood in this place before; -1 is nothing.
   */
  #element(
    start: number,
    index: number,
    depth: number,
    former: Origin | undefined,
    element: number,
    isItem: boolean,
  ): void {
    const lua = this.#lua;
    const out = this.#out;
    const { rules } = this.#inputs;
    this.#elements.push(start);
    let type: number;
    switch (lua.type(index)) {
      case NUMBER:
        if (lua.isInteger(index)) {
          const value = lua.toInteger(index);
          const like =
            rules.dialect === "json" ? -1 : isItem && former ? former.itemLike(element, value) : element;
          type = writeInteger(out, value, this.#widthOf(value, former, like));
        } else {
          const like = former !== undefined && element < former.index() ? element : -1;
          type = writeFloat(out, lua.toNumber(index), former, like, rules.dialect, this.#loader.digits);
        }
        break;
      case STRING:
        type = this.#string(index, former, element, isItem);
        break;
      case BOOLEAN:
        out.byte(lua.toBoolean(index) ? 1 : 0);
        type = Bson.BOOLEAN;
        break;
      case TABLE: {
        const valueStart = out.length;
        // Items move, so the table that stood at a position says nothing about the one there now.
        type = this.#table(index, depth + 1, isItem ? undefined : nestedIn(former, element));
        if (
          type === Bson.OBJECT &&
          formerType(former, element) === Bson.DECIMAL128 &&
          element < (former?.index() ?? 0)
        )
          type = decimalOverDecimal(out, valueStart);
        break;
      }
      default:
        throw new BadInput("is a function, which a document cannot hold");
    }
    out.bytes[start] = type;
    this.#elements.pop();
    if (out.length > rules.maxBytes) throw tooBig(rules.maxBytes);
    if (++this.#values % VALUES_PER_CHECK === 0) this.#host.checkTime();
  }

  /** The type that guides an integer's. By Sink's rule, one that is new in its table is as wide as an equal input. */
  #widthOf(value: number | bigint, former: Origin | undefined, element: number): number {
    const type = formerType(former, element);
    if (this.#host.values !== "sink" || this.#inputs.rules.dialect === "json") return type;
    const stays = type === Bson.DOUBLE || (type === Bson.INT32 && former?.identity !== undefined);
    return !stays && this.#inputs.hasInt64(value) ? Bson.INT64 : type;
  }

  /**
   * Lua sees a datetime as text. That text becomes a datetime again, unless the field was sent a string or held one.
   * By Sink's rule, a string that it held counts only while it is the same.
   */
  #string(index: number, former: Origin | undefined, element: number, isItem: boolean): number {
    const inputs = this.#inputs;
    const range = this.#lua.toBytes(index);
    if (inputs.rules.dialect === "bson" && mayBeDatetime(range)) {
      const text = range.bytes.toString("latin1", range.start, range.end);
      const held = isItem && former ? former.itemLike(element, text) : element;
      const type = formerType(former, held);
      const staysText =
        type === Bson.STRING &&
        (this.#host.values !== "sink" || isUnchanged(Buffer.from(text, "latin1"), former, held));
      const ms = staysText ? undefined : (this.#loader.datetimes.get(text) ?? inputs.datetimeOf(text));
      if (ms !== undefined && (type === Bson.DATETIME || !inputs.incomingHasString(this.#path(), text))) {
        this.#out.int64(ms);
        return Bson.DATETIME;
      }
    }
    const like = former !== undefined && element < former.index() ? element : -1;
    return writeString(this.#out, range, former, like, inputs.rules.maxBytes);
  }

  /** `replaced` is what stood in this place. A new table takes its order and its widths from it. */
  #table(table: number, depth: number, replaced: Origin | undefined): number {
    const lua = this.#lua;
    const slot = this.#loader.kindOf(table);
    if (slot === Slot.nullMetatable) return Bson.NULL;
    if (slot < 0) {
      const type = this.#host.library.values.write(table, this.#out, this.#inputs.rules.dialect);
      if (type === undefined) throw new BadInput("is a library, which a document cannot hold");
      return type;
    }
    const origin = cameIn(slot) ? this.#loader.originOf(table) : undefined;
    if (depth === 1 && origin !== replaced) this.rootChanged = true;
    if (origin?.typed !== undefined) return this.#typed(table, origin, origin.typed);
    const { maxDepth } = this.#inputs.rules;
    const movedDown = origin !== undefined && !origin.whole && depth > origin.depth;
    if (depth + (movedDown ? this.#untouchedLevels(origin) : 0) > maxDepth) throw tooDeep(maxDepth);
    if (origin !== undefined && !origin.isIndexed) {
      this.#out.copy(origin.bytes, origin.start, origin.end);
      return origin.isArray ? Bson.ARRAY : Bson.OBJECT;
    }

    this.#enter(origin?.identity ?? lua.identity(table));
    const isArray = origin?.isArray ?? (slot === 0 ? lua.rawLength(table) > 0 : slot === Slot.newArray);
    const former = origin ?? (replaced?.isArray === isArray ? asGuide(replaced) : undefined);
    const start = this.#out.open();
    if (isArray) this.#items(table, depth, former);
    else this.#fields(table, depth, former);
    this.#out.close(start);
    this.#tables.pop();
    return isArray ? Bson.ARRAY : Bson.OBJECT;
  }

  /** Before a table's members are written. The caller pops `#tables` afterwards. */
  #enter(identity: unknown): void {
    if (this.#tables.includes(identity)) throw new BadInput("is a table that contains itself");
    this.#tables.push(identity);
    this.#reserve();
  }

  /** How far below a table the parts go that will be copied. */
  #untouchedLevels(origin: Origin): number {
    if (!origin.isIndexed) return levelsOf(origin.bytes, origin.start) - 1;
    return origin.states.reduce((levels, state, element) => {
      const nested = state === UNTOUCHED ? nestedIn(origin, element) : undefined;
      return nested ? Math.max(levels, levelsOf(nested.bytes, nested.start)) : levels;
    }, 0);
  }

  /** An ObjectId or its like, which the script saw as Extended JSON. It keeps its bytes unless that was changed. */
  #typed(table: number, shape: Origin, { type, bytes, start }: TypedValue): number {
    const out = this.#out;
    let value = bytes.subarray(start, valueEnd(bytes, type, start));
    if (shape.isIndexed) {
      this.#enter(shape.identity);
      const shapeStart = out.open();
      this.#fields(table, 2, shape);
      out.close(shapeStart);
      const written = out.bytes.subarray(shapeStart, out.length);
      if (!written.equals(shape.bytes)) value = valueOfShape(written, type);
      out.length = shapeStart;
      this.#tables.pop();
    }
    out.copy(value);
    return type;
  }

  #fields(table: number, depth: number, former: Origin | undefined): void {
    const lua = this.#lua;
    const out = this.#out;
    const base = lua.top();
    let added: Map<string, number> | undefined;
    // Every key and value stays on the stack, because they are written in another order than they are found.
    lua.pushNil();
    for (let value = base + 2; lua.next(table); value += 2) {
      if (lua.type(value - 1) !== STRING) throw strayKey(lua, table, false);
      const name = lua.toBytes(value - 1);
      const element = former === undefined ? -1 : former.find(name);
      if (former !== undefined && element >= 0) former.states[element] = value;
      else (added ??= new Map()).set(name.bytes.toString("latin1", name.start, name.end), value);
      if ((value - base) % (2 * FIELDS_PER_RESERVE) === 0) this.#reserve();
      lua.pushCopy(value - 1);
    }
    if (former !== undefined) this.#formerFields(former, depth);
    if (added !== undefined) {
      if (depth === 1) this.rootChanged = true;
      for (const name of [...added.keys()].sort()) {
        const start = out.length;
        this.#head(name);
        this.#element(start, added.get(name) ?? 0, depth, undefined, -1, false);
      }
    }
    lua.setTop(base);
  }

  /** The fields that `former` had, in its order. Each stretch of untouched ones is one copy. */
  #formerFields(former: Origin, depth: number): void {
    const out = this.#out;
    const count = former.index();
    const { bytes, states, whole } = former;
    if (depth === 1 && (whole || states[0] !== UNTOUCHED)) this.rootChanged = true;
    let copied = former.startOf(0);
    for (let element = 0; element < count; element++) {
      const value = states[element] ?? UNTOUCHED;
      if (value === UNTOUCHED && !whole) continue;
      if (value <= LOADED) {
        out.copy(bytes, copied, former.startOf(element));
      } else {
        states[element] = LOADED;
        const start = out.length + former.startOf(element) - copied;
        out.copy(bytes, copied, former.valueStartOf(element));
        this.#element(start, value, depth, former, element, false);
      }
      copied = former.startOf(element + 1);
    }
    out.copy(bytes, copied, former.startOf(count));
  }

  /** `name` has one character a byte. */
  #head(name: string): void {
    const out = this.#out;
    if (!/[\0\x80-\xff]/.test(name)) return out.element(0, name);
    const bytes = Buffer.from(name, "latin1");
    if (!isText(bytes, 0, bytes.length)) throw new BadInput("has a field name that is not UTF-8");
    if (name.includes("\0") && this.#inputs.rules.dialect === "bson") {
      throw new BadInput(`has the field name ${quote(bytes.toString())}; BSON allows no zero byte in one`);
    }
    out.element(0, bytes.toString());
  }

  #items(table: number, depth: number, former: Origin | undefined): void {
    const lua = this.#lua;
    const out = this.#out;
    const length = former === undefined ? lua.rawLength(table) : this.#loader.lengthOf(former, table);
    const value = lua.top() + 1;
    let unwritten = 0;
    for (lua.pushNil(); lua.next(table); lua.setTop(value)) unwritten++;
    for (let element = 0; element < length;) {
      const first = element;
      if (former?.whole === false) while (former.states[element] === UNTOUCHED) element++;
      if (former !== undefined && element > first) {
        out.copy(former.bytes, former.startOf(first), former.startOf(element));
        continue;
      }
      if (lua.rawGetItem(table, element + 1) === NIL) throw strayKey(lua, table, true, former);
      const start = out.length;
      out.item(0, element);
      this.#element(start, value, depth, former, element++, true);
      lua.setTop(value - 1);
      unwritten--;
    }
    if (unwritten > 0) throw strayKey(lua, table, true, former);
  }

  #reserve(): void {
    if (!this.#lua.reserve(2 * FIELDS_PER_RESERVE + 16))
      throw new BadInput("has more fields than Lua can hand over", "limit");
  }
}

function nestedIn(origin: Origin | undefined, element: number): Origin | undefined {
  const type = formerType(origin, element);
  if (origin === undefined || (type !== Bson.OBJECT && type !== Bson.ARRAY)) return undefined;
  return new Origin(origin.bytes, origin.valueStartOf(element), type === Bson.ARRAY, origin.depth + 1);
}

/** The same bytes, of which nothing is to be copied. */
function asGuide({ bytes, start, isArray, depth }: Origin): Origin {
  const guide = new Origin(bytes, start, isArray, depth);
  guide.whole = true;
  return guide;
}
