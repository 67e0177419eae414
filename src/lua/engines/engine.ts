import type { Failure } from "../../model/failure.js";

/** What `lua_type` answers. */
export const NIL = 0;
export const BOOLEAN = 1;
export const NUMBER = 3;
export const STRING = 4;
export const TABLE = 5;

/** What a protected call answers. */
export const OK = 0;
export const OUT_OF_MEMORY = 4;

export const ALL_RESULTS = -1;
export const REGISTRY = -1_001_000;
export const FIRST_UPVALUE = REGISTRY - 1;

/** Opened as globals for the prelude, which decides what scripts get. */
export const LIBRARIES = ["base", "string", "table", "math", "utf8", "debug"] as const;

/** A Lua string where it lies. Valid until the next call into the engine. */
export interface ByteRange {
  bytes: Buffer;
  start: number;
  end: number;
}

/** Takes its arguments from the stack, and returns how many results it left there. */
export type HostFunction = () => number;

export interface EngineOptions {
  readonly heapBytes: number;
  /** Called from the count hook. It may raise. */
  onCount(): void;
  /** The script is about to do what this engine would get wrong. It must raise. */
  onFault(failure: Failure): void;
}

/** One Lua state, through the part of Lua's C API that the bridge needs. Indices are stack indices. */
export interface Engine {
  readonly integerBits: 32 | 64;
  /** Runs `setup` on a new state. It is what `reset` goes back to. */
  start(setup: () => void): void;
  /** Safe wherever the state was stopped. */
  reset(): void;
  /** Restarts the count, and calls `onCount` each time that it has been reached. 0 turns it off. */
  countInstructions(every: number): void;
  /** Whether more than this many calls are under way. */
  isDeeperThan(calls: number): boolean;

  top(): number;
  setTop(index: number): void;
  /** False when the stack cannot take that many more values. */
  reserve(count: number): boolean;
  /** Pops a value into a numbered place outside the stack. */
  remember(slot: number): void;
  recall(slot: number): void;

  pushNil(): void;
  pushBoolean(value: boolean): void;
  pushInteger(value: number | bigint): void;
  pushFloat(value: number): void;
  pushBytes(bytes: Buffer, start: number, end: number): void;
  pushCopy(index: number): void;
  pushTable(items: number, fields: number): void;
  /** Pops the function's upvalues. */
  pushFunction(body: HostFunction, upvalues: number): void;

  type(index: number): number;
  isInteger(index: number): boolean;
  toBoolean(index: number): boolean;
  toNumber(index: number): number;
  /** A bigint only where a number would not be exact. */
  toInteger(index: number): number | bigint;
  toBytes(index: number): ByteRange;
  /** Equal for one table, for as long as that lives. */
  identity(index: number): unknown;

  rawGet(table: number): void;
  rawSet(table: number): void;
  /** Returns the type of what it pushed. */
  rawGetItem(table: number, position: number): number;
  rawSetItem(table: number, position: number): void;
  rawLength(table: number): number;
  next(table: number): boolean;
  /** The identity of the table's metatable, if it has one. */
  metatableOf(table: number): unknown;
  setMetatable(table: number): void;

  /** Compiles text, never bytecode. Pushes the chunk or a message, and returns the status. */
  load(script: Buffer, name: string): number;
  call(argumentCount: number, resultCount: number): void;
  protectedCall(argumentCount: number, resultCount: number, handler: number): number;
  /** Throws the top of the stack as a Lua error. */
  raise(): never;
}

export type EngineFactory = (options: EngineOptions) => Engine;

export function pushText(lua: Engine, text: string): void {
  const bytes = Buffer.from(text);
  lua.pushBytes(bytes, 0, bytes.length);
}

export function toText(lua: Engine, index: number, maxBytes = Infinity): string {
  const { bytes, start, end } = lua.toBytes(index);
  return bytes.toString("utf8", start, Math.min(end, start + maxBytes));
}
