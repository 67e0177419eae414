import { Failure } from "../../model/failure.js";
import { backoffMs } from "../../model/retry.js";
import type { RoutedBatch, Router, Yield } from "../topics/router.js";
import type { Head } from "./backlog.js";
import type { LiveContext } from "./consumer-context.js";
import type { WindowShare } from "./ingest-window.js";
import { HELD_BACK_RETRY_MS, heldBack, type WaitCause } from "./intake.js";

export interface RouteIntakeParts {
  readonly context: LiveContext;
  readonly partition: number;
  readonly share: WindowShare;
  /** Aborts when the tenure ends. */
  readonly signal: AbortSignal;
  wake(): void;
}

/** Has the records at the head of a partition routed, and holds their batch, counted by the window, until it is taken. */
export class RouteIntake {
  readonly #parts: RouteIntakeParts;
  #batch: RoutedBatch | undefined;
  /** The head record's place in the batch. */
  #next = 0;
  #waiting = false;
  #outages = 0;
  #blocker: WaitCause | undefined;

  constructor(parts: RouteIntakeParts) {
    this.#parts = parts;
  }

  /** The wait for a batch is too ordinary to be one. */
  get blocker(): WaitCause | undefined {
    return this.#blocker;
  }

  get batch(): RoutedBatch | undefined {
    return this.#batch;
  }

  /** Undefined means wait for `wake`, and then offer the same record again. No record from offset `end` on is routed. */
  offer(head: Head, router: Router, end: number): Yield | undefined {
    if (this.#waiting) return undefined;
    const batch = this.#batch;
    const yielded = batch?.yields[this.#next];
    if (!batch || !yielded)
      return void this.#route(head, router, end).catch(this.#parts.context.environment.crash);
    // A record's operations are taken together, so that no offset is committed between them.
    if (yielded.kind === "operations") {
      for (let index = yielded.from; index < yielded.to; index++) {
        const cause = heldBack(this.#parts.context, batch.operations.addressAt(index), true);
        if (cause)
          return this.#wait(HELD_BACK_RETRY_MS, { ...cause, offset: head.records.offsetAt(head.index) });
      }
    }
    this.#blocker = undefined;
    return yielded;
  }

  /** The head record has been taken. */
  shift(): void {
    if (++this.#next < (this.#batch?.yields.length ?? 0)) return;
    this.#parts.share.release(0, this.#batch?.operations.bytes ?? 0);
    this.#batch = undefined;
  }

  async #route({ records, index: from }: Head, router: Router, end: number): Promise<void> {
    const { context, partition, share, signal } = this.#parts;
    this.#waiting = true;
    const mayStart = (): boolean => !signal.aborted && share.hasRoom;
    const to = records.indexOf(end);
    const routed = await router.route({ records, from, to, partition, timeLimits: 1, mayStart });
    if (signal.aborted) return;
    if (routed instanceof Failure) {
      const delayMs = backoffMs(context.environment.random, ++this.#outages);
      return this.#wait(delayMs, { waitsFor: "decoder", offset: records.offsetAt(from), failure: routed });
    }
    this.#outages = this.#next = 0;
    this.#batch = routed;
    share.take(0, routed?.operations.bytes ?? 0);
    this.#resume();
  }

  #wait(delayMs: number, blocker: WaitCause): undefined {
    this.#waiting = true;
    this.#blocker = blocker;
    this.#parts.context.environment.clock.after(delayMs, () => this.#resume());
    return undefined;
  }

  #resume(): void {
    this.#waiting = false;
    this.#parts.wake();
  }
}
