import type { Scope } from "../config/access.js";
import type { Clock } from "../model/environment.js";
import { type Failure, invalid, overloaded, unavailable } from "../model/failure.js";
import { type Account, Lease, type MemoryBudget, noRoomFor } from "../model/memory-budget.js";
import type { MemoryWatch } from "./memory-watch.js";
import { Refusal } from "./refusal.js";
import type { Role } from "./wiring/plan.js";

/** What admission must know of a kind of request. */
export interface Work {
  /** What a token needs, where tokens are configured. `public` needs no token. */
  readonly scope: Scope | "public";
  /** It brings new work, so it is refused while memory is short or the process drains, and by a worker if it writes. */
  readonly bringsWork?: true;
}

export const NOT_ON_A_WORKER = invalid(
  "This process is a worker and takes no writes. Send them to an engine or a gateway.",
);
const DRAINING = new Refusal(
  unavailable("This process is shutting down. Nothing was written; try again."),
  // Tells a gateway to take the same request to another engine.
  { draining: true },
);
const SHORT_OF_MEMORY = overloaded(
  "Memory is over the watermark (memory.high_watermark). Nothing was written; try again.",
);

/** A larger body may itself have taken memory over the watermark. Refused for that, it would be on every try. */
const LARGE_BODY_BYTES = 4 * 1024 * 1024;
/** A request holds its body, and about as much again in what is parsed from it. */
const BODY_COPIES = 2;

/**
 * Lets new work into the process or turns it away, and knows when all that it let in has been answered. A transport asks
 * `refusal` before it receives a body and again after, since the drain may have begun or memory run short meanwhile.
 * It then calls `reserve`, and gives the lease to the service as its `Caller`'s `memory`. Last it calls `enter`. Once the
 * answer is on its way it releases the lease, and calls `leave` if `enter` gave true.
 */
export class Admission {
  readonly memory: MemoryWatch;
  readonly budget: MemoryBudget;
  readonly refused = { draining: 0, memory: 0, budget: 0, transfers: 0 };
  /** Readiness fails from here on, so that a load balancer can turn away before work is refused. */
  leaving = false;
  readonly #requests: Account;
  readonly #role: Role;
  readonly #clock: Clock;
  readonly #onClose: (() => void)[] = [];
  #closed = false;
  #admitted = 0;
  #onDrained: (() => void) | undefined;

  constructor(role: Role, memory: MemoryWatch, budget: MemoryBudget, clock: Clock) {
    this.budget = budget;
    this.#requests = budget.open("requests");
    this.#role = role;
    this.memory = memory;
    this.#clock = clock;
  }

  get admitted(): number {
    return this.#admitted;
  }

  get closed(): boolean {
    return this.#closed;
  }

  refusal({ scope, bringsWork }: Work, receivedBytes = 0): Failure | undefined {
    if (!bringsWork) return undefined;
    if (scope === "write" && this.#role === "worker") return NOT_ON_A_WORKER;
    if (this.#closed) {
      this.refused.draining++;
      return DRAINING;
    }
    if (!this.memory.isShort(this.#clock.elapsedMs()) || receivedBytes > LARGE_BODY_BYTES) return undefined;
    this.refused.memory++;
    return SHORT_OF_MEMORY;
  }

  /** Takes room for a body that is about to be parsed. A request never waits for memory. */
  reserve(bodyBytes: number): Lease | Failure {
    const lease = new Lease(this.#requests, "request");
    if (lease.tryResize(bodyBytes * BODY_COPIES)) return lease;
    this.refused.budget++;
    return noRoomFor("This request", lease, bodyBytes * BODY_COPIES);
  }

  /** Why a body of this size would be refused now, and so is not worth receiving. */
  forecast(bodyBytes: number): Failure | undefined {
    const lease = this.reserve(bodyBytes);
    return lease instanceof Lease ? void lease.release() : lease;
  }

  /** Whether a drain now waits for the request. It also does for a flush that began before it. */
  enter({ scope, bringsWork }: Work): boolean {
    const awaited = bringsWork ?? (scope === "write" && !this.#closed);
    if (awaited) this.#admitted++;
    return awaited;
  }

  leave(): void {
    if (--this.#admitted === 0) this.#onDrained?.();
  }

  onClose(listener: () => void): void {
    this.#onClose.push(listener);
  }

  /** Refuses from now on, and resolves when everything admitted has its answer. */
  close(): Promise<void> {
    this.leaving = this.#closed = true;
    for (const listener of this.#onClose.splice(0)) listener();
    return new Promise((resolve) => (this.#admitted === 0 ? resolve() : (this.#onDrained = resolve)));
  }
}
