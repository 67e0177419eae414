import { writeFile } from "node:fs/promises";
import { program } from "commander";
import { atLeast } from "./arguments.js";
import { describeMachine, formatResults, missesTarget, type Result, summariseRounds } from "./report.js";
import { runWorkloads } from "./run-workloads.js";
import type { Outcome, Workload } from "./workload.js";
import { callersFirst } from "./workloads/callers-first.js";
import { coresWorkload } from "./workloads/cores.js";
import { cpuWorkload } from "./workloads/cpu.js";
import { effectWorkloads } from "./workloads/effects.js";
import { exportWorkload } from "./workloads/export.js";
import { grpcWorkloads } from "./workloads/grpc.js";
import { kafkaWorkloads } from "./workloads/kafka.js";
import { keyWorkloads } from "./workloads/keys.js";
import { mongoWorkloads } from "./workloads/mongodb.js";
import { operationWorkloads } from "./workloads/operations.js";
import { producerWorkloads } from "./workloads/producers.js";
import { searchWorkloads } from "./workloads/search.js";
import { sqlWorkloads } from "./workloads/sql.js";
import { streamWorkloads } from "./workloads/streams.js";
import { sumWorkloads } from "./workloads/sums.js";

const WORKLOADS: readonly Workload[] = [
  ...mongoWorkloads,
  ...grpcWorkloads,
  ...kafkaWorkloads,
  callersFirst,
  ...sumWorkloads,
  ...effectWorkloads,
  ...sqlWorkloads,
  ...searchWorkloads,
  ...producerWorkloads,
  ...keyWorkloads,
  ...streamWorkloads,
  ...operationWorkloads,
  exportWorkload,
  coresWorkload,
  cpuWorkload,
];

interface Options {
  readonly duration: number;
  readonly warmUp: number;
  readonly records: number;
  readonly rounds: number;
  readonly profile?: string;
  readonly json?: string;
  readonly check?: boolean;
  readonly list?: boolean;
}

/** A name selects that workload. Failing that, it selects the group whose names start with it. */
function select(name: string): Workload[] {
  const exact = WORKLOADS.filter((workload) => workload.name === name);
  const chosen =
    exact.length > 0 ? exact : WORKLOADS.filter((workload) => workload.name.startsWith(`${name}-`));
  return chosen.length > 0 ? chosen : program.error(`No workload is named ${name}. --list shows them.`);
}

async function measure(workload: Workload, options: Options): Promise<Result> {
  const { name } = workload;
  const settings = {
    name,
    durationMs: options.duration * 1000,
    warmUpMs: options.warmUp * 1000,
    records: options.records,
    profileFolder: options.profile,
  };
  const rounds: Outcome[] = [];
  while (rounds.length < options.rounds) {
    const outcome = await workload.run(settings);
    rounds.push(outcome);
    console.error(`${formatResults([{ name, ...outcome }])}\n`);
  }
  return { name, ...summariseRounds(rounds) };
}

program
  .name("npm run bench --")
  .description("Measures Sluice, as a built process, beside a baseline on the same real servers")
  .argument("[workloads...]", "names, or groups such as mongodb; by default all")
  .option("--list", "list the workloads")
  .option("--duration <seconds>", "how long each side is measured", atLeast(0.1), 10)
  .option("--warm-up <seconds>", "how long each side runs before that", atLeast(0), 3)
  .option("--records <count>", "the length of a backlog", atLeast(100, { whole: true }), 200_000)
  .option(
    "--rounds <count>",
    "repeat each workload, and report the median and the range",
    atLeast(1, { whole: true }),
    1,
  )
  .option("--profile <folder>", "write a CPU profile of each Sluice process, and print its top functions")
  .option("--json <file>", "also write the results as JSON")
  .option("--check", "exit with 1 when a must or the memory limit is missed")
  .parse();

const options = program.opts<Options>();
const chosen =
  program.args.length > 0
    ? [...new Set(program.args.flatMap(select))]
    : WORKLOADS.filter(({ onlyByName }) => options.list || !onlyByName);

if (options.list) {
  for (const { name, description } of chosen) console.log(`${name.padEnd(24)}${description}`);
  process.exit(0);
}

const { results, failed } = await runWorkloads(chosen, (workload) => measure(workload, options));
if (options.json) {
  await writeFile(
    options.json,
    JSON.stringify({ machine: describeMachine(), options, results, failed }, null, 2),
  );
}
// A workload that failed may have left a connection open.
process.exit(failed.length > 0 || (options.check && results.some(missesTarget)) ? 1 : 0);
