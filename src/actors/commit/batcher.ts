import type { Clock } from "../../model/environment.js";
import type { Call } from "./call-window.js";

export interface BatcherOptions<Item> {
  readonly clock: Clock;
  readonly maxWaitMs: number;
  readonly maxBytes: number;
  maxItems(): number;
  /** Nothing is in flight, so waiting would only add latency. */
  idle(): boolean;
  run(call: Call): void;
  onRoom(): void;
  /** Never rejects. True when the backend showed strain. */
  send(name: string, items: Item[]): Promise<boolean>;
}

interface Pending<Item> {
  readonly name: string;
  items: Item[];
  bytes: number;
  state: "new" | "collecting" | "queued";
  cancelTimer: (() => void) | undefined;
}

/** Gathers items into bulk calls, apart for each name. A call takes its items only when it gets its turn. */
export class Batcher<Item extends { readonly bytes: number }> {
  readonly #options: BatcherOptions<Item>;
  readonly #pending = new Map<string, Pending<Item>>();

  /** Items that wait or are in flight. */
  size = 0;

  constructor(options: BatcherOptions<Item>) {
    this.#options = options;
  }

  add(name: string, item: Item): void {
    let pending = this.#pending.get(name);
    if (!pending) {
      const created: Pending<Item> = { name, items: [], bytes: 0, state: "new", cancelTimer: undefined };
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

  #collect(pending: Pending<Item>): void {
    if (pending.state !== "new") return;
    const { clock, maxWaitMs } = this.#options;
    if (maxWaitMs === 0 || this.#options.idle()) return this.#enqueue(pending);
    pending.state = "collecting";
    pending.cancelTimer = clock.after(maxWaitMs, () => this.#enqueue(pending));
  }

  #enqueue(pending: Pending<Item>): void {
    if (pending.state === "queued") return;
    pending.state = "queued";
    pending.cancelTimer?.();
    this.#run(pending);
  }

  #run(pending: Pending<Item>): void {
    this.#options.run(async () => {
      const items = this.#take(pending);
      const sent = this.#options.send(pending.name, items);
      if (pending.items.length > 0) this.#run(pending);
      const strained = await sent;
      this.size -= items.length;
      this.#options.onRoom();
      return strained;
    });
  }

  #take(pending: Pending<Item>): Item[] {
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
