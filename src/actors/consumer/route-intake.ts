// A route that fails sends nothing, so no document's marks can say that it failed. Nearly every failure follows from the
// record and the definition, and so is the same for all who take the record. A limit of Lua is not: one process may run
// out of time where another finishes, and the record would then be both applied and dead-lettered. Two rules prevent it.
// Such a record is given up in the partition's reservation before its letter is sent, which binds all who come later.
// And one that an earlier tenure may have taken gets several times the time, so that what finished then finishes again.

import { Failure, tooLarge } from "../../model/failure.js";
import { backoffMs } from "../../model/retry.js";
import type { RoutedBatch, Router, Yield } from "../topics/router.js";
import type { Head } from "./backlog.js";
import type { LiveContext } from "./consumer-context.js";
import type { WindowShare } from "./ingest-window.js";
import { HELD_BACK_RETRY_MS, heldBack, type WaitCause } from "./intake.js";
import type { Reservation } from "./reservation.js";

const INHERITED_TIME_LIMITS = 5;
/** A slow route must not keep actors waiting for its records. */
const MAX_HELD_TURNS = 8;
const GIVEN_UP: Yield = {
  kind: "bad",
  failure: tooLarge("The source's Lua ran into a limit when the record was first taken"),
};

export interface RouteIntakeParts {
  readonly context: LiveContext;
  readonly partition: number;
  readonly share: WindowShare;
  readonly reservation: Reservation | undefined;
  /** Aborts when the tenure ends. */
  readonly signal: AbortSignal;
  wake(): void;
}

/** Has the records at the head of a partition routed, and holds their batch, counted by the window, until it is taken. */
export class RouteIntake {
  /** A backlog is coming in and much of it joins series, so their actors wait for the batch that is being routed. */
  isFolding = false;
  readonly #parts: RouteIntakeParts;
  #batch: RoutedBatch | undefined;
  /** The head record's place in the batch. */
  #next = 0;
  #hadLong = false;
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
    const { context, reservation } = this.#parts;
    const batch = this.#batch;
    let yielded = batch?.yields[this.#next];
    if (!batch || !yielded) return void this.#route(head, router, end).catch(context.environment.crash);
    const offset = head.records.offsetAt(head.index);
    if (reservation?.isGivingUp) return void this.#awaitWrite(offset, reservation);
    if (reservation?.isGivenUp(offset)) yielded = yielded.kind === "bad" ? yielded : GIVEN_UP;
    else if (reservation && hitLimit(yielded)) return void this.#giveUp(head, batch, reservation);
    // A record's operations are taken together, so that no offset is committed between them.
    if (yielded.kind === "operations") {
      for (let index = yielded.from; index < yielded.to; index++) {
        const cause = heldBack(context, batch.operations.addressAt(index), true);
        if (cause) return void this.#wait(HELD_BACK_RETRY_MS, { ...cause, offset });
      }
    }
    this.#blocker = undefined;
    return yielded;
  }

  /** The head record has been taken. */
  shift(): void {
    if (++this.#next === this.#batch?.yields.length) this.#dropBatch();
  }

  async #route({ records, index: from }: Head, router: Router, end: number): Promise<void> {
    const { context, partition, share, signal, reservation } = this.#parts;
    const offset = records.offsetAt(from);
    const inherited = reservation?.inherited ?? 0;
    this.#waiting = true;
    this.#hadLong = offset < inherited;
    let turns = 0;
    const onTurn = (): void => {
      if (this.isFolding && turns++ < MAX_HELD_TURNS) context.store.expectMore();
    };
    onTurn();
    const routed = await router.route({
      records,
      from,
      to: records.indexOf(this.#hadLong ? Math.min(end, inherited) : end),
      partition,
      timeLimits: this.#hadLong ? INHERITED_TIME_LIMITS : 1,
      mayStart: () => !signal.aborted && share.hasRoom,
      onTurn,
    });
    if (signal.aborted) return;
    if (routed instanceof Failure) {
      const delayMs = backoffMs(context.environment.random, ++this.#outages);
      return this.#wait(delayMs, { waitsFor: "decoder", offset, failure: routed });
    }
    this.#outages = this.#next = 0;
    this.#blocker = undefined;
    this.#batch = routed;
    share.take(0, routed?.operations.bytes ?? 0);
    this.#resume();
  }

  /** The head record, and with it all that follow in the batch and have hit a limit too. */
  #giveUp({ records, index }: Head, { yields }: RoutedBatch, reservation: Reservation): void {
    const offset = records.offsetAt(index);
    if (!this.#hadLong && offset < reservation.inherited) {
      this.#dropBatch();
      return this.#parts.wake();
    }
    const offsets = yields
      .slice(this.#next)
      .flatMap((yielded, ahead) => (hitLimit(yielded) ? [records.offsetAt(index + ahead)] : []));
    reservation.giveUp({ offsets, hadLong: this.#hadLong });
    this.#awaitWrite(offset, reservation);
  }

  #awaitWrite(offset: number, { failure }: Reservation): void {
    this.#blocker = { waitsFor: "store", offset, failure };
  }

  #dropBatch(): void {
    this.#parts.share.release(0, this.#batch?.operations.bytes ?? 0);
    this.#batch = undefined;
  }

  #wait(delayMs: number, blocker: WaitCause): void {
    this.#waiting = true;
    this.#blocker = blocker;
    this.#parts.context.environment.clock.after(delayMs, () => this.#resume());
  }

  #resume(): void {
    this.#waiting = false;
    this.#parts.wake();
  }
}

function hitLimit(yielded: Yield): boolean {
  return yielded.kind === "bad" && yielded.failure.code === "RESOURCE_EXHAUSTED";
}
