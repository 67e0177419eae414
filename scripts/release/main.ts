import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { Command, Option } from "commander";
import type { z } from "zod";
import { FIXTURES, writeJson } from "./fixture-files.js";
import { recordHistory } from "./history.js";
import { openEmbeddedSite } from "./sites/embedded.js";
import { openMongoSite } from "./sites/mongodb.js";
import { openSearchSite } from "./sites/search.js";
import { clientExports } from "./surface/client-exports.js";
import { commandLine } from "./surface/command-line.js";
import { configKeys } from "./surface/schema-fields.js";
import { servedSurface } from "./surface/served.js";

const SITES = { embedded: openEmbeddedSite, mongodb: openMongoSite, search: openSearchSite };
const PARTS = ["surface", ...Object.keys(SITES)];
/** Where releases have kept their configuration's schema. */
const SCHEMA_MODULES = ["dist/config/schema.js", "dist/cli/config/schema.js"];

const program = new Command("record-release")
  .description(
    "Runs a released commit, and saves what it stores and how it is called under test/release/fixtures.",
  )
  .argument("<commit>", "the released commit, which names the fixtures' folder")
  .option("--checkout <folder>", "a built checkout of it; by default one is made and built")
  .addOption(new Option("--only <parts...>", "what to record").choices(PARTS).default(PARTS))
  .parse();
const commit = program.args[0]!;
const options = program.opts<{ checkout?: string; only: string[] }>();

async function buildCheckout(): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), "sluice-checkout-"));
  execFileSync("git", ["clone", "--quiet", "--no-checkout", resolve(FIXTURES, "../../.."), folder]);
  execFileSync("git", ["checkout", "--quiet", commit], { cwd: folder });
  execFileSync("npm", ["ci"], { cwd: folder, stdio: "inherit" });
  execFileSync("npm", ["run", "build"], { cwd: folder, stdio: "inherit" });
  return folder;
}

async function recordSurface(checkout: string, release: string): Promise<void> {
  const module = SCHEMA_MODULES.map((path) => join(checkout, path)).find(existsSync);
  if (module === undefined)
    throw new Error(`${checkout} has none of ${SCHEMA_MODULES.join(", ")}. Is it built?`);
  const { configSchema } = (await import(pathToFileURL(module).href)) as { configSchema: z.ZodType };
  await writeJson(release, "surface.json", {
    ...(await servedSurface({ built: true })),
    commands: await commandLine({ built: true }),
    config: configKeys(configSchema),
    client: clientExports(checkout),
  });
}

const checkout = resolve(options.checkout ?? (await buildCheckout()));
const release = join(FIXTURES, commit);
process.env.SLUICE_DIST = join(checkout, "dist");
try {
  await mkdir(release, { recursive: true });
  if (options.only.includes("surface")) await recordSurface(checkout, release);
  for (const [name, open] of Object.entries(SITES).filter(([name]) => options.only.includes(name))) {
    const fixture = join(release, name);
    await mkdir(fixture, { recursive: true });
    const site = await open();
    await recordHistory(site, fixture).finally(() => site.stop());
  }
  console.log(`Recorded ${options.only.join(", ")} in ${release}`);
} finally {
  if (options.checkout === undefined) await rm(checkout, { recursive: true, force: true });
}
