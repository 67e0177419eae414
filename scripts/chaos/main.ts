import { randomInt } from "node:crypto";
import { Option, program } from "commander";
import { atLeast } from "../bench/arguments.js";
import { exitOnSignals } from "../servers/control.js";
import { describeRun, keepEvidence } from "./report.js";
import { runScenario } from "./run-scenario.js";
import { type ScenarioName, SCENARIOS } from "./scenarios.js";

const NAMES = Object.keys(SCENARIOS) as ScenarioName[];

interface Options {
  readonly scenario?: ScenarioName;
  readonly seed?: number;
  readonly faults: number;
  readonly cores: number;
  readonly only?: string[];
  readonly keep?: boolean;
}

const options = program
  .name("npm run chaos --")
  .description("Runs a mixed load through real faults on private servers, and checks the recorded history")
  .addOption(new Option("--scenario <name>", "by default all, one after another").choices(NAMES))
  .option(
    "--seed <number>",
    "decides the faults and the load; by default a new one",
    atLeast(0, { whole: true }),
  )
  .option("--faults <count>", "in each scenario", atLeast(1, { whole: true }), 70)
  .option("--cores <count>", "for each engine and worker", atLeast(1, { whole: true }), 1)
  .option("--only <kinds...>", "inject only these kinds of fault")
  .option("--keep", "keep the history and the logs of a run that passes too")
  .parse()
  .opts<Options>();

exitOnSignals();
const { faults, cores, only: kinds, seed = randomInt(2 ** 31) } = options;
const only = kinds ? ` --only ${kinds.join(" ")}` : "";
let failed = false;
for (const name of options.scenario ? [options.scenario] : NAMES) {
  console.log(
    `\nnpm run chaos -- --scenario ${name} --seed ${seed} --faults ${faults} --cores ${cores}${only}`,
  );
  const startMs = performance.now();
  const elapsed = () => `${((performance.now() - startMs) / 1000).toFixed(1)} s`;
  const onStrike = ({ kind }: { kind: string }) => console.error(`${elapsed().padStart(9)}  ${kind}`);
  const run = await runScenario(SCENARIOS[name], { seed, faults, cores, kinds, onStrike });
  console.log(`${describeRun(run)}\nIt took ${elapsed()}`);
  failed ||= run.problems.length > 0;
  if (run.problems.length > 0 || options.keep)
    console.log(`The history and logs are in ${await keepEvidence(run)}`);
}
// A run that failed may have left a connection open.
process.exit(failed ? 1 : 0);
