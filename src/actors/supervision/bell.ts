import type { Clock } from "../../model/environment.js";

/** Lets one loop sleep until there may be work. A ring between `reset` and `wait` is not missed. */
export class Bell {
  readonly #clock: Clock;
  #rung = false;
  #wake: (() => void) | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Since the last `reset`. */
  get hasRung(): boolean {
    return this.#rung;
  }

  ring(): void {
    this.#rung = true;
    this.#wake?.();
  }

  /** Call it before looking for work. */
  reset(): void {
    this.#rung = false;
  }

  /** Resolves on a ring, on the signal, or after the limit if there is one. */
  wait(limitMs: number | undefined, signal: AbortSignal): Promise<void> {
    if (this.#rung || signal.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const wake = (): void => {
        cancel?.();
        signal.removeEventListener("abort", wake);
        this.#wake = undefined;
        resolve();
      };
      const cancel = limitMs === undefined ? undefined : this.#clock.after(limitMs, wake);
      signal.addEventListener("abort", wake);
      this.#wake = wake;
    });
  }
}
