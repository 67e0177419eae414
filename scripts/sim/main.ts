import { Command, InvalidArgumentError } from "commander";
import { instantLua } from "../../test/fakes/instant-lua.js";
import { simulate } from "./simulate.js";
import { hasEffects } from "./world.js";

const MAX_COMPLAINTS = 20;

function wholeNumber(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError("Give a whole number.");
  return Number(text);
}

const { seed, runs, marks, effects, trace } = new Command("npm run sim --")
  .description(
    "Runs the real actors as several nodes on a virtual clock, under faults, and checks the guarantees",
  )
  .option("--seed <n>", "the first seed", wholeNumber, 1)
  .option("--runs <n>", "how many seeds, counting up", wholeNumber, 100)
  .option("--no-marks", "run with exactly_once: false, which must fail")
  .option("--effects", "skip the seeds that have no messages, events and timers")
  .option("--trace", "print every event")
  .parse()
  .opts<{ seed: number; runs: number; marks: boolean; effects?: true; trace?: true }>();

const lua = await instantLua();
const paths = new Map<string, { times: number; seeds: number }>();

let current = seed;

function fail(complaints: readonly unknown[]): never {
  // One fault can be reported thousands of times, and `process.exit` drops what does not fit in a pipe.
  for (const complaint of [...new Set(complaints)].slice(0, MAX_COMPLAINTS)) console.error(complaint);
  console.error(
    `Seed ${current} failed. Replay it: npm run sim -- --seed ${current} --runs 1 --trace${marks ? "" : " --no-marks"}`,
  );
  process.exit(1);
}

// An actor that throws would end a real process, so that is a finding too, and needs its seed.
process.on("uncaughtException", (error) => fail([error]));

for (; current < seed + runs; current++) {
  if (effects && !hasEffects(current)) continue;
  const outcome = await simulate({ seed: current, lua, marks, print: trace && console.log });
  if (outcome.violations.length > 0) fail(outcome.violations);
  for (const [path, times] of outcome.paths) {
    const total = paths.get(path) ?? { times: 0, seeds: 0 };
    paths.set(path, { times: total.times + times, seeds: total.seeds + 1 });
  }
}

console.table(Object.fromEntries([...paths].sort(([a], [b]) => a.localeCompare(b))));
console.log(`Seeds ${seed} to ${seed + runs - 1} passed.`);
