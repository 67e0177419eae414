import { memoryMiB } from "../bench/process-usage.js";
import { MEMORY_LIMIT_MIB } from "../bench/report.js";
import type { Figure, Settings } from "../bench/workload.js";

const SAMPLE_MS = 20;

/** Heap, buffers and Lua, without mapped files. The kernel keeps no high-water mark of that, so this samples it. */
export class AnonymousMemory implements Disposable {
  /** Whatever is launched with these is watched, in place of the process before it. */
  readonly settings: Settings;
  readonly #timer = setInterval(() => this.#sample(), SAMPLE_MS);
  #pid: number | undefined;
  #peakMiB: number | undefined;

  constructor(settings: Settings) {
    this.settings = { ...settings, onLaunch: (pid) => (this.#pid = pid) };
  }

  /** The peak since the last call. */
  takePeak(when: string): Figure {
    this.#sample();
    const value = this.#peakMiB ?? NaN;
    this.#peakMiB = undefined;
    return {
      label: `peak anonymous memory, ${when}`,
      value,
      unit: " MiB",
      must: MEMORY_LIMIT_MIB,
      atMost: true,
    };
  }

  #sample(): void {
    const now = this.#pid === undefined ? NaN : memoryMiB(this.#pid, "RssAnon");
    if (now > (this.#peakMiB ?? 0)) this.#peakMiB = now;
  }

  [Symbol.dispose](): void {
    clearInterval(this.#timer);
  }
}
