import type { Environment } from "../model/environment.js";

export interface Watermarks {
  readonly highBytes: number;
  readonly lowBytes: number;
}

export interface MemoryGauge {
  /** Garbage included. */
  usedBytes(): number;
  collectGarbage(): void;
}

const SAMPLE_MS = 50;
/** Collections take at most one part in this many of the time. */
const COLLECTION_SPACING = 10;

/** Says when to refuse new work: from the high watermark until use is back under the low one. */
export class MemoryWatch {
  readonly #watermarks: Watermarks;
  readonly #gauge: MemoryGauge;
  readonly #environment: Environment;
  #short = false;
  #nextSampleMs = 0;
  #nextCollectionMs = 0;

  constructor(watermarks: Watermarks, gauge: MemoryGauge, environment: Environment) {
    this.#watermarks = watermarks;
    this.#gauge = gauge;
    this.#environment = environment;
  }

  get usedBytes(): number {
    return this.#gauge.usedBytes();
  }

  /** Samples when it is asked, so that an idle process needs no timer. */
  isShort(nowMs: number): boolean {
    if (nowMs >= this.#nextSampleMs) this.#sample(nowMs);
    return this.#short;
  }

  #sample(nowMs: number): void {
    const { clock, logger } = this.#environment;
    this.#nextSampleMs = nowMs + SAMPLE_MS;
    const limitBytes = this.#short ? this.#watermarks.lowBytes : this.#watermarks.highBytes;
    // Garbage must not refuse work, and a process that refuses everything would never collect by itself.
    if (this.usedBytes > limitBytes && nowMs >= this.#nextCollectionMs) {
      this.#gauge.collectGarbage();
      this.#nextCollectionMs = nowMs + (clock.elapsedMs() - nowMs) * COLLECTION_SPACING;
    }
    const { usedBytes } = this;
    const short = usedBytes > limitBytes;
    if (short === this.#short) return;
    this.#short = short;
    if (short) logger.warn({ usedBytes, limitBytes }, "Memory is over the high watermark; refusing new work");
    else logger.info({ usedBytes, limitBytes }, "Memory is under the low watermark; taking work again");
  }
}
