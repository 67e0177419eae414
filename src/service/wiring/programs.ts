import { readdirSync } from "node:fs";
import { join } from "node:path";
import { createLuaRuntime, type LuaRuntime } from "../../lua/lua-runtime.js";
import type { Merger } from "../../lua/merger.js";
import type { Clock } from "../../model/environment.js";
import type { Program } from "../../model/operation.js";
import { ConfigError } from "../../config/config-error.js";
import { fileErrorReason } from "../../config/files.js";
import type { Config } from "../../config/schema.js";

export function startLua({ lua, limits }: Config, clock: Clock): Promise<LuaRuntime> {
  return createLuaRuntime({
    engine: lua.engine,
    clock,
    limits: {
      instructions: lua.max_instructions,
      timeMs: lua.max_time,
      heapBytes: lua.max_heap_bytes,
      programBytes: limits.max_program_bytes,
      cachedPrograms: lua.cache_programs,
      cachedBytes: lua.cache_bytes,
      values: lua.values,
    },
  });
}

/** Reads and compiles every NAME.lua of the `programs` folder. */
export function loadPrograms(
  { programs: folder, files, limits }: Config,
  merger: Merger,
): Map<string, Program> {
  const programs = new Map<string, Program>();
  if (folder === undefined) return programs;
  let fileNames: string[];
  try {
    fileNames = readdirSync(files.path(folder)).sort();
  } catch (error) {
    throw new ConfigError(`programs: cannot list ${files.path(folder)}: ${fileErrorReason(error)}.`);
  }
  const faults: string[] = [];
  for (const fileName of fileNames.filter((name) => /^[^.].*\.lua$/.test(name))) {
    const path = files.path(join(folder, fileName));
    const source = files.read(path, "programs").replace(/^\uFEFF/, "");
    const program = { name: fileName.slice(0, -".lua".length), source };
    const fault =
      Buffer.byteLength(source) > limits.max_program_bytes
        ? `it is over the limit of ${limits.max_program_bytes} bytes (limits.max_program_bytes).`
        : merger.check(program)?.message;
    if (fault !== undefined) faults.push(`${path}: ${fault}`);
    programs.set(program.name, program);
  }
  if (faults.length > 0) throw new ConfigError(faults.join("\n"));
  return programs;
}
