export const LUA_ENGINES = ["wasm", "fengari"] as const;
export type LuaEngineName = (typeof LUA_ENGINES)[number];

/** Whose rule gives a BSON type to an integer or a time that a script has moved. */
export const LUA_VALUES = ["sluice", "sink"] as const;
export type LuaValues = (typeof LUA_VALUES)[number];

/** The WebAssembly module starts with this much. */
export const MIN_HEAP_BYTES = 16 * 1024 * 1024;

/** How often a record, or a transactional Merge, may use up its CPU time before it fails for good. */
export const TIMEOUT_ATTEMPTS = 3;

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
  /** No limit, but like them it decides what an execution gives. */
  values: "sluice" as LuaValues,
};

export type LuaLimits = Readonly<typeof DEFAULT_LUA_LIMITS>;
