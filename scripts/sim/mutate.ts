// A simulator that passes proves little unless it can also fail. This takes one safety mechanism at a time out of the
// source, and expects the simulator to complain about a seed that passes with the mechanism in place.
import { execFileSync, spawnSync, type SpawnSyncReturns } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Argument, Command } from "commander";
import { bundle } from "../bundle.js";
import { mutated, MUTATIONS, type Mutation } from "./mutations.js";
import { shareOf } from "./share.js";
import { stagedComplaint } from "./staged.js";

/** These need a rare race, which takes minutes of seeds to meet. So they are in no share, and only a whole run has them. */
const RARE = ["second-look", "confirming-rewrite", "writer-mark", "open-row", "guarded-copy", "topic-audit"];

const command = new Command("npm run sim:mutate --")
  .description("Checks that the simulator notices each safety mechanism that is taken out")
  .addArgument(new Argument("[names...]", "only these").choices(MUTATIONS.map(({ name }) => name)))
  .option("--share", "only the share that falls to the current commit, as CI does")
  .option("--seeds <n>", "how many to try before giving up on a mutation", Number, 5000)
  .parse();
const { share, seeds } = command.opts<{ share?: true; seeds: number }>();

const workspace = mkdtempSync(join(tmpdir(), "sluice-mutants-"));
process.once("exit", () => rmSync(workspace, { recursive: true }));

function simulator(edit?: (file: string, text: string) => string): Promise<string> {
  return bundle({ entry: "scripts/sim/main.ts", folder: mkdtempSync(join(workspace, "build-")), edit });
}

async function mutant(mutation: Mutation): Promise<string> {
  const bundled = new Set<string>();
  const program = await simulator((path, text) => {
    bundled.add(path);
    return path === mutation.file ? mutated(text, mutation) : text;
  });
  if (!bundled.has(mutation.file)) throw new Error(`${mutation.file} is no part of the simulator`);
  return program;
}

function run(program: string, seed: number, runs: number, ...more: string[]): SpawnSyncReturns<string> {
  const args = [program, "--seed", String(seed), "--runs", String(runs), ...more];
  return spawnSync(process.execPath, args, { encoding: "utf8" });
}

const intact = await simulator();

async function complaintAbout(mutation: Mutation): Promise<string | undefined> {
  const { status, stderr } = run(
    await mutant(mutation),
    1,
    seeds,
    ...(mutation.effects ? ["--effects"] : []),
  );
  if (status === 0) return undefined;
  const seed = /^Seed (\d+) failed/m.exec(stderr)?.[1];
  if (!seed) throw new Error(`the simulator itself failed:\n${stderr}`);
  if (run(intact, Number(seed), 1).status !== 0) throw new Error(`seed ${seed} fails with no mutation too`);
  return `seed ${seed}: ${stderr.split("\n")[0]?.slice(0, 150)}`;
}

let chosen = MUTATIONS.filter(({ name }) => command.args.length === 0 || command.args.includes(name));
if (share) {
  const common = chosen.filter(({ name, effects }) => !RARE.includes(name) && !effects);
  chosen = shareOf(common, execFileSync("git", ["rev-parse", "HEAD"], { encoding: "utf8" }));
}

for (const mutation of chosen) {
  const { name, stagedIn } = mutation;
  const complaint = await (stagedIn ? stagedComplaint(mutation, stagedIn) : complaintAbout(mutation));
  console.log(`${name}: ${complaint ?? `NOT NOTICED in ${stagedIn ?? `${seeds} seeds`}`}`);
  if (!complaint) process.exitCode = 1;
}
