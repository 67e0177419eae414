import { overloaded } from "../model/failure.js";
import type { FullStores } from "../http/full-stores.js";
import type { MemoryWatch } from "./memory-watch.js";
import { Problem, problemOf } from "../http/problem.js";
import type { Transfers } from "../http/transfers.js";

const DRAINING = new Problem(503, "This process is shutting down. Nothing was written; try again.", {
  code: "UNAVAILABLE",
  retryable: true,
  // Tells a gateway to take the same request to another engine.
  draining: true,
});
const SHORT_OF_MEMORY = problemOf(
  overloaded("Memory is over the watermark (memory.high_watermark). Nothing was written; try again."),
  503,
);

/** A larger body may itself have taken memory over the watermark. Refused for that, it would be on every try. */
const LARGE_BODY_BYTES = 4 * 1024 * 1024;

/** Lets new work into the process or turns it away, and knows when all that it let in has been answered. */
export class Admission {
  readonly memory: MemoryWatch;
  readonly transfers: Transfers;
  readonly fullStores: FullStores;
  readonly refused = { draining: 0, memory: 0, transfers: 0 };
  /** Readiness fails from here on, so that a load balancer can turn away before work is refused. */
  leaving = false;
  #closed = false;
  #admitted = 0;
  #onDrained: (() => void) | undefined;

  constructor(memory: MemoryWatch, transfers: Transfers, fullStores: FullStores) {
    this.memory = memory;
    this.transfers = transfers;
    this.fullStores = fullStores;
  }

  get admitted(): number {
    return this.#admitted;
  }

  get closed(): boolean {
    return this.#closed;
  }

  refusal(nowMs: number): Problem | undefined {
    if (this.#closed) {
      this.refused.draining++;
      return DRAINING;
    }
    if (this.memory.isShort(nowMs)) {
      this.refused.memory++;
      return SHORT_OF_MEMORY;
    }
    const noRoom = this.transfers.refusal();
    if (noRoom) this.refused.transfers++;
    return noRoom;
  }

  /** The drain may have begun while a body was on its way, or the requests that came with it have taken the memory. */
  lateRefusal(nowMs: number, bodyBytes: number): Problem | undefined {
    if (this.#closed) return this.refusal(nowMs);
    if (!this.memory.isShort(nowMs) || bodyBytes > LARGE_BODY_BYTES) return undefined;
    this.refused.memory++;
    return SHORT_OF_MEMORY;
  }

  enter(): void {
    this.#admitted++;
  }

  leave(): void {
    if (--this.#admitted === 0) this.#onDrained?.();
  }

  /** Refuses from now on, and resolves when everything admitted has its answer. */
  close(): Promise<void> {
    this.leaving = this.#closed = true;
    return new Promise((resolve) => (this.#admitted === 0 ? resolve() : (this.#onDrained = resolve)));
  }
}
