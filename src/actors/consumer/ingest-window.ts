import { invariant } from "../../model/invariant.js";

/** With its address actor and its commit, a record in flight takes several times the bytes that count here. */
export const DEFAULT_WINDOW_LIMITS = {
  /** Records that are decoded and not yet resolved. */
  maxRecords: 30_000,
  maxBytes: 44 * 1024 * 1024,
  /** Records that are fetched and not yet decoded. */
  maxReadAheadBytes: 8 * 1024 * 1024,
};

export type WindowLimits = Readonly<typeof DEFAULT_WINDOW_LIMITS>;

/**
 * Bounds what all the partition consumers of a process hold, however many they are. The limits go to whoever comes
 * first. A quarter as much again is divided equally, so that stuck partitions cannot starve the others.
 */
export class IngestWindow {
  readonly limits: WindowLimits;
  readonly #waiters = new Set<() => void>();
  records = 0;
  bytes = 0;
  /** Since the start. */
  takenBytes = 0;
  readAheadBytes = 0;
  shares = 0;

  constructor(limits: Partial<WindowLimits> = {}) {
    this.limits = { ...DEFAULT_WINDOW_LIMITS, ...limits };
  }

  /** Calls back once, when anything is released. */
  wait(wake: () => void): void {
    this.#waiters.add(wake);
  }

  release(records: number, bytes: number): void {
    this.records -= records;
    this.bytes -= bytes;
    if (this.#waiters.size === 0) return;
    const waiters = [...this.#waiters];
    this.#waiters.clear();
    for (const wake of waiters) wake();
  }
}

/** What one partition holds of the window. */
export class WindowShare {
  readonly #window: IngestWindow;
  #records = 0;
  #bytes = 0;

  constructor(window: IngestWindow) {
    this.#window = window;
    window.shares++;
  }

  get bytes(): number {
    return this.#bytes;
  }

  get hasRoom(): boolean {
    const { records, bytes, shares, limits } = this.#window;
    if (records < limits.maxRecords && bytes < limits.maxBytes) return true;
    // Every share may overshoot by a record, which adds up over many partitions of large records.
    if (records >= 2 * limits.maxRecords || bytes >= 2 * limits.maxBytes) return false;
    return this.#records * 4 * shares < limits.maxRecords && this.#bytes * 4 * shares < limits.maxBytes;
  }

  take(bytes: number): void {
    this.#records++;
    this.#bytes += bytes;
    this.#window.records++;
    this.#window.bytes += bytes;
    this.#window.takenBytes += bytes;
  }

  release(bytes: number): void {
    invariant(this.#records > 0 && this.#bytes >= bytes, "the window never goes negative");
    this.#records--;
    this.#bytes -= bytes;
    this.#window.release(1, bytes);
  }

  /** Gives back whatever is still held. */
  close(): void {
    this.#window.shares--;
    this.#window.release(this.#records, this.#bytes);
    this.#records = this.#bytes = 0;
  }
}
