import { type Failure, tooLarge } from "../../model/failure.js";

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

/** A trial that ended with no verdict. */
export class Interruption extends Error {}

export const NEEDS_WATCHDOG = new Interruption("The execution needs the watchdog");
export const OVERRAN = new Interruption("The execution needs the full limits");

/** What the running execution may still use. */
export class Budget {
  mode: Mode = "full";
  readonly #instructions: number;
  readonly #trialInstructions: number;
  #strides = 0;
  #startedMs = 0;

  constructor(instructions: number) {
    this.#instructions = instructions;
    this.#trialInstructions = Math.min(instructions, TRIAL_INSTRUCTIONS);
  }

  /** Returns after how many instructions to call `spend`. */
  start(): number {
    this.#strides = this.#startedMs = 0;
    if (this.mode === "full") return this.#instructions + 1;
    return this.mode === "guarded" ? this.#trialInstructions : Math.min(UNGUARDED_STRIDE, this.#instructions);
  }

  spend(): Failure | Interruption | undefined {
    if (this.mode === "full")
      return tooLarge(`it ran more than its limit of ${this.#instructions} instructions`);
    const spent =
      this.mode === "guarded" || (++this.#strides + 1) * UNGUARDED_STRIDE > this.#trialInstructions;
    return spent || this.isLate() ? OVERRAN : undefined;
  }

  /** The clock starts when it is first asked, which the shortest executions never do. */
  isLate(): boolean {
    if (this.mode !== "unguarded") return false;
    const nowMs = performance.now();
    this.#startedMs ||= nowMs;
    return nowMs - this.#startedMs > TRIAL_MS;
  }
}
