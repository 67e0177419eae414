import { type Cause, NO_CAUSE } from "../model/effects.js";
import type { MergeChain, MergeStep } from "./merger.js";

/** Finds a chain's executions by their position, which only rises. Stopping it at any point does no harm. */
export class ChainCursor {
  readonly #steps: MergeChain["steps"];
  /** A step, and the position of its first execution. */
  #at = { index: 0, start: 0 };

  constructor(steps: MergeChain["steps"]) {
    this.#steps = steps;
  }

  /** Of the position that was last asked for. */
  causeAt(position: number): Cause {
    const { index, start } = this.#at;
    const step = this.#steps[index];
    return (step && "length" in step ? step.causeAt(position - start) : step?.cause) ?? NO_CAUSE;
  }

  /** Undefined past the end. */
  at(position: number): MergeStep | undefined {
    for (;;) {
      const { index, start } = this.#at;
      const step = this.#steps[index];
      if (step === undefined) return undefined;
      const within = position - start;
      if (!("length" in step)) {
        if (within === 0) return step;
      } else if (within < step.length) {
        return {
          program: step.program,
          incoming: step.incomingAt(within),
          observedAtMs: step.timeAt(within),
        };
      }
      this.#at = { index: index + 1, start: start + ("length" in step ? step.length : 1) };
    }
  }
}
