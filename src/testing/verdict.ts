import type { Difference } from "./differences.js";

/** How one case went. */
export interface Verdict {
  readonly name: string;
  readonly passed: boolean;
  /** The file and line of the step at which it failed. */
  readonly at?: string | undefined;
  readonly error?: string | undefined;
  readonly differences?: readonly Difference[] | undefined;
  /** What its programs gave to `print`. */
  readonly printed?: readonly string[] | undefined;
}

const MAX_PRINTED_LINES = 1000;

/** Gathers what the programs of one case print. */
export class Printout {
  #lines: string[] = [];
  #dropped = 0;

  readonly add = (lines: readonly string[]): void => {
    const kept = lines.slice(0, MAX_PRINTED_LINES - this.#lines.length);
    this.#lines.push(...kept);
    this.#dropped += lines.length - kept.length;
  };

  /** Gives the lines so far, if there are any, and forgets them. */
  take(): string[] | undefined {
    const lines = this.#dropped > 0 ? [...this.#lines, `… and ${this.#dropped} more lines`] : this.#lines;
    this.#lines = [];
    this.#dropped = 0;
    return lines.length > 0 ? lines : undefined;
  }
}
