// Plain JavaScript with no dependency, because it runs in a fresh clone before anything is installed.
//   --if-stale   skip the build when dist is newer than src, and leave type errors to `npm run lint`
//   --no-build   only install
//   --dev        install the development dependencies even when no build is due
import { spawnSync } from "node:child_process";
import {
  chmodSync,
  cpSync,
  existsSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

const STAMP = "dist/.built-at";
const ifStale = process.argv.includes("--if-stale");
const readJson = (file) => JSON.parse(readFileSync(file, "utf8"));

function run(program, args) {
  // Standard output stays clean for the caller: `npm pack --json` reads it.
  const { status, error } = spawnSync(program, args, { stdio: ["ignore", 2, 2] });
  if (error) console.error(error.message);
  if (status !== 0) process.exit(status ?? 1);
}

function isStale() {
  if (!existsSync(STAMP)) return true;
  const builtMs = readJson(STAMP);
  const sources = readdirSync("src", { recursive: true }).map((name) => join("src", name));
  return ["tsconfig.json", "src", ...sources].some((file) => statSync(file).mtimeMs > builtMs);
}

function install(withDev) {
  const { dependencies, devDependencies } = readJson("package.json");
  const locked = existsSync("package-lock.json") ? readJson("package-lock.json").packages : {};
  const isInstalled = (name) => {
    const manifest = `node_modules/${name}/package.json`;
    const version = locked[`node_modules/${name}`]?.version;
    return existsSync(manifest) && (version === undefined || readJson(manifest).version === version);
  };
  if (Object.keys({ ...dependencies, ...(withDev && devDependencies) }).every(isInstalled)) return;
  console.error("Installing dependencies");
  // The last two undo what an outer `npm install -g` or `npm pack --dry-run` hands down.
  const flags = [
    "--ignore-scripts",
    "--include=dev",
    "--no-audit",
    "--no-fund",
    "--no-global",
    "--no-dry-run",
  ];
  run("npm", [existsSync("node_modules") ? "install" : "ci", ...flags]);
}

function build() {
  console.error("Building");
  const startedMs = Date.now();
  rmSync("dist", { recursive: true, force: true });
  run(process.execPath, ["node_modules/typescript/bin/tsc", ...(ifStale ? ["--noCheck"] : [])]);
  cpSync("src", "dist", { recursive: true, filter: (file) => !file.endsWith(".ts") });
  chmodSync("dist/cli/main.js", 0o755);
  writeFileSync(STAMP, String(startedMs));
}

const due = !process.argv.includes("--no-build") && (!ifStale || isStale());
install(due || process.argv.includes("--dev"));
if (due) build();
