// Installs Sluice in empty folders, from `npm pack` and from a git URL, and uses each as a newcomer would.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import type { Browser } from "playwright-core";
import { launchChromium } from "./servers/chromium.js";
import { dyingWithParent } from "./servers/server-process.js";
import { waitFor } from "./servers/wait-for.js";

const COMMAND_TIMEOUT_MS = 600_000;
const URI = "sink://local/shop/counters/s:visits";

/** The expected error shows that the types arrived, and are not `any`. */
const CONSUMER = `import { SluiceClient } from "sluice";

const sluice = new SluiceClient({ url: process.argv[2] });
const counters = sluice.dataset<{ n: number }>("sink://local/shop/counters");
const program = { source: "return function(c, i) c = c or {} c.n = (c.n or 0) + i.n return c end" };
await counters.merge("visits", { n: 1 }, { program });
await counters.merge("visits", { n: 2 }, { program, completion: "RETURN_AFTER_ACCEPTED" });
await sluice.flush("local");
console.log(String((await counters.read("visits"))?.n));

// @ts-expect-error
export const wrong = () => counters.upsert("visits", { n: "text" });
`;

const TSCONFIG = {
  compilerOptions: { strict: true, module: "NodeNext", target: "ES2022", lib: ["ES2022"], types: [] },
  files: ["consumer.ts"],
};

const root = fileURLToPath(new URL("..", import.meta.url));

function run(cwd: string, program: string, ...args: string[]): Promise<string> {
  return new Promise((resolve, reject) => {
    execFile(program, args, { cwd, timeout: COMMAND_TIMEOUT_MS }, (error, stdout) =>
      error ? reject(new Error(`In ${cwd}: ${error.message}${stdout}`)) : resolve(stdout),
    );
  });
}

async function tarball(scratch: string): Promise<string> {
  const printed = await run(root, "npm", "pack", "--loglevel=error", "--pack-destination", scratch);
  return join(scratch, printed.trim().split("\n").at(-1)!);
}

/** A repository of the files as they are now, committed or not. */
async function gitUrl(scratch: string): Promise<string> {
  const repository = join(scratch, "sluice.git");
  const settings = ["user.name=Sluice", "user.email=sluice@localhost", "commit.gpgsign=false"];
  const git = [
    "--git-dir",
    repository,
    "--work-tree",
    root,
    ...settings.flatMap((setting) => ["-c", setting]),
  ];
  await run(scratch, "git", "init", "--bare", repository);
  await run(root, "git", ...git, "add", "--all");
  await run(root, "git", ...git, "commit", "--no-verify", "--message", "Sluice");
  return `git+${pathToFileURL(repository).href}`;
}

async function install(folder: string, source: string): Promise<void> {
  await mkdir(folder);
  await writeFile(join(folder, "package.json"), JSON.stringify({ type: "module" }));
  await run(folder, "npm", "install", "--prefer-offline", "--no-audit", "--no-fund", source);
  await writeFile(join(folder, "consumer.ts"), CONSUMER);
  await writeFile(join(folder, "tsconfig.json"), JSON.stringify(TSCONFIG));
}

async function use(folder: string, browser: Browser): Promise<void> {
  const command = join(folder, "node_modules/.bin/sluice");
  const { version } = JSON.parse(await readFile(join(root, "package.json"), "utf8")) as { version: string };
  assert.equal((await run(folder, command, "--version")).trim(), version);
  await run(folder, process.execPath, join(root, "node_modules/typescript/bin/tsc"));

  const server = spawn(...dyingWithParent(command, ["serve", "--port", "0"]), { cwd: folder });
  const exited = once(server, "close");
  let printed = "";
  for (const stream of [server.stdout, server.stderr]) stream.on("data", (bytes) => (printed += bytes));
  try {
    const url = await waitFor("Sluice to listen", () => /listening on (\S+)\n/.exec(printed)?.[1], {
      hopeless: () => (server.exitCode === null ? undefined : `it exited, and printed:\n${printed}`),
    });
    assert.equal(await run(folder, process.execPath, "consumer.js", url), "3\n");
    const page = await browser.newPage();
    page.setDefaultTimeout(120_000);
    await page.goto(`${url}/#uri=${encodeURIComponent(URI)}`);
    assert.equal(await page.getByLabel("Document").textContent(), '{\n  "n": 3\n}');
    assert.equal(await page.locator(".state.current").count(), 1);
    await page.close();
  } finally {
    server.kill("SIGTERM");
    await exited;
  }
  assert.equal(server.exitCode, 0, printed);
}

const scratch = await mkdtemp(join(tmpdir(), "sluice-package-"));
try {
  await using browser = await launchChromium();
  const outcomes = await Promise.allSettled(
    Object.entries({ tarball, git: gitUrl }).map(async ([name, source]) => {
      const folder = join(scratch, name);
      await install(folder, await source(scratch));
      await use(folder, browser);
      const seconds = Math.round(performance.now() / 1000);
      console.log(
        `From ${name}: it serves, merges and shows the console, and the client has its types (${seconds} s)`,
      );
    }),
  );
  for (const outcome of outcomes.filter((settled) => settled.status === "rejected")) {
    console.error(outcome.reason);
    process.exitCode = 1;
  }
} finally {
  await rm(scratch, { recursive: true, force: true });
}
