import type { MergeSeries, MergeStep } from "../../lua/merger.js";
import { invariant } from "../../model/invariant.js";
import type { Program } from "../../model/operation.js";
import type { Series } from "./task.js";

/** One task's part of a chain. */
export interface Link {
  /** The task's place in the run. */
  readonly index: number;
  /** The position of its first execution in the chain. */
  readonly position: number;
  /** How many of its first operations had been applied before, and are left out. */
  readonly skipped: number;
}

/** Merges that are admitted and wait for Lua, and the tasks that they are of. */
export class PendingChain {
  readonly steps: (MergeStep | MergeSeries)[] = [];
  readonly links: Link[] = [];
  /** The transaction sources among them. */
  sources: Set<string> | undefined;
  #executions = 0;

  addMerge(index: number, step: MergeStep): void {
    this.links.push({ index, position: this.#executions++, skipped: 0 });
    this.steps.push(step);
  }

  addSeries(index: number, series: Series, program: Program, skipped: number): void {
    const length = series.length - skipped;
    this.links.push({ index, position: this.#executions, skipped });
    this.#executions += length;
    this.steps.push({
      program,
      length,
      incomingAt: (at) => series.incomingAt(skipped + at),
      timeAt: (at) => series.timeAt(skipped + at),
      causeAt: (at) => series.causeAt(skipped + at),
    });
  }

  /** The task of an execution, and how many of that task's operations come before it. */
  placeOf(position: number): { index: number; within: number } {
    const link = this.links.findLast((each) => each.position <= position);
    invariant(link, "each execution of a chain is a task's");
    return { index: link.index, within: link.skipped + position - link.position };
  }
}
