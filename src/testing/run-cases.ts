import { existsSync, readFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { ConfigError } from "../config/config-error.js";
import { fileErrorReason } from "../config/files.js";
import { loadConfig } from "../config/load.js";
import type { LuaEngineName } from "../lua/limits.js";
import { caseSchema } from "./case-schema.js";
import { CaseYaml } from "./case-yaml.js";
import type { Difference } from "./differences.js";
import { Examiner } from "./examiner.js";
import { OfflineSluice } from "./offline-sluice.js";
import { TestFault } from "./test-fault.js";
import { Printout, type Verdict } from "./verdict.js";

export interface CaseOptions {
  /** For the cases that name none. */
  readonly config?: string | undefined;
  readonly engine?: LuaEngineName | undefined;
  readonly timeoutMs?: number | undefined;
}

const CONFIG_NAME = "sluice.yaml";

/** Runs each case of a file from empty Stores. One that is wrongly written fails alone. */
export async function* runCases(file: string, options: CaseOptions = {}): AsyncGenerator<Verdict, void> {
  let text: string;
  try {
    text = readFileSync(file, "utf8");
  } catch (error) {
    yield {
      name: basename(file),
      passed: false,
      error: `Cannot read ${file}: ${fileErrorReason(error)}.`,
    };
    return;
  }
  const cases = CaseYaml.allIn(text);
  if (cases.length === 0) yield { name: basename(file), passed: false, error: `${file} holds no case.` };
  for (const yaml of cases) yield await runCase(yaml, file, options);
}

async function runCase(yaml: CaseYaml, file: string, options: CaseOptions): Promise<Verdict> {
  const printout = new Printout();
  let name = `${basename(file)}:${yaml.lineOf([])}`;
  let at: string | undefined;
  try {
    const given = yaml.read(caseSchema, file);
    name = given.name ?? name;
    const configFile =
      given.config === undefined
        ? (options.config ?? nearestConfig(file))
        : resolve(dirname(file), given.config);
    const loaded = loadConfig(configFile, { variables: { ...process.env, ...given.env } });
    const config = { ...loaded, lua: { ...loaded.lua, engine: options.engine ?? loaded.lua.engine } };
    const { timeoutMs } = options;
    const examiner = new Examiner(
      await OfflineSluice.start(config, { startMs: given.start, timeoutMs, onPrint: printout.add }),
    );
    let differences: Difference[] = [];
    for (const [index, step] of given.steps.entries()) {
      at = `${file}:${yaml.lineOf(["steps", index])}`;
      differences = await examiner.take(step);
      if (differences.length > 0) break;
    }
    if (differences.length === 0) at = undefined;
    // A dead letter that no step expected fails the case, and is the likeliest cause of any other difference.
    differences = [...differences, ...(await examiner.letters([]))];
    const passed = differences.length === 0;
    return {
      name,
      passed,
      ...(!passed && { at: at ?? `${file}:${yaml.lineOf([])}`, differences }),
      printed: printout.take(),
    };
  } catch (error) {
    if (!(error instanceof TestFault || error instanceof ConfigError)) throw error;
    return { name, passed: false, at, error: error.message, printed: printout.take() };
  }
}

function nearestConfig(file: string): string {
  for (let folder = dirname(resolve(file)); ; folder = dirname(folder)) {
    if (existsSync(join(folder, CONFIG_NAME))) return join(folder, CONFIG_NAME);
    if (folder === dirname(folder))
      throw new TestFault(
        `There is no ${CONFIG_NAME} beside ${file} or above it. Name one with \`config\` or --config.`,
      );
  }
}
