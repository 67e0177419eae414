export const LUA_ENGINES = ["wasm", "fengari"] as const;
export type LuaEngineName = (typeof LUA_ENGINES)[number];

export interface LuaLimits {
  /** For one execution. */
  readonly instructions: number;
  /** CPU time of one execution, the conversion of its documents included. */
  readonly timeMs: number;
  /** All the memory that Lua has, compiled programs included. At least `MIN_HEAP_BYTES`. */
  readonly heapBytes: number;
  /** The text of one program or expression. */
  readonly programBytes: number;
  /** How many compiled programs are kept, and how much text they may come to. */
  readonly cachedPrograms: number;
  readonly cachedBytes: number;
}

/** The WebAssembly module starts with this much. */
export const MIN_HEAP_BYTES = 16 * 1024 * 1024;

export const DEFAULT_LUA_LIMITS: LuaLimits = {
  instructions: 1_000_000,
  timeMs: 100,
  heapBytes: 64 * 1024 * 1024,
  programBytes: 64 * 1024,
  cachedPrograms: 256,
  cachedBytes: 1024 * 1024,
};
