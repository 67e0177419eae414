import { type Failure, tooLarge } from "../../model/failure.js";
import type { Engine } from "../engines/engine.js";

/**
 * An execution has no effects, so it can be tried cheaply first and run again if that was not enough.
 *
 * - `unguarded`: a trial with no watchdog, which costs a thread to set. The count hook watches the time, and
 *   library functions that could outlast it give up.
 * - `guarded`: a trial under the watchdog.
 * - `full`: under the watchdog, with the configured limits. Only this mode fails an execution for its budget.
 */
export type Mode = "unguarded" | "guarded" | "full";

export const TRIAL_MS = 5;
const TRIAL_INSTRUCTIONS = 50_000;
/** One instruction can copy megabytes, so without the watchdog the clock is read often. */
const UNGUARDED_STRIDE = 48;
const WATCHED_STRIDE = 10_000;
/** Checked at each stride. No trial gets this deep, so the verdict does not depend on the mode. */
const MAX_CALL_DEPTH = 30_000;

export const STACK_OVERFLOW = tooLarge("stack overflow: its calls nest too deeply");

/** A trial that ended with no verdict. */
export class Interruption extends Error {}

export const NEEDS_WATCHDOG = new Interruption("The execution needs the watchdog");
export const OVERRAN = new Interruption("The execution needs the full limits");

/** What the running execution may still use. */
export class Budget {
  mode: Mode = "full";
  readonly #lua: Engine;
  readonly #instructions: number;
  /** Instructions left when the hook was last called. */
  #left = 0;
  #stride = 0;
  #startedMs = 0;

  constructor(lua: Engine, instructions: number) {
    this.#lua = lua;
    this.#instructions = instructions;
  }

  start(): void {
    const { mode } = this;
    this.#startedMs = mode === "guarded" ? performance.now() : 0;
    this.#left = mode === "full" ? this.#instructions + 1 : Math.min(this.#instructions, TRIAL_INSTRUCTIONS);
    this.#stride = Math.min(this.#left, mode === "unguarded" ? UNGUARDED_STRIDE : WATCHED_STRIDE);
    this.#lua.countInstructions(this.#stride);
  }

  /** For the count hook: why the execution must end, if it must. */
  spend(): Failure | Interruption | undefined {
    this.#left -= this.#stride;
    if (this.mode !== "full") {
      if (this.#left < this.#stride || this.isLate()) return OVERRAN;
    } else if (this.#left <= 0) {
      return tooLarge(`it ran more than its limit of ${this.#instructions} instructions`);
    } else if (this.#lua.isDeeperThan(MAX_CALL_DEPTH)) {
      return STACK_OVERFLOW;
    } else if (this.#left < this.#stride) {
      this.#lua.countInstructions((this.#stride = this.#left));
    }
    return undefined;
  }

  /** Gives back part of what a helper has spent. A trial gets none, and so only reaches the full limits sooner. */
  refund(instructions: number): void {
    if (this.mode === "full") this.#left += instructions;
  }

  /** A trial that ends here spares the state a reset. Unguarded, the clock starts when it is first asked. */
  isLate(): boolean {
    if (this.mode === "full") return false;
    const nowMs = performance.now();
    this.#startedMs ||= nowMs;
    return nowMs - this.#startedMs > TRIAL_MS;
  }
}
