import type { Clock } from "../../model/environment.js";
import type { Call } from "./call-window.js";

export interface LaneOptions<Item> {
  readonly clock: Clock;
  readonly maxWaitMs: number;
  readonly maxBytes: number;
  maxItems(): number;
  /** Nothing is in flight, so waiting would only add latency. */
  idle(): boolean;
  run(call: Call): void;
  onRoom(): void;
  /** Never rejects. True when the backend showed strain. */
  send(lane: string, items: Item[]): Promise<boolean>;
}

interface Lane<Item> {
  readonly name: string;
  items: Item[];
  bytes: number;
  state: "new" | "collecting" | "queued";
  cancelTimer: (() => void) | undefined;
}

/** Gathers items into bulk calls, a lane for each name. A call takes its items only when it gets its turn. */
export class Lanes<Item extends { readonly bytes: number }> {
  readonly #options: LaneOptions<Item>;
  readonly #lanes = new Map<string, Lane<Item>>();

  /** Items that wait or are in flight. */
  size = 0;

  constructor(options: LaneOptions<Item>) {
    this.#options = options;
  }

  add(name: string, item: Item): void {
    let lane = this.#lanes.get(name);
    if (!lane) {
      const created: Lane<Item> = { name, items: [], bytes: 0, state: "new", cancelTimer: undefined };
      this.#lanes.set(name, (lane = created));
      this.#options.clock.defer(() => this.#collect(created));
    }
    this.size++;
    lane.items.push(item);
    lane.bytes += item.bytes;
    if (lane.items.length >= this.#options.maxItems() || lane.bytes >= this.#options.maxBytes)
      this.#enqueue(lane);
  }

  /** Stops waiting for more. */
  hurry(): void {
    for (const lane of [...this.#lanes.values()]) if (lane.state === "collecting") this.#enqueue(lane);
  }

  #collect(lane: Lane<Item>): void {
    if (lane.state !== "new") return;
    const { clock, maxWaitMs } = this.#options;
    if (maxWaitMs === 0 || this.#options.idle()) return this.#enqueue(lane);
    lane.state = "collecting";
    lane.cancelTimer = clock.after(maxWaitMs, () => this.#enqueue(lane));
  }

  #enqueue(lane: Lane<Item>): void {
    if (lane.state === "queued") return;
    lane.state = "queued";
    lane.cancelTimer?.();
    this.#run(lane);
  }

  #run(lane: Lane<Item>): void {
    this.#options.run(async () => {
      const items = this.#take(lane);
      const sent = this.#options.send(lane.name, items);
      if (lane.items.length > 0) this.#run(lane);
      const strained = await sent;
      this.size -= items.length;
      this.#options.onRoom();
      return strained;
    });
  }

  #take(lane: Lane<Item>): Item[] {
    const maxItems = this.#options.maxItems();
    let count = 0;
    let bytes = 0;
    for (const item of lane.items) {
      if (count >= maxItems || (count > 0 && bytes + item.bytes > this.#options.maxBytes)) break;
      count++;
      bytes += item.bytes;
    }
    const items = lane.items.splice(0, count);
    lane.bytes -= bytes;
    if (lane.items.length === 0) this.#lanes.delete(lane.name);
    return items;
  }
}
