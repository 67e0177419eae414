import { printable } from "./output.js";

const REDRAW_MS = 200;
const BAR_CELLS = 24;
const CLEAR_LINE = "\r\x1b[K";

/** How far a job has got. One whose size is unknown has no `share`, and gets its counts without the bar. */
export interface Standing {
  readonly share: number | undefined;
  readonly counts: readonly string[];
}

/** Keeps a progress bar below the messages on standard error. */
export abstract class ProgressLine {
  readonly #startedAtMs = performance.now();
  #timer: NodeJS.Timeout | undefined;

  protected abstract standing(): Standing;

  get seconds(): number {
    return (performance.now() - this.#startedAtMs) / 1000;
  }

  show(): void {
    this.#timer = setInterval(() => this.#draw(), REDRAW_MS).unref();
    this.#draw();
  }

  say(message: string): void {
    process.stderr.write(`${this.#timer ? CLEAR_LINE : ""}${printable(message)}\n`);
  }

  stop(): void {
    clearInterval(this.#timer);
    if (this.#timer) process.stderr.write(CLEAR_LINE);
    this.#timer = undefined;
  }

  #draw(): void {
    const { share, counts } = this.standing();
    const parts = share === undefined ? counts : [barOf(Math.min(1, share)), ...counts];
    process.stderr.write(CLEAR_LINE + parts.join("  ").slice(0, (process.stderr.columns || 80) - 1));
  }
}

function barOf(share: number): string {
  return `[${"#".repeat(Math.floor(share * BAR_CELLS)).padEnd(BAR_CELLS, "-")}] ${Math.floor(share * 100)}%`;
}
