import { spawnSync, type SpawnSyncReturns } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { MUTATIONS, type Mutation } from "./mutations.js";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const MAX_SEEDS = 5000;

function simulateIn(cwd: string, seed: number, runs: number): SpawnSyncReturns<string> {
  const args = ["--import", "tsx", "scripts/sim/main.ts", "--seed", String(seed), "--runs", String(runs)];
  return spawnSync(process.execPath, args, { cwd, encoding: "utf8" });
}

/** Runs the simulator on a copy of the source with the mutation, and gives its complaint. */
function complaintAbout({ file, find, put }: Mutation): string | undefined {
  const copy = mkdtempSync(join(tmpdir(), "sluice-mutant-"));
  try {
    for (const part of ["src", "scripts/sim", "test/fakes", "package.json", "tsconfig.json"]) {
      cpSync(join(ROOT, part), join(copy, part), { recursive: true });
    }
    symlinkSync(join(ROOT, "node_modules"), join(copy, "node_modules"));
    const pieces = readFileSync(join(copy, file), "utf8").split(find);
    if (pieces.length !== 2) throw new Error(`${String(find)} matches ${pieces.length - 1} times in ${file}`);
    writeFileSync(join(copy, file), pieces.join(put));
    const { status, stderr } = simulateIn(copy, 1, MAX_SEEDS);
    if (status === 0) return undefined;
    const seed = /^Seed (\d+) failed/m.exec(stderr)?.[1];
    if (!seed) throw new Error(`the simulator itself failed:\n${stderr}`);
    if (simulateIn(ROOT, Number(seed), 1).status !== 0)
      throw new Error(`seed ${seed} fails with no mutation too`);
    return `seed ${seed}: ${stderr.split("\n")[0]?.slice(0, 150)}`;
  } finally {
    rmSync(copy, { recursive: true });
  }
}

const asked = process.argv.slice(2);
const unknown = asked.find((name) => !MUTATIONS.some((mutation) => mutation.name === name));
if (unknown)
  throw new Error(
    `There is no mutation ${unknown}. There are: ${MUTATIONS.map(({ name }) => name).join(", ")}`,
  );

for (const mutation of MUTATIONS.filter(({ name }) => asked.length === 0 || asked.includes(name))) {
  const complaint = complaintAbout(mutation);
  console.log(`${mutation.name}: ${complaint ?? `NOT NOTICED in ${MAX_SEEDS} seeds`}`);
  if (!complaint) process.exitCode = 1;
}
