import type { Clock } from "../../model/environment.js";
import { overloaded, type Failure } from "../../model/failure.js";
import { type Linked, LinkedList } from "../../model/linked-list.js";
import type { StoreSettings } from "../ports/store-settings.js";

// A try that starts with less time than this may well be in flight at the deadline, with its outcome unknown.
const LAST_TRY_MS = 1000;
/** Another caller is expected for this long after the last. */
const EXPECTED_MS = 1000;

export interface Expiring extends Linked<Expiring> {
  /** Set when it is opened. */
  dueMs: number;
  /** Answers whatever is still open, and so closes the request. */
  expire(): void;
}

/** A Store's synchronous work: how much is queued, and when each request runs out of time. */
export class Admission {
  operations = 0;
  bytes = 0;
  readonly #name: string;
  readonly #clock: Clock;
  readonly #settings: StoreSettings;
  /** All requests get the same time, so the first in is the first due, and one timer serves them all. */
  readonly #open = new LinkedList<Expiring>();
  #cancelTimer: (() => void) | undefined;
  #onDrained: (() => void) | undefined;
  #openedAtMs = -Infinity;

  constructor(name: string, clock: Clock, settings: StoreSettings) {
    this.#name = name;
    this.#clock = clock;
    this.#settings = settings;
  }

  get expectsCallers(): boolean {
    return this.#clock.elapsedMs() - this.#openedAtMs < EXPECTED_MS;
  }

  /** An empty queue takes any request, so that none is too large ever to be admitted. */
  refusal(operations: number, bytes: number): Failure | undefined {
    const { maxQueuedOperations, maxQueuedBytes } = this.#settings;
    if (this.operations === 0) return undefined;
    if (this.operations + operations <= maxQueuedOperations && this.bytes + bytes <= maxQueuedBytes)
      return undefined;
    return overloaded(
      `Store ${this.#name} has ${this.operations} operations of ${this.bytes} bytes queued, and ${operations} more of ${bytes} bytes would pass limits.max_queued_${this.operations + operations > maxQueuedOperations ? "operations" : "bytes"}; retry later`,
    );
  }

  add(operations: number, bytes: number): void {
    this.operations += operations;
    this.bytes += bytes;
  }

  open(request: Expiring): void {
    const { requestTimeoutMs } = this.#settings;
    this.#openedAtMs = this.#clock.elapsedMs();
    request.dueMs = this.#openedAtMs + requestTimeoutMs;
    this.#open.add(request);
    this.#cancelTimer ??= this.#clock.after(requestTimeoutMs, () => this.#expire());
  }

  nearlyDue(request: Expiring, tryMs = 0): boolean {
    const leftMs = (this.#open.has(request) ? request.dueMs : 0) - this.#clock.elapsedMs();
    const { requestTimeoutMs } = this.#settings;
    return (
      leftMs < Math.max(Math.min(LAST_TRY_MS, requestTimeoutMs / 4), Math.min(tryMs, requestTimeoutMs * 0.75))
    );
  }

  close(request: Expiring): void {
    this.#open.delete(request);
    if (this.#open.size === 0) this.#onDrained?.();
  }

  /** Resolves once every request has its answer. */
  async drain(): Promise<void> {
    if (this.#open.size > 0) await new Promise<void>((resolve) => (this.#onDrained = resolve));
    this.#cancelTimer?.();
  }

  #expire(): void {
    this.#cancelTimer = undefined;
    const nowMs = this.#clock.elapsedMs();
    for (const request of this.#open) {
      const { dueMs } = request;
      if (dueMs > nowMs) {
        this.#cancelTimer ??= this.#clock.after(Math.ceil(dueMs - nowMs), () => this.#expire());
        return;
      }
      request.expire();
    }
  }
}
