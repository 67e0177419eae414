import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, rmdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const SAMPLE_MS = 10;

/**
 * Holds Node processes to a limit of memory, one at a time. Where the kernel lets us make a memory cgroup inside our own,
 * the kernel kills what passes it. Elsewhere this does, on seeing that the process's anonymous resident memory has.
 */
export class MemoryCap implements Disposable {
  /** The most anonymous resident memory that was seen. */
  peakMiB = 0;
  readonly #limitMiB: number;
  readonly #cgroup: string | undefined;
  readonly #timer = setInterval(() => this.#sample(), SAMPLE_MS);
  #pid: number | undefined;

  constructor(limitMiB: number) {
    this.#limitMiB = limitMiB;
    this.#cgroup = makeCgroup(limitMiB * 2 ** 20);
  }

  get kind(): string {
    return this.#cgroup ? "a cgroup" : "a watch on resident memory, for lack of a cgroup";
  }

  /** With these the process joins the cgroup before it loads anything. What it had by then would stay outside. */
  get nodeArgs(): string[] {
    if (!this.#cgroup) return [];
    const procs = JSON.stringify(join(this.#cgroup, "cgroup.procs"));
    const script = `import { writeFileSync } from "node:fs"; writeFileSync(${procs}, String(process.pid));`;
    return ["--import", `data:text/javascript,${encodeURIComponent(script)}`];
  }

  watch(pid: number | undefined): void {
    this.#pid = pid;
  }

  #sample(): void {
    if (this.#pid === undefined) return;
    try {
      const status = readFileSync(`/proc/${this.#pid}/status`, "utf8");
      const usedMiB = Number(/^RssAnon:\s*(\d+)/m.exec(status)?.[1] ?? 0) / 1024;
      this.peakMiB = Math.max(this.peakMiB, usedMiB);
      if (!this.#cgroup && usedMiB > this.#limitMiB) process.kill(this.#pid, "SIGKILL");
    } catch {
      // It has ended, and its id may become another's.
      this.#pid = undefined;
    }
  }

  /** The process must have ended. */
  [Symbol.dispose](): void {
    clearInterval(this.#timer);
    if (this.#cgroup) rmdirSync(this.#cgroup);
  }
}

function makeCgroup(bytes: number): string | undefined {
  let folder: string | undefined;
  try {
    const own = readFileSync("/proc/self/cgroup", "utf8");
    const first = /^\d+:memory:(.*)$/m.exec(own)?.[1];
    const parent =
      first === undefined
        ? join("/sys/fs/cgroup", /^0::(.*)$/m.exec(own)![1]!)
        : join("/sys/fs/cgroup/memory", first);
    mkdirSync((folder = join(parent, `sluice-${randomBytes(4).toString("hex")}`)));
    const [limit, swap, swapBytes] =
      first === undefined
        ? (["memory.max", "memory.swap.max", 0] as const)
        : (["memory.limit_in_bytes", "memory.memsw.limit_in_bytes", bytes] as const);
    // Opened for update, so that a folder which is no memory cgroup fails here.
    writeFileSync(join(folder, limit), String(bytes), { flag: "r+" });
    if (existsSync(join(folder, swap))) writeFileSync(join(folder, swap), String(swapBytes));
    return folder;
  } catch {
    if (folder && existsSync(folder)) rmdirSync(folder);
    return undefined;
  }
}
