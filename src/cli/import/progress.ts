import { ProgressLine, type Standing } from "../progress-line.js";

/** Counts an import. */
export class Progress extends ProgressLine {
  readBytes = 0;
  written = 0;
  failed = 0;
  readonly #totalBytes: number | undefined;

  /** A pipe has no size. */
  constructor(totalBytes: number | undefined, shown: boolean) {
    super();
    this.#totalBytes = totalBytes;
    if (shown) this.show();
  }

  protected standing(): Standing {
    const counts = [`${count(this.written)} rows`, `${count(Math.round(this.written / this.seconds))}/s`];
    if (this.failed > 0) counts.push(`${count(this.failed)} failed`);
    return { share: this.#totalBytes ? this.readBytes / this.#totalBytes : undefined, counts };
  }
}

export function count(value: number): string {
  return value.toLocaleString("en-US");
}
