import { invariant } from "../../model/invariant.js";

/** The wider the window, the more records of a backlog share a commit. */
export const DEFAULT_WINDOW_LIMITS = {
  /** Records that are decoded and not yet resolved. */
  maxRecords: 1_000_000,
  maxBytes: 64 * 1024 * 1024,
  /** Records that are fetched and not yet decoded. */
  maxReadAheadBytes: 8 * 1024 * 1024,
  /** Failed records of one partition that its committed offset has not passed. Their documents' marks list them. */
  maxListedFailures: 20_000,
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
  readAheadBytes = 0;
  shares = 0;

  constructor(limits: Partial<WindowLimits> = {}) {
    this.limits = { ...DEFAULT_WINDOW_LIMITS, ...limits };
  }

  get isFull(): boolean {
    return this.records >= this.limits.maxRecords || this.bytes >= this.limits.maxBytes;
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

  get records(): number {
    return this.#records;
  }

  get bytes(): number {
    return this.#bytes;
  }

  get hasRoom(): boolean {
    if (!this.#window.isFull) return true;
    const { records, bytes, shares, limits } = this.#window;
    // Every share may overshoot by a record, which adds up over many partitions of large records.
    if (records >= 2 * limits.maxRecords || bytes >= 2 * limits.maxBytes) return false;
    return this.#records * 4 * shares < limits.maxRecords && this.#bytes * 4 * shares < limits.maxBytes;
  }

  take(records: number, bytes: number): void {
    this.#records += records;
    this.#bytes += bytes;
    this.#window.records += records;
    this.#window.bytes += bytes;
  }

  release(records: number, bytes: number): void {
    invariant(this.#records >= records && this.#bytes >= bytes, "the window never goes negative");
    this.#records -= records;
    this.#bytes -= bytes;
    this.#window.release(records, bytes);
  }

  /** Gives back whatever is still held. */
  close(): void {
    this.#window.shares--;
    this.#window.release(this.#records, this.#bytes);
    this.#records = this.#bytes = 0;
  }
}
