import PQueue from "p-queue";
import type { Clock } from "../../model/environment.js";

// Two, so that one slow collection never holds up all the others.
const NARROWEST = 2;
const NEVER_SLOW_MS = 100;
const ALWAYS_SLOW_MS = 1000;
const SLOW_FACTOR = 4;

/** Bounds the backend calls in flight. It halves when the backend slows or refuses, and grows back by one. */
export class CallWindow {
  readonly max: number;
  readonly #clock: Clock;
  readonly #queue: PQueue;
  #usualMs = NEVER_SLOW_MS / SLOW_FACTOR;
  #shrunkAtMs = -Infinity;
  #goodCalls = 0;

  constructor(clock: Clock, max: number, onIdle: () => void) {
    this.max = max;
    this.#clock = clock;
    this.#queue = new PQueue({ concurrency: max });
    this.#queue.on("idle", onIdle);
  }

  get size(): number {
    return this.#queue.concurrency;
  }

  get inFlight(): number {
    return this.#queue.pending;
  }

  get waiting(): number {
    return this.#queue.size;
  }

  /** The call says whether the backend showed strain. */
  schedule(call: () => Promise<boolean>): void {
    void this.#queue.add(async () => {
      const startMs = this.#clock.elapsedMs();
      this.#adapt(startMs, await call());
    });
  }

  #adapt(startMs: number, strained: boolean): void {
    const endMs = this.#clock.elapsedMs();
    const tookMs = endMs - startMs;
    const slow = tookMs > Math.min(ALWAYS_SLOW_MS, Math.max(NEVER_SLOW_MS, this.#usualMs * SLOW_FACTOR));
    this.#usualMs += (tookMs - this.#usualMs) / 16;
    if (strained || slow) {
      // Calls that were already in flight at the last shrink report the same trouble.
      if (startMs < this.#shrunkAtMs) return;
      this.#shrunkAtMs = endMs;
      this.#goodCalls = 0;
      this.#queue.concurrency = Math.max(Math.min(NARROWEST, this.max), this.size >> 1);
    } else if (this.size < this.max && ++this.#goodCalls >= this.size) {
      this.#goodCalls = 0;
      this.#queue.concurrency = this.size + 1;
    }
  }
}
