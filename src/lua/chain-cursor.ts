import { type Cause, NO_CAUSE } from "../model/effects.js";
import type { MergeChain, MergeStep } from "./merger.js";
import { sumMerges } from "./summed-merges.js";

/** Finds a chain's executions by their position, which only rises. Stopping it at any point does no harm. */
export class ChainCursor {
  readonly #steps: MergeChain["steps"];
  /** A step, and the position of its first execution. */
  #at = { index: 0, start: 0 };
  /** How many executions the one that was last asked for stands for. */
  span = 1;

  constructor(steps: MergeChain["steps"]) {
    this.#steps = steps;
  }

  /** Of the position that was last asked for. Of several, that of the longest chain, since a deep flush goes by hops. */
  causeAt(position: number): Cause {
    const { index, start } = this.#at;
    const step = this.#steps[index];
    if (!step || !("length" in step)) return step?.cause ?? NO_CAUSE;
    let cause = step.causeAt(position - start) ?? NO_CAUSE;
    for (let later = 1; later < this.span; later++) {
      const other = step.causeAt(position - start + later);
      if (other && other.hops > cause.hops) cause = other;
    }
    return cause;
  }

  /** As `at`, but with as many of the following executions summed into it as its program allows. */
  summedAt(position: number, maySum: boolean): MergeStep | undefined {
    const single = this.at(position);
    const step = this.#steps[this.#at.index];
    const summed =
      maySum && step && "length" in step ? sumMerges(step, position - this.#at.start) : undefined;
    this.span = summed?.count ?? 1;
    if (summed && single) return { ...single, incoming: summed.incoming };
    // The document of `single` does not outlive the reading of the others.
    return single?.program.sums ? this.at(position) : single;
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
