import { basename, dirname, resolve } from "node:path";
import { loadConfig } from "../../config/load.js";
import type { LuaEngineName } from "../../lua/limits.js";
import { documentToJson } from "../../model/codec/json-writer.js";
import type { Dialect } from "../../model/document.js";
import { systemClock } from "../../service/system-environment.js";
import { loadLibraries } from "../../service/wiring/libraries.js";
import { loadPrograms, prepareProgram, startLua } from "../../service/wiring/programs.js";
import { TestFault } from "../../testing/test-fault.js";
import { Printout, type Verdict } from "../../testing/verdict.js";
import { CommandError } from "../command-error.js";
import { print, printable, showPrinted } from "../output.js";
import { reportVerdicts } from "../verdicts.js";
import { caseFilesAt, casesIn, type LuaCase, parseObservedAt, readFile } from "./cases.js";
import { type Bench, execute, orThrow } from "./execute.js";
import { judge, spellTimer } from "./judge.js";

export interface LuaTestOptions {
  readonly script: string;
  readonly cases?: string;
  readonly incoming?: string;
  readonly current?: string;
  readonly expected?: string;
  readonly encoding?: Dialect;
  readonly observedAt?: string;
  readonly config?: string;
  readonly engine?: LuaEngineName;
  readonly json?: boolean;
}

export async function runLuaTest(options: LuaTestOptions): Promise<void> {
  const loaded = loadConfig(options.config);
  const config = { ...loaded, lua: { ...loaded.lua, engine: options.engine ?? loaded.lua.engine } };
  const printout = new Printout();
  const isJudged = (options.cases ?? options.expected) !== undefined;
  const lua = await startLua(config, systemClock, isJudged ? printout.add : showPrinted);
  const script = { name: basename(options.script), source: readFile(options.script).toString() };
  const libraries = new Map([
    ...loadLibraries(config),
    ...loadLibraries(config, resolve(dirname(options.script))),
  ]);
  const program = prepareProgram(script, libraries, lua, config.limits.max_program_bytes);
  if (typeof program === "string") throw new CommandError(program);
  const programs = options.config === undefined ? undefined : loadPrograms(config, lua);
  const bench = { lua, program, config, programs };
  if (!isJudged) return showExecution(bench, singleCase(options));
  const cases =
    options.cases === undefined ? [singleCase(options)] : caseFilesAt(options.cases).flatMap(readCases);
  await reportVerdicts(verdictsOn(bench, cases, printout), options.json);
}

function singleCase({ incoming, current, expected, encoding = "json", observedAt }: LuaTestOptions): LuaCase {
  if (incoming === undefined) throw new CommandError("Give --cases, or --incoming for a single Merge.");
  return {
    name: basename(incoming),
    encoding,
    observedAt: observedAt === undefined ? { observedAtMs: Date.now() } : parseObservedAt(observedAt),
    incoming: { path: incoming },
    current: current === undefined ? undefined : { path: current },
    expected: expected === undefined ? undefined : { path: expected },
  };
}

/** The effects go to standard error, so that the result can still be parsed. */
async function showExecution(bench: Bench, luaCase: LuaCase): Promise<void> {
  const { result, messages, events, timers } = orThrow(await execute(bench, luaCase));
  const effects = {
    message: messages,
    event: events,
    timer: timers.map((timer) => spellTimer(timer, luaCase.encoding)),
  };
  for (const [kind, items] of Object.entries(effects))
    for (const item of items) process.stderr.write(`${kind}: ${printable(item)}\n`);
  print(result ? documentToJson(result, luaCase.encoding) : "null");
}

/** A case that cannot be read fails alone, under the name of its file. */
function readCases(file: string): (LuaCase | Verdict)[] {
  const orFailed = <Read>(read: () => Read): Read | Verdict => {
    try {
      return read();
    } catch (error) {
      return failedOn(basename(file), error);
    }
  };
  const readers = orFailed(() => casesIn(file));
  return Array.isArray(readers) ? readers.map(orFailed) : [readers];
}

async function* verdictsOn(
  bench: Bench,
  cases: readonly (LuaCase | Verdict)[],
  printout: Printout,
): AsyncGenerator<Verdict> {
  for (const each of cases) {
    const verdict =
      "passed" in each
        ? each
        : await verdictOn(bench, each).catch((error: unknown) => failedOn(each.name, error));
    yield { ...verdict, printed: printout.take() };
  }
}

async function verdictOn(bench: Bench, luaCase: LuaCase): Promise<Verdict> {
  const { name } = luaCase;
  const differences = judge(luaCase, await execute(bench, luaCase));
  return differences.length === 0 ? { name, passed: true } : { name, passed: false, differences };
}

function failedOn(name: string, error: unknown): Verdict {
  if (!(error instanceof CommandError || error instanceof TestFault)) throw error;
  return { name, passed: false, error: error.message };
}
