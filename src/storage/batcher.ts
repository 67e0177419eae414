import PQueue from "p-queue";
import type { Clock } from "../model/environment.js";
import type { Failure } from "../model/failure.js";
import type { CommitOutcome, Row, Rows, RowWrite, Table } from "./store.js";

/** A write that was withdrawn was never sent. */
export type SendOutcome = CommitOutcome | { readonly kind: "withdrawn" };

/** Asked at the last moment whether a write is still wanted. After a yes, it is sent. */
export interface Gate {
  pass(): boolean;
}

/** One caller's part of a bulk call. */
export interface Item<Request, Outcome> {
  readonly key: string;
  readonly bytes: number;
  readonly request: Request;
  readonly gate?: Gate | undefined;
  readonly resolve: (outcome: Outcome) => void;
}

/** Rows one at a time, in calls that they share with others. */
export interface RowBatching {
  getRow?(table: Table, key: string): Promise<Row | undefined | Failure>;
  writeRow(table: Table, write: RowWrite, gate?: Gate): Promise<SendOutcome>;
}

export interface BatcherOptions<Entry, Result> {
  readonly clock: Clock;
  readonly maxBytes: number;
  maxItems(): number;
  /** How long a call that is not full may wait for more, if it began now. */
  waitMs(): number;
  /** Starts the call when its turn comes. */
  schedule(call: () => Promise<Result>): void;
  onRoom?(): void;
  /** Never rejects. What it gives is for `schedule`. */
  send(name: string, items: Entry[]): Promise<Result>;
}

interface Pending<Entry> {
  readonly name: string;
  items: Entry[];
  bytes: number;
  state: "new" | "collecting" | "queued";
  cancelTimer: (() => void) | undefined;
}

/** Gathers items into bulk calls, apart for each name. A call takes its items only when it gets its turn. */
export class Batcher<Entry extends { readonly bytes: number }, Result = void> {
  readonly #options: BatcherOptions<Entry, Result>;
  readonly #pending = new Map<string, Pending<Entry>>();

  /** Items that wait or are in flight. */
  size = 0;

  constructor(options: BatcherOptions<Entry, Result>) {
    this.#options = options;
  }

  add(name: string, item: Entry): void {
    let pending = this.#pending.get(name);
    if (!pending) {
      const created: Pending<Entry> = { name, items: [], bytes: 0, state: "new", cancelTimer: undefined };
      this.#pending.set(name, (pending = created));
      this.#options.clock.defer(() => this.#collect(created));
    }
    this.size++;
    pending.items.push(item);
    pending.bytes += item.bytes;
    if (pending.items.length >= this.#options.maxItems() || pending.bytes >= this.#options.maxBytes)
      this.#enqueue(pending);
  }

  /** Stops waiting for more. */
  hurry(): void {
    for (const pending of [...this.#pending.values()])
      if (pending.state === "collecting") this.#enqueue(pending);
  }

  #collect(pending: Pending<Entry>): void {
    if (pending.state !== "new") return;
    const waitMs = this.#options.waitMs();
    if (waitMs === 0) return this.#enqueue(pending);
    pending.state = "collecting";
    pending.cancelTimer = this.#options.clock.after(waitMs, () => this.#enqueue(pending));
  }

  #enqueue(pending: Pending<Entry>): void {
    if (pending.state === "queued") return;
    pending.state = "queued";
    pending.cancelTimer?.();
    this.#schedule(pending);
  }

  #schedule(pending: Pending<Entry>): void {
    this.#options.schedule(async () => {
      const items = this.#take(pending);
      const sent = this.#options.send(pending.name, items);
      if (pending.items.length > 0) this.#schedule(pending);
      const result = await sent;
      this.size -= items.length;
      this.#options.onRoom?.();
      return result;
    });
  }

  #take(pending: Pending<Entry>): Entry[] {
    const maxItems = this.#options.maxItems();
    let count = 0;
    let bytes = 0;
    for (const item of pending.items) {
      if (count >= maxItems || (count > 0 && bytes + item.bytes > this.#options.maxBytes)) break;
      count++;
      bytes += item.bytes;
    }
    const items = pending.items.splice(0, count);
    pending.bytes -= bytes;
    if (pending.items.length === 0) this.#pending.delete(pending.name);
    return items;
  }
}

/** The writes that one call may carry. The rest are answered: of two conditional writes to a key, one must lose. */
export function sendable<Write extends Item<unknown, SendOutcome>>(items: readonly Write[]): Write[] {
  const keys = new Set<string>();
  return items.filter((item) => {
    if (keys.has(item.key)) item.resolve({ kind: "conflict" });
    else if (item.gate?.pass() === false) item.resolve({ kind: "withdrawn" });
    else return keys.add(item.key);
    return false;
  });
}

/** Lets row writes share a call, and so a wait for the disk. Whoever writes bounds how many wait. */
export function batchedWrites(rows: Rows, clock: Clock, { rowsPerCall = 500 } = {}): RowBatching {
  const queue = new PQueue({ concurrency: 2 });
  const batcher = new Batcher<Item<RowWrite, SendOutcome>>({
    clock,
    maxBytes: Infinity,
    maxItems: () => rowsPerCall,
    waitMs: () => 0,
    schedule: (call) => void queue.add(call),
    send: async (table, items) => {
      const sent = sendable(items);
      const writes = sent.map(({ request }) => request);
      if (writes.length === 0) return;
      (await rows.write(table as Table, writes)).forEach((outcome, index) => sent[index]?.resolve(outcome));
    },
  });
  return {
    writeRow: (table, request, gate) =>
      new Promise((resolve) => batcher.add(table, { key: request.key, bytes: 0, request, gate, resolve })),
  };
}
