import type { Address } from "../../model/address.js";
import { AddressActor } from "../address/address-actor.js";
import type { CycleServices } from "../address/cycle.js";
import type { Task } from "../address/task.js";
import { invariant } from "../../model/invariant.js";
import { type Linked, LinkedList } from "../../model/linked-list.js";
import type { AddressOrder, AddressReport } from "../ports/store-report.js";
import type { StoreSettings } from "../ports/store-settings.js";
import { TurnQueue, type Turn } from "./turn-queue.js";

// Retiring a little more than needed keeps it from happening on every commit.
const BUDGET_AFTER_SWEEP = 0.9;

interface Entry extends Turn, Linked<Entry> {
  readonly actor: AddressActor;
  /** It is in a cycle, or due for one. */
  busy: boolean;
  /** How often the cache had been distrusted when its last cycle began. */
  distrusts: number;
  /** Where it rests, by whom its last cycle served. */
  idle: Idle;
  idleSinceMs: number;
  bytes: number;
}

interface Idle {
  /** Longest idle first. */
  readonly entries: LinkedList<Entry>;
  bytes: number;
}

/** A Store's live address actors. It starts them, gives them their turns, and retires the idle ones. */
export class ActorDirectory {
  readonly #services: CycleServices;
  readonly #settings: StoreSettings;
  readonly #onBusyChange: (busy: boolean) => void;
  readonly #entries = new Map<string, Entry>();
  /** Apart, or a backlog on many keys would push the callers' documents out within a second. */
  readonly #idleOfCallers: Idle = { entries: new LinkedList(), bytes: 0 };
  readonly #idleOfBacklog: Idle = { entries: new LinkedList(), bytes: 0 };
  readonly turns: TurnQueue<Entry>;
  #busy = 0;
  /** The cached documents of actors that wait for a turn. */
  #dueBytes = 0;
  #distrusts = 0;

  constructor(
    services: CycleServices,
    settings: StoreSettings,
    room: () => number,
    onBusyChange: (busy: boolean) => void,
  ) {
    this.turns = new TurnQueue(services.environment.clock, room, (entry) => this.#turn(entry));
    this.#services = services;
    this.#settings = settings;
    this.#onBusyChange = onBusyChange;
  }

  get counts(): { live: number; busy: number; cachedBytes: number } {
    return { live: this.#entries.size, busy: this.#busy, cachedBytes: this.cachedBytes };
  }

  get cachedBytes(): number {
    return this.#idleBytes + this.#dueBytes;
  }

  /** False when the address's mailbox is full. */
  deliver(task: Task): boolean {
    const entry = this.#entries.get(task.step.address.uri) ?? this.#spawn(task.step.address);
    if (!entry.actor.receive(task)) return false;
    if (!task.logged && entry.due === "paced") this.turns.add(entry, "prompt");
    if (entry.busy) return true;
    entry.busy = true;
    if (entry.idle.entries.delete(entry)) entry.idle.bytes -= entry.bytes;
    if (this.#busy++ === 0) this.#onBusyChange(true);
    this.#queue(entry);
    return true;
  }

  report(uri: string): AddressReport | undefined {
    return this.#entries.get(uri)?.actor.report(this.#services.environment.clock.nowMs());
  }

  busiest(order: AddressOrder, limit: number): AddressReport[] {
    const nowMs = this.#services.environment.clock.nowMs();
    const measure = (actor: AddressActor): number => (order === "rate" ? actor.rateAt(nowMs) : actor[order]);
    let top: AddressActor[] = [];
    let floor = -1;
    const trim = (): AddressActor[] => top.sort((a, b) => measure(b) - measure(a)).slice(0, limit);
    for (const { actor } of this.#entries.values()) {
      if (measure(actor) <= floor || top.push(actor) < limit * 2) continue;
      top = trim();
      floor = measure(top.at(-1) ?? actor);
    }
    return trim().map((actor) => actor.report(nowMs));
  }

  distrustCache(): void {
    this.#distrusts++;
  }

  /** Retires actors that have been idle too long, and while the others hold too much, the longest idle of the larger kind. */
  sweep(): void {
    const { actorIdleMs, actorCacheBytes } = this.#settings;
    const oldestMs = this.#services.environment.clock.elapsedMs() - actorIdleMs;
    const both = [this.#idleOfCallers, this.#idleOfBacklog] as const;
    for (const { entries } of both)
      while (entries.oldest && entries.oldest.idleSinceMs <= oldestMs) this.#retire(entries.oldest);
    if (this.#idleBytes <= actorCacheBytes) return;
    while (this.#idleBytes > actorCacheBytes * BUDGET_AFTER_SWEEP) {
      const { oldest } = both[both[0].bytes > both[1].bytes ? 0 : 1].entries;
      invariant(oldest, "idle bytes are those of idle actors");
      this.#retire(oldest);
    }
  }

  get #idleBytes(): number {
    return this.#idleOfCallers.bytes + this.#idleOfBacklog.bytes;
  }

  #retire(entry: Entry): void {
    entry.idle.entries.delete(entry);
    entry.idle.bytes -= entry.bytes;
    this.#entries.delete(entry.actor.address.uri);
    this.#services.counters.retiredActors++;
  }

  #spawn(address: Address): Entry {
    const actor = new AddressActor(address, this.#settings.maxMailboxOperations);
    const entry: Entry = {
      actor,
      earlier: undefined,
      later: undefined,
      due: undefined,
      busy: false,
      distrusts: this.#distrusts,
      idle: this.#idleOfBacklog,
      idleSinceMs: 0,
      bytes: 0,
    };
    this.#entries.set(address.uri, entry);
    return entry;
  }

  #queue(entry: Entry): void {
    const { actor } = entry;
    if (this.#dueBytes > this.#settings.actorCacheBytes) actor.snapshot = undefined;
    entry.bytes = actor.snapshot ? actor.bytes : 0;
    this.#dueBytes += entry.bytes;
    this.turns.add(entry, actor.hasCallers ? "prompt" : "paced");
  }

  #turn(entry: Entry): void {
    this.#dueBytes -= entry.bytes;
    if (entry.distrusts !== this.#distrusts) entry.actor.snapshot = undefined;
    entry.distrusts = this.#distrusts;
    entry.idle = entry.actor.hasCallers ? this.#idleOfCallers : this.#idleOfBacklog;
    entry.actor.turn(this.#services, () => {
      if (entry.actor.hasWork) this.#queue(entry);
      else this.#rest(entry);
      this.turns.wake();
    });
  }

  #rest(entry: Entry): void {
    entry.busy = false;
    entry.bytes = entry.actor.bytes;
    entry.idleSinceMs = this.#services.environment.clock.elapsedMs();
    entry.idle.entries.add(entry);
    entry.idle.bytes += entry.bytes;
    if (this.#idleBytes > this.#settings.actorCacheBytes) this.sweep();
    if (--this.#busy === 0) this.#onBusyChange(false);
  }
}
