import { printable } from "../output.js";

const REDRAW_MS = 200;
const BAR_CELLS = 24;
const CLEAR_LINE = "\r\x1b[K";

/** Counts an import, and keeps a progress bar below the messages on standard error. */
export class Progress {
  readBytes = 0;
  written = 0;
  failed = 0;
  readonly #totalBytes: number | undefined;
  readonly #startedAtMs = performance.now();
  readonly #timer: NodeJS.Timeout | undefined;

  /** A pipe has no size, so it gets the counts without the bar. */
  constructor(totalBytes: number | undefined, shown: boolean) {
    this.#totalBytes = totalBytes;
    if (!shown) return;
    this.#timer = setInterval(() => this.#draw(), REDRAW_MS).unref();
    this.#draw();
  }

  get seconds(): number {
    return (performance.now() - this.#startedAtMs) / 1000;
  }

  say(message: string): void {
    process.stderr.write(`${this.#timer ? CLEAR_LINE : ""}${printable(message)}\n`);
  }

  stop(): void {
    clearInterval(this.#timer);
    if (this.#timer) process.stderr.write(CLEAR_LINE);
  }

  #draw(): void {
    const parts = [`${count(this.written)} rows`, `${count(Math.round(this.written / this.seconds))}/s`];
    if (this.failed > 0) parts.push(`${count(this.failed)} failed`);
    if (this.#totalBytes) {
      const share = Math.min(1, this.readBytes / this.#totalBytes);
      parts.unshift(
        `[${"#".repeat(Math.floor(share * BAR_CELLS)).padEnd(BAR_CELLS, "-")}] ${Math.floor(share * 100)}%`,
      );
    }
    process.stderr.write(CLEAR_LINE + parts.join("  ").slice(0, (process.stderr.columns || 80) - 1));
  }
}

export function count(value: number): string {
  return value.toLocaleString("en-US");
}
