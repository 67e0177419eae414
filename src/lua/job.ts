import type { Failure } from "../model/failure.js";
import type { Interruption } from "./sandbox/budget.js";
import type { Sandbox } from "./sandbox/sandbox.js";

/**
 * Work for the scheduler, in steps. The watchdog can end `step` and `pause` at any call or loop, so each changes
 * the job only at its end, and may be run again. V8 takes a stop only where a function is entered or a loop goes round,
 * so assignments with neither between them happen together. A step starts no I/O, and whatever it shares with the rest
 * of the process is `reused`.
 */
export interface Job {
  /** How many steps are done. */
  readonly position: number;
  readonly isDone: boolean;
  /** The script of the next step, by which jobs take turns. */
  readonly script: string;
  /** The size of the documents that the next step is given. */
  readonly inputBytes: number;
  /** The next step has this many times the time limit. One, unless it is given. */
  readonly timeLimits?: number;
  /** An interruption leaves the job as it was. */
  step(sandbox: Sandbox): Interruption | undefined;
  /** Other jobs run next, so it must let go of shared buffers. */
  pause(): void;
  /** The clock stopped the next step. The failure is the rest of a sentence about it. A job that stays put is run again. */
  timeOut(failure: Failure, starved: boolean): void;
  /** Hands the result to the caller. */
  settle(): void;
}
