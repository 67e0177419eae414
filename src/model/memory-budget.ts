// One budget bounds what all the work of a process holds. Work takes a lease on an account before it allocates, and
// gives it back when it lets go. An account may fill the budget only up to its own share, so the work with the lowest
// share, a backlog, is the first to wait.
//
// It cannot deadlock, because no account depends on another to go on. Whatever the others hold, each has a floor for
// small leases and may have one large lease, of any size. So the budget can be passed, by one piece of work for each
// account, and nothing is too large ever to run. Nobody may wait on an account while holding a lease of that account.

import { type Failure, overloaded } from "./failure.js";
import { invariant } from "./invariant.js";

export const DEFAULT_BUDGET_BYTES = 192 * 1024 * 1024;

/** As parts of the budget. */
const SMALL_LEASE = 1 / 256;
const FLOOR = 1 / 16;
const SHARES = { request: 1, caller: 0.8, backlog: 0.6 } as const;

/** Whom the memory serves: a request itself, work that a caller waits for, or work that nobody waits for. */
export type Priority = keyof typeof SHARES;

interface Gauge {
  readonly use: string;
  readonly bytes: () => number;
}

export class MemoryBudget {
  readonly limitBytes: number;
  readonly #accounts: Gauge[] = [];
  readonly #gauges: Gauge[] = [];
  /** The accounts on which someone waits. */
  readonly queued = new Set<Account>();
  leasedBytes = 0;

  constructor(limitBytes = DEFAULT_BUDGET_BYTES) {
    this.limitBytes = limitBytes;
  }

  get usedBytes(): number {
    let bytes = this.leasedBytes;
    for (const gauge of this.#gauges) bytes += gauge.bytes();
    return bytes;
  }

  get waiting(): number {
    return [...this.queued].reduce((sum, { waiting }) => sum + waiting, 0);
  }

  get uses(): { use: string; bytes: number }[] {
    const totals = new Map<string, number>();
    for (const { use, bytes } of [...this.#accounts, ...this.#gauges])
      totals.set(use, (totals.get(use) ?? 0) + bytes());
    return Array.from(totals, ([use, bytes]) => ({ use, bytes }));
  }

  open(use: string): Account {
    const account = new Account(this);
    this.#accounts.push({ use, bytes: () => account.bytes });
    return account;
  }

  /** Counts memory whose owner bounds it by itself, and so leaves less for the leases. */
  count(use: string, bytes: () => number): void {
    this.#gauges.push({ use, bytes });
  }

  freeBytes(priority: Priority): number {
    return this.limitBytes * SHARES[priority] - this.usedBytes;
  }
}

interface Waiter {
  /** Asked when its turn comes, since the best guess may have changed by then. */
  bytes(): number;
  resolve(): void;
}

export class Account {
  readonly budget: MemoryBudget;
  bytes = 0;
  #smallBytes = 0;
  /** Oldest first. */
  readonly #large = new Set<Lease>();
  readonly #callers = new Map<Lease, Waiter>();
  readonly #backlog = new Map<Lease, Waiter>();

  constructor(budget: MemoryBudget) {
    this.budget = budget;
  }

  get waiting(): number {
    return this.#callers.size + this.#backlog.size;
  }

  /** Whether the lease may grow now. Of those who wait it passes none, unless it is under way or a small caller's. */
  admits(lease: Lease, bytes: number): boolean {
    if (this.waiting > 0 && lease.bytes === 0) {
      if (lease.priority === "backlog" || (this.#callers.size > 0 && this.#isLarge(bytes))) return false;
    }
    return this.#fits(lease, bytes);
  }

  resize(lease: Lease, bytes: number): void {
    const before = lease.bytes;
    lease.bytes = bytes;
    this.bytes += bytes - before;
    this.budget.leasedBytes += bytes - before;
    if (!this.#isLarge(before)) this.#smallBytes -= before;
    else if (!this.#isLarge(bytes)) this.#large.delete(lease);
    if (this.#isLarge(bytes)) this.#large.add(lease);
    else this.#smallBytes += bytes;
    if (bytes < before) for (const account of this.budget.queued) account.#serve();
  }

  enqueue(lease: Lease, waiter: Waiter): void {
    (lease.priority === "backlog" ? this.#backlog : this.#callers).set(lease, waiter);
    this.budget.queued.add(this);
    this.#serve();
  }

  /** After its priority has risen. */
  requeue(lease: Lease): void {
    const waiter = this.#backlog.get(lease);
    if (waiter && this.#backlog.delete(lease)) this.enqueue(lease, waiter);
  }

  #serve(): void {
    for (const queue of [this.#callers, this.#backlog]) {
      for (const [lease, waiter] of queue) {
        const bytes = waiter.bytes();
        if (!this.#fits(lease, bytes)) return;
        queue.delete(lease);
        this.resize(lease, bytes);
        waiter.resolve();
      }
    }
    this.budget.queued.delete(this);
  }

  #fits(lease: Lease, bytes: number): boolean {
    const more = bytes - lease.bytes;
    if (!this.#isLarge(bytes)) {
      if (this.#smallBytes + more <= this.budget.limitBytes * FLOOR) return true;
    } else if (this.#large.size === 0 || this.#large.values().next().value === lease) {
      return true;
    }
    return more <= this.budget.freeBytes(lease.priority);
  }

  #isLarge(bytes: number): boolean {
    return bytes > this.budget.limitBytes * SMALL_LEASE;
  }
}

/** What one piece of work holds of the budget. It starts empty. */
export class Lease {
  readonly account: Account;
  priority: Priority;
  bytes = 0;

  constructor(account: Account, priority: Priority) {
    this.account = account;
    this.priority = priority;
  }

  /** False when there is no room, and then it stays as it was. */
  tryResize(bytes: number): boolean {
    if (bytes > this.bytes && !this.account.admits(this, bytes)) return false;
    this.resize(bytes);
    return true;
  }

  /** For memory that is allocated already. It may overdraw the budget, which then holds others back. */
  resize(bytes: number): void {
    if (bytes !== this.bytes) this.account.resize(this, bytes);
  }

  wait(bytes: () => number): Promise<void> {
    invariant(this.bytes === 0, "nobody waits for memory while holding some");
    return new Promise((resolve) => this.account.enqueue(this, { bytes, resolve }));
  }

  /** A caller has come to wait for the work. */
  hurry(): void {
    if (this.priority !== "backlog") return;
    this.priority = "caller";
    this.account.requeue(this);
  }

  release(): void {
    this.resize(0);
  }
}

/** Why a lease could not grow to `bytes`. */
export function noRoomFor(what: string, { account: { budget }, bytes: held }: Lease, bytes: number): Failure {
  return overloaded(
    `${what} needs ${Math.ceil(bytes)} bytes of memory or more, and other work holds ` +
      `${Math.ceil(budget.usedBytes - held)} of ${budget.limitBytes} (memory.budget); try again`,
  );
}
