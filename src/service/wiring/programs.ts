import { readdirSync } from "node:fs";
import { join } from "node:path";
import type { PrintListener } from "../../lua/library/library-host.js";
import { type Libraries, libraryFile, link, linkedLibraries } from "../../lua/library/linking.js";
import { createLuaRuntime, type LuaRuntime } from "../../lua/lua-runtime.js";
import { blame } from "../../lua/merge-job.js";
import type { Merger } from "../../lua/merger.js";
import type { Clock } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import type { Program } from "../../model/operation.js";
import { ConfigError } from "../../config/config-error.js";
import { fileErrorReason } from "../../config/files.js";
import type { Config } from "../../config/schema.js";
import { loadLibraries } from "./libraries.js";

export function startLua(
  { lua, limits }: Config,
  clock: Clock,
  onPrint?: PrintListener,
): Promise<LuaRuntime> {
  return createLuaRuntime({
    engine: lua.engine,
    clock,
    onPrint,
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

/** Reads, links and compiles every NAME.lua of the `programs` folder. */
export function loadPrograms(
  config: Config,
  merger: Merger,
  libraries = loadLibraries(config),
): Map<string, Program> {
  const { programs: folder, files, limits } = config;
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
    const name = fileName.slice(0, -".lua".length);
    const program = prepareProgram({ name, source }, libraries, merger, limits.max_program_bytes);
    if (typeof program === "string") faults.push(`${path}: ${program}`);
    else programs.set(name, program);
  }
  if (faults.length > 0) throw new ConfigError(faults.join("\n"));
  return programs;
}

/** Tries each library that none of the programs requires, since an expression or a request's program still may. */
export function checkOtherLibraries(config: Config, merger: Merger, programs: Iterable<Program>): void {
  const libraries = loadLibraries(config);
  const required = new Set([...programs].flatMap(({ source }) => [...linkedLibraries(source).keys()]));
  const faults = [...libraries.keys()]
    .filter((name) => !required.has(name))
    .flatMap((name) => {
      const trial = { name: libraryFile(name), source: `require "${name}" return function() end` };
      const fault = prepareProgram(trial, libraries, merger, config.limits.max_program_bytes);
      return typeof fault === "string" ? `programs: ${fault}` : [];
    });
  if (faults.length > 0) throw new ConfigError(faults.join("\n"));
}

/** The program with its libraries linked, or why it cannot run. */
export function prepareProgram(
  { name, source: text }: Program,
  libraries: Libraries,
  merger: Merger,
  maxBytes: number,
): Program | string {
  const source = link(text, libraries);
  if (source instanceof Failure) return blame({ name, source: text }, source).message;
  if (Buffer.byteLength(source) <= maxBytes)
    return merger.check({ name, source })?.message ?? { name, source };
  const subject = source === text ? "it is" : "with the libraries that it requires, it is";
  return `${subject} over the limit of ${maxBytes} bytes (limits.max_program_bytes).`;
}
