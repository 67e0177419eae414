export const LUA_ENGINES = ["wasm", "fengari"] as const;
export type LuaEngineName = (typeof LUA_ENGINES)[number];

/** The WebAssembly module starts with this much. */
export const MIN_HEAP_BYTES = 16 * 1024 * 1024;

export const DEFAULT_LUA_LIMITS = {
  /** For one execution. */
  instructions: 1_000_000,
  /** CPU time of one execution, the conversion of its documents included. */
  timeMs: 100,
  /** All the memory that Lua has, compiled programs included. At least `MIN_HEAP_BYTES`. */
  heapBytes: 64 * 1024 * 1024,
  /** The text of one program or expression. */
  programBytes: 64 * 1024,
  /** How many compiled programs are kept, and how much text they may come to. */
  cachedPrograms: 256,
  cachedBytes: 1024 * 1024,
};

export type LuaLimits = Readonly<typeof DEFAULT_LUA_LIMITS>;
