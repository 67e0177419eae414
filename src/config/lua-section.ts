import { z } from "zod";
import { DEFAULT_LUA_LIMITS as LUA, LUA_ENGINES, LUA_VALUES, MIN_HEAP_BYTES } from "../lua/limits.js";
import { duration, flag, integer, section, size } from "./values.js";

export const luaSection = section({
  engine: z.enum(LUA_ENGINES).default("wasm"),
  values: z.enum(LUA_VALUES).default(LUA.values),
  inline_programs: flag.default(true),
  max_instructions: integer(1, 2 ** 31 - 1).default(LUA.instructions),
  max_time: duration.default(LUA.timeMs),
  max_heap_bytes: size
    .refine(
      (bytes) => bytes >= MIN_HEAP_BYTES && bytes <= 2 ** 30,
      `must be from ${MIN_HEAP_BYTES / 2 ** 20}MiB to 1GiB`,
    )
    .default(LUA.heapBytes),
  // The cache reserves room for all of them at the start.
  cache_programs: integer(1, 100_000).default(LUA.cachedPrograms),
  cache_bytes: size.default(LUA.cachedBytes),
});
