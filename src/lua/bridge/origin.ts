import * as Bson from "../../model/codec/bson-types.js";
import { int32At, int64At, terminatorAt, valueEnd } from "../../model/codec/bson-walker.js";
import type { ByteRange } from "../engines/engine.js";
import { datetimeText } from "./datetime-text.js";

/** A field that Lua has not been given. It is copied to the result as it lies. */
export const UNTOUCHED = 0;
/** A field that the Lua table now answers for. */
export const LOADED = 1;

/** Searching in order is cheaper than building a Map, for this many fields or this many searches. */
const FEW = 24;
const NOT_INDEXED: number[] = [];
const ESCAPED_NUL = "\xc0\x80";

/** A value of a type that Lua lacks, where it lies. */
export interface TypedValue {
  readonly type: number;
  readonly bytes: Buffer;
  readonly start: number;
}

/** The BSON object or array behind a Lua table, and how much of it Lua has been given. */
export class Origin {
  /** Where each element starts, and then the terminator. Filled by `index`. */
  starts: number[] = NOT_INDEXED;
  /** For each element `UNTOUCHED` or `LOADED`; while it is being written, the stack index of its value. */
  states: number[] = NOT_INDEXED;
  /** The Lua table holds every field, whatever `states` says. */
  whole = false;
  touches = 0;
  /** The length of an array when it was last asked for. */
  length = 0;
  /** Set when the table is the Extended JSON shape of this value. */
  typed: TypedValue | undefined;
  #searches = 0;
  #byName: Map<string, number> | undefined;
  #byValue: Map<unknown, number> | undefined;

  constructor(
    public bytes: Buffer,
    public start: number,
    readonly isArray: boolean,
    /** The level at which it lay: 1 for a document. */
    readonly depth: number,
    /** Of the Lua table. */
    readonly identity?: unknown,
  ) {}

  get isIndexed(): boolean {
    return this.starts !== NOT_INDEXED;
  }

  get end(): number {
    return this.start + int32At(this.bytes, this.start);
  }

  /** Finds the elements, once, and returns how many there are. */
  index(): number {
    if (this.starts !== NOT_INDEXED) return this.states.length;
    const bytes = this.bytes;
    const starts: number[] = [];
    let at = this.start + 4;
    for (let type = bytes[at] ?? 0; type !== 0; type = bytes[at] ?? 0) {
      starts.push(at);
      const valueStart = terminatorAt(bytes, at + 1) + 1;
      at = valueEnd(bytes, type, valueStart);
      if (at < valueStart) throw new Error("Lua was given BSON that was never validated");
    }
    this.states = starts.map(() => UNTOUCHED);
    starts.push(at);
    this.starts = starts;
    return (this.length = this.states.length);
  }

  startOf(element: number): number {
    return this.starts[element] ?? 0;
  }

  typeOf(element: number): number {
    return this.bytes[this.startOf(element)] ?? 0;
  }

  valueStartOf(element: number): number {
    return terminatorAt(this.bytes, this.startOf(element) + 1) + 1;
  }

  /** The name as Lua has it, one character a byte. */
  nameOf(element: number): string {
    const name = this.bytes.toString("latin1", this.startOf(element) + 1, this.valueStartOf(element) - 1);
    return name.includes(ESCAPED_NUL) ? name.replaceAll(ESCAPED_NUL, "\0") : name;
  }

  /** The first element of that name, or -1. */
  find({ bytes: name, start, end }: ByteRange): number {
    const count = this.index();
    let plain = count <= FEW || ++this.#searches <= FEW;
    for (let at = start; plain && at < end; at++) plain = name[at] !== 0 && name[at] !== 0xc0;
    if (!plain) return this.#names().get(name.toString("latin1", start, end)) ?? -1;
    const { bytes, starts } = this;
    const length = end - start;
    for (let element = 0; element < count; element++) {
      const at = (starts[element] ?? 0) + 1;
      let same = 0;
      while (same < length && bytes[at + same] === name[start + same]) same++;
      if (same === length && bytes[at + length] === 0) return element;
    }
    return -1;
  }

  repeatsLoadedName(element: number): boolean {
    const name = { bytes: this.bytes, start: this.startOf(element) + 1, end: this.valueStartOf(element) - 1 };
    return this.states[this.find(name)] === LOADED;
  }

  /**
   * The item whose type a value at `position` of this array takes, or -1. Items move, so where the types are
   * mixed an equal item counts before the one that stood there.
   */
  itemLike(position: number, value: unknown): number {
    const count = this.index();
    if (position < count && this.#valueOf(position) === value) return position;
    this.#byValue ??= this.#mixedValues();
    return this.#byValue.get(value) ?? (position < count ? position : -1);
  }

  #names(): Map<string, number> {
    if (this.#byName === undefined) {
      this.#byName = new Map();
      for (let element = this.states.length - 1; element >= 0; element--) {
        this.#byName.set(this.nameOf(element), element);
      }
    }
    return this.#byName;
  }

  #mixedValues(): Map<unknown, number> {
    const values = new Map<unknown, number>();
    if (this.states.every((_, element) => this.typeOf(element) === this.typeOf(0))) return values;
    for (let element = this.states.length - 1; element >= 0; element--)
      values.set(this.#valueOf(element), element);
    return values;
  }

  /** Only for what has more than one stored form: integers, and text that may be a datetime. */
  #valueOf(element: number): unknown {
    const { bytes } = this;
    const at = this.valueStartOf(element);
    switch (this.typeOf(element)) {
      case Bson.INT32:
        return int32At(bytes, at);
      case Bson.INT64:
        return int64At(bytes, at);
      case Bson.DATETIME:
        return datetimeText(int64At(bytes, at));
      case Bson.STRING:
        return bytes.toString("latin1", at + 4, at + 3 + Math.min(int32At(bytes, at), 64));
      default:
        return undefined;
    }
  }
}
