import { readdirSync } from "node:fs";
import { join } from "node:path";
import { type Command, Option } from "commander";
import { LUA_ENGINES } from "../../lua/limits.js";
import type { CaseOptions } from "../../testing/run-cases.js";
import type { Verdict } from "../../testing/verdict.js";
import { CommandError } from "../command-error.js";
import { wholeNumber } from "../remote.js";
import { reportVerdicts } from "../verdicts.js";

interface TestOptions extends CaseOptions {
  readonly timeout: number;
  readonly json?: boolean;
}

export function addTestCommand(program: Command): void {
  program
    .command("test <files...>")
    .description(
      "run cases against a whole configuration, with no server; a folder stands for its *.test.yaml",
    )
    .option("--config <file>", "for cases that name none; default: the nearest sluice.yaml above the case")
    .addOption(new Option("--engine <name>", "the Lua engine").choices(LUA_ENGINES))
    .option("--timeout <seconds>", "the real time that one step may take", wholeNumber, 60)
    .option("--json", "print the outcome as JSON")
    .action((paths: string[], options: TestOptions) =>
      reportVerdicts(verdictsOn(paths.flatMap(filesAt), options), options.json),
    );
}

async function* verdictsOn(files: readonly string[], options: TestOptions): AsyncGenerator<Verdict> {
  const { runCases } = await import("../../testing/run-cases.js");
  for (const file of files) yield* runCases(file, { ...options, timeoutMs: options.timeout * 1000 });
}

function filesAt(path: string): string[] {
  let names: string[];
  try {
    names = readdirSync(path, { recursive: true, encoding: "utf8" });
  } catch {
    // It is no folder, or cannot be read. Its case then fails, and says why.
    return [path];
  }
  const cases = names.filter(
    (name) => /\.test\.ya?ml$/i.test(name) && !/(^|[\\/])node_modules[\\/]/.test(name),
  );
  if (cases.length === 0) throw new CommandError(`${path} holds no file named *.test.yaml.`);
  return cases.sort().map((name) => join(path, name));
}
