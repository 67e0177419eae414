import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { stringify } from "yaml";
import { freePort, LOOPBACK } from "./ports.js";
import { dyingWithParent } from "./server-process.js";
import { waitFor } from "./wait-for.js";

export interface RunOptions {
  readonly cwd?: string;
  readonly env?: Record<string, string | undefined>;
  /** Runs `dist` (or `$SLUICE_DIST`), not `src`. It is the default under `npm test`, which builds first. */
  readonly built?: boolean;
  readonly nodeArgs?: readonly string[];
}

export interface SluiceOptions extends Omit<RunOptions, "cwd"> {
  /** The config file, as an object or as YAML. Without it, Sluice runs on its defaults. */
  readonly config?: object | string;
  /** More arguments for `sluice serve`, such as `["--role", "worker"]`. */
  readonly args?: readonly string[];
  /** Files to put beside the config, such as `{ "programs/add.lua": source }`. */
  readonly files?: Record<string, string>;
  /** What must answer 200 before it counts as started. */
  readonly readyPath?: "/readyz" | "/livez";
}

export interface Exit {
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
}

const root = fileURLToPath(new URL("../..", import.meta.url));
const tsxLoader = pathToFileURL(createRequire(import.meta.url).resolve("tsx")).href;

/** Under vitest, `src` is bundled already: see `test/support/bundle-command.ts`. */
const fromSource = process.env.SLUICE_TEST_BUNDLE
  ? [process.env.SLUICE_TEST_BUNDLE]
  : ["--import", tsxLoader, join(root, "src/cli/main.ts")];

export function spawnSluice(args: readonly string[], options: RunOptions) {
  const { cwd, env, built = Boolean(process.env.SLUICE_TEST_BUILT), nodeArgs = [] } = options;
  const entry = built ? [join(process.env.SLUICE_DIST ?? join(root, "dist"), "cli/main.js")] : fromSource;
  const child = spawn(...dyingWithParent(process.execPath, [...nodeArgs, ...entry, ...args]), {
    cwd,
    env: { ...process.env, ...env },
  });
  const printed = { stdout: "", stderr: "" };
  child.stdout.setEncoding("utf8").on("data", (text: string) => (printed.stdout += text));
  child.stderr.setEncoding("utf8").on("data", (text: string) => (printed.stderr += text));
  const exited = new Promise<Exit>((resolve) =>
    child.once("close", (code, signal) => resolve({ code, signal })),
  );
  return { child, printed, exited };
}

/** Runs one `sluice` command to its end. */
export async function runSluice(args: readonly string[], options: RunOptions & { input?: string } = {}) {
  const { child, printed, exited } = spawnSluice(args, options);
  child.stdin.on("error", () => undefined).end(options.input);
  return { ...(await exited), ...printed };
}

/** Starts `sluice serve` on a free port, in a new folder, to which relative paths in the config refer. */
export async function startSluice(options: SluiceOptions = {}): Promise<SluiceProcess> {
  const folder = await mkdtemp(join(tmpdir(), "sluice-"));
  const sluice = new SluiceProcess(folder, await freePort(), options);
  try {
    await sluice.start();
  } catch (error) {
    await sluice.stop();
    throw error;
  }
  return sluice;
}

/** The real command as a child process. It keeps its folder and port when it is killed and started again. */
export class SluiceProcess {
  readonly folder: string;
  readonly port: number;
  readonly url: string;
  #options: SluiceOptions;
  #run:
    { child: ChildProcess; printed: { stdout: string; stderr: string }; exited: Promise<Exit> } | undefined;

  constructor(folder: string, port: number, options: SluiceOptions) {
    this.folder = folder;
    this.port = port;
    this.url = `http://${LOOPBACK}:${port}`;
    this.#options = options;
  }

  get pid(): number | undefined {
    return this.#run?.child.pid;
  }

  get running(): boolean {
    return this.#run?.child.exitCode === null && this.#run.child.signalCode === null;
  }

  /** The process ids of its parts, with `--cores`. */
  get parts(): number[] {
    const listed = execFileSync("ps", ["-A", "-o", "ppid=,pid="], { encoding: "utf8" }).trim().split("\n");
    const pairs = listed.map((line) => line.trim().split(/ +/).map(Number));
    return pairs.filter(([parent]) => parent === this.pid).map(([, pid]) => pid!);
  }

  /** All that the latest run has printed. */
  get output(): string {
    return this.#run ? this.#run.printed.stdout + this.#run.printed.stderr : "";
  }

  /** Starts it, or starts it again after `kill`, with any options changed. */
  async start(changes: SluiceOptions = {}): Promise<void> {
    if (this.running) throw new Error("Sluice is running already");
    this.#options = { ...this.#options, ...changes };
    const { config, args = [], readyPath = "/readyz" } = this.#options;
    const files = { ...this.#options.files };
    const serve = ["serve", "--port", String(this.port), ...args];
    if (config !== undefined) {
      files["sluice.yaml"] = typeof config === "string" ? config : stringify(config);
      serve.push("--config", join(this.folder, "sluice.yaml"));
    }
    for (const [name, text] of Object.entries(files)) {
      await mkdir(dirname(join(this.folder, name)), { recursive: true });
      await writeFile(join(this.folder, name), text);
    }
    this.#run = spawnSluice(serve, { ...this.#options, cwd: this.folder });
    try {
      await waitFor("Sluice to start", async () => (await this.get(readyPath)).status === 200, {
        hopeless: () => (this.running ? undefined : "it exited"),
      });
    } catch (cause) {
      await this.kill();
      throw new Error(`${(cause as Error).message}. It printed:\n${this.output.slice(-4000)}`, { cause });
    }
  }

  /** Sends a signal and does not wait: SIGSTOP freezes it, SIGCONT wakes it. */
  signal(signal: NodeJS.Signals): void {
    this.#run?.child.kill(signal);
  }

  /** Resolves once it has exited. SIGTERM lets it drain. */
  async kill(signal: NodeJS.Signals = "SIGKILL"): Promise<Exit | undefined> {
    this.signal(signal);
    return this.#run?.exited;
  }

  /** Kills it and removes its folder. */
  async stop(): Promise<void> {
    await this.kill();
    await rm(this.folder, { recursive: true, force: true });
  }

  get(path: string, headers?: Record<string, string>): Promise<Answer> {
    return this.#request(path, { headers });
  }

  /** Sends text as it is, and anything else as JSON. */
  post(path: string, body: unknown, headers?: Record<string, string>): Promise<Answer> {
    return this.#request(path, {
      method: "POST",
      headers: { "content-type": "application/json", ...headers },
      body: typeof body === "string" ? body : JSON.stringify(body),
    });
  }

  async #request(path: string, init: RequestInit): Promise<Answer> {
    const reply = await fetch(this.url + path, init);
    const text = await reply.text();
    const isJson = text !== "" && reply.headers.get("content-type")?.includes("json");
    return {
      status: reply.status,
      headers: reply.headers,
      text,
      body: isJson ? JSON.parse(text) : undefined,
    };
  }
}

export interface Answer {
  readonly status: number;
  readonly headers: Headers;
  readonly text: string;
  /** The text parsed, where it is JSON. */
  readonly body: unknown;
}
