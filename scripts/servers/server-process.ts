import { type ChildProcess, spawn } from "node:child_process";
import { chmodSync, closeSync, mkdirSync, mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { findOnPath, requireTool } from "./install.js";
import { waitFor } from "./wait-for.js";

export const NOBODY = 65534;
export const isRoot = process.getuid?.() === 0;

/** Holds the data and logs of every server. It is outside the home folder, which `nobody` may not enter. */
export const runFolder = join(tmpdir(), `sluice-servers-${process.getuid?.() ?? "user"}`);

/** Given for a shared server only, which has a fixed place and outlives the process that starts it. */
export interface SharedPlace {
  readonly folder: string;
  readonly port: number;
}

export interface ServerCommand {
  readonly name: string;
  readonly program: string;
  readonly args: readonly string[];
  readonly env?: Record<string, string>;
  readonly folder: string;
  readonly shared?: boolean;
  /** For a server that refuses to run as root. */
  readonly unprivileged?: boolean;
  readonly isReady: () => Promise<unknown>;
}

/** Signals a process and its children. Returns false when none is left. */
export function signalGroup(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(-pid, signal);
  } catch {
    return false;
  }
}

/** Has the kernel kill a child whose parent dies, where it can, so that a killed test run leaves nothing. */
export function dyingWithParent(program: string, args: readonly string[]): [string, string[]] {
  const setpriv = findOnPath("setpriv");
  return setpriv ? [setpriv, ["--pdeathsig", "KILL", program, ...args]] : [program, [...args]];
}

const owned = new Set<ServerProcess>();
const ownedFolders = new Set<string>();
process.once("exit", () => {
  for (const server of owned) server.signal("SIGKILL");
  for (const folder of ownedFolders) rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
});

/** One process of a real server. It keeps its folder and ports, so it can be killed and started again. */
export class ServerProcess {
  readonly logFile: string;
  readonly #command: ServerCommand;
  #child: ChildProcess | undefined;
  #ended: Promise<unknown> = Promise.resolve();

  constructor(command: ServerCommand) {
    this.#command = command;
    this.logFile = join(command.folder, `${command.name}.log`);
  }

  get pid(): number | undefined {
    return this.#child?.pid;
  }

  /** Resolves once the server answers. */
  async start(): Promise<void> {
    const { name, folder, env, shared, isReady } = this.#command;
    if (this.#child) throw new Error(`${name} is running already`);
    const log = openSync(this.logFile, "a");
    const child = spawn(...this.#commandLine(), {
      cwd: folder,
      env: { ...process.env, ...env },
      stdio: ["ignore", log, log],
      detached: true,
    });
    closeSync(log);
    this.#child = child;
    this.#ended = new Promise((resolve) => child.once("exit", resolve).once("error", resolve)).then(() => {
      this.#child = undefined;
      owned.delete(this);
    });
    owned.add(this);
    child.unref();
    const hopeless = () => (this.#child ? undefined : `it exited. Its log ends:\n${this.log().slice(-3000)}`);
    await waitFor(`${name} to start`, isReady, { timeoutMs: 240_000, intervalMs: 200, hopeless });
    if (shared) owned.delete(this);
  }

  /** Sends a signal and does not wait: SIGSTOP freezes the server, SIGCONT wakes it. */
  signal(signal: NodeJS.Signals): void {
    if (this.pid !== undefined) signalGroup(this.pid, signal);
  }

  /** Resolves once the process has ended. */
  async kill(signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
    this.#child?.ref();
    this.signal(signal);
    await this.#ended;
  }

  async restart(signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
    await this.kill(signal);
    await this.start();
  }

  log(): string {
    return readFileSync(this.logFile, "utf8");
  }

  #commandLine(): [string, string[]] {
    const { program, args, shared, unprivileged } = this.#command;
    const line: [string, string[]] = shared ? [program, [...args]] : dyingWithParent(program, args);
    return unprivileged ? asUnprivileged(...line) : line;
  }
}

export function asUnprivileged(program: string, args: readonly string[]): [string, string[]] {
  if (!isRoot) return [program, [...args]];
  const identity = [`--reuid=${NOBODY}`, `--regid=${NOBODY}`, "--clear-groups"];
  return [requireTool("setpriv"), [...identity, program, ...args]];
}

/** The processes and the folder of one deployment, which end together. */
export class Deployment {
  readonly folder: string;
  readonly #shared: boolean;
  readonly #processes: ServerProcess[] = [];

  private constructor(name: string, place: SharedPlace | undefined) {
    mkdirSync(place?.folder ?? runFolder, { recursive: true });
    this.folder = place?.folder ?? mkdtempSync(join(runFolder, `${name}-`));
    for (const folder of [runFolder, this.folder]) chmodSync(folder, 0o755);
    this.#shared = place !== undefined;
    if (!place) ownedFolders.add(this.folder);
  }

  /** Leaves nothing behind when `build` fails. */
  static async launch<T extends object>(
    name: string,
    place: SharedPlace | undefined,
    build: (deployment: Deployment) => Promise<T>,
  ): Promise<T & Stoppable> {
    const deployment = new Deployment(name, place);
    try {
      return { ...(await build(deployment)), folder: deployment.folder, stop: () => deployment.#stop() };
    } catch (error) {
      await deployment.#stop();
      throw error;
    }
  }

  add(command: Omit<ServerCommand, "folder" | "shared">): ServerProcess {
    const server = new ServerProcess({ ...command, folder: this.folder, shared: this.#shared });
    this.#processes.push(server);
    return server;
  }

  async #stop(): Promise<void> {
    await Promise.all(this.#processes.map((server) => server.kill()));
    await rm(this.folder, { recursive: true, force: true, maxRetries: 5 });
    ownedFolders.delete(this.folder);
  }
}

export interface Stoppable {
  readonly folder: string;
  /** Kills every process and removes the data. */
  readonly stop: () => Promise<void>;
}

/** As PEM text. */
export interface ServerCertificate {
  readonly ca: string;
  readonly cert: string;
  readonly key: string;
}
