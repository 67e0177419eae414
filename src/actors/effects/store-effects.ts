import { type EffectRules, LOG_CLOCK } from "../../model/effects.js";
import { type Environment, sleep } from "../../model/environment.js";
import { Failure, overloaded, unavailable } from "../../model/failure.js";
import type { EffectJournal, Filed, Filing, NotFiled } from "../ports/effect-journal.js";
import type { StorePort } from "../ports/store-port.js";
import { type Chore, chore } from "../supervision/supervised.js";
import type { TimedSource } from "../timers/source-time.js";
import { StreamTimes } from "../timers/stream-times.js";
import type { SweepParts } from "../timers/sweep.js";
import { type KeeperReport, TimerKeeper } from "../timers/timer-keeper.js";
import { WakeRows } from "../timers/wake-rows.js";
import type { LogTopics } from "../topics/log-topics.js";
import type { TopicView } from "../topics/topic-view.js";
import { Journal } from "./journal.js";
import { type Layout, LayoutRow } from "./layout.js";
import { Outbox } from "./outbox.js";
import { PendingCount } from "./pending-count.js";
import { type Destination, Relay, type RelayReport } from "./relay.js";
import { relayed, settle, type Station } from "./settle.js";
import type { Shipment } from "./shipment.js";

const LAYOUT_POLL_MS = 1000;

/** What the Stores of one process know of each other. */
export interface EffectNetwork {
  readonly rules: EffectRules;
  destination(leg: string, from: string): Destination | Failure;
  of(store: string): StoreEffects | undefined;
  /** Of every Store. */
  readonly sources: readonly TimedSource[];
}

export interface StoreEffectsOptions {
  readonly store: StorePort;
  readonly topics: LogTopics;
  readonly logView: TopicView;
  readonly network: EffectNetwork;
  /** The number of relays, should the first effect come before the Log has been reached. */
  readonly configuredPartitions: number;
  readonly graceMs: number;
  readonly environment: Environment;
}

export interface EffectCounters {
  messages: number;
  events: number;
  /** Documents that were looked at for a due timer. */
  wakes: number;
}

export interface EffectsReport {
  readonly store: string;
  readonly pending: number;
  readonly oldestPendingMs: number | undefined;
  readonly counters: Readonly<EffectCounters>;
  /** Those that run in this process. */
  readonly relays: readonly RelayReport[];
  readonly timers: KeeperReport | undefined;
}

interface Running<Actor> {
  readonly actor: Actor;
  readonly chore: Chore;
}

/**
 * One Store's messages, events and timers in one process. Every process files effects. The relays spread over those that
 * hold the Log's partitions, and the holder of the first partition keeps the timers.
 */
export class StoreEffects implements EffectJournal, Station {
  readonly name: string;
  readonly journal: Journal;
  readonly logView: TopicView;
  readonly layout: LayoutRow;
  readonly wakes: WakeRows;
  readonly times: StreamTimes;
  readonly #options: StoreEffectsOptions;
  readonly #counters: EffectCounters = { messages: 0, events: 0, wakes: 0 };
  readonly #pending: PendingCount;
  readonly #watcher: Chore;
  readonly #partitions = new Map<number, AbortSignal>();
  readonly #relays = new Map<number, Running<Relay>>();
  readonly #stopping = new Set<Promise<void>>();
  #keeper: Running<TimerKeeper> | undefined;
  #outbox: Outbox | undefined;
  #stopped = false;

  constructor(options: StoreEffectsOptions) {
    const { store, environment } = options;
    const { rows } = store.store;
    this.name = store.name;
    this.journal = new Journal(rows);
    this.logView = options.logView;
    this.layout = new LayoutRow(rows, environment, (layout) => this.#begin(layout));
    this.wakes = new WakeRows(rows);
    this.times = new StreamTimes(rows, environment.clock);
    this.#options = options;
    this.#pending = new PendingCount(this.journal, environment.clock);
    this.#watcher = chore({ kind: "relay", fields: { store: this.name }, environment }, (signal) =>
      this.#watch(signal),
    );
  }

  get network(): EffectNetwork {
    return this.#options.network;
  }

  get rules(): EffectRules {
    return this.#options.network.rules;
  }

  readonly streamTime = (clock: string): number | Failure => this.times.recent(clock);

  get inUse(): boolean {
    return this.#outbox !== undefined;
  }

  get mayBeInUse(): boolean {
    return !this.layout.isAbsent;
  }

  get heldBack(): Failure | undefined {
    const { items } = this.#pending;
    const most = this.rules.limits.maxPendingEffects;
    if (items < most) return undefined;
    const cause = [...this.#relays.values()].map(({ actor }) => actor.report().failure).find(Boolean);
    return overloaded(
      `Store ${this.name} has ${items} messages and events to relay, and limits.max_pending_effects is ${most}. ` +
        (cause?.message ?? "`sluice relay list` shows what holds them back."),
    );
  }

  /** The Store's own. */
  get sources(): TimedSource[] {
    return this.#options.network.sources.filter(({ store }) => store === this.name);
  }

  file(filing: Filing, lane: "caller" | "backlog"): Promise<Filed | NotFiled> {
    if (this.#outbox) return this.#outbox.file(filing, lane);
    const { topics, configuredPartitions } = this.#options;
    return this.layout
      .ensure(topics.known?.writes.partitions ?? configuredPartitions)
      .then((layout) =>
        layout instanceof Failure
          ? { kind: "unavailable", failure: unavailable(layout.message) }
          : this.file(filing, lane),
      );
  }

  start(): void {
    this.#watcher.start();
  }

  /** This process holds that partition of the Log until the signal aborts. */
  assigned(partition: number, signal: AbortSignal): void {
    this.#partitions.set(partition, signal);
    signal.addEventListener("abort", () => {
      if (this.#partitions.get(partition) === signal) this.#partitions.delete(partition);
      this.#deal();
    });
    this.#deal();
  }

  /** Before the store-batch actor stops. What is still in the journal is left to the next holder. */
  async stop(): Promise<void> {
    this.#stopped = true;
    this.#deal();
    await Promise.all([this.#watcher.stop(), ...this.#stopping]);
  }

  /** After the store-batch actor has stopped, and before the Store closes. */
  async settled(): Promise<void> {
    await this.#outbox?.settled();
  }

  sweepParts({ created_ms: sinceMs }: Layout): SweepParts {
    const { store, network } = this.#options;
    return {
      store,
      wakes: this.wakes,
      times: this.times,
      sinceMs,
      source: (name) => network.sources.find((source) => source.name === name),
      settle: async (others, vigil) => {
        const origins = [...new Set([this, ...others.flatMap((name) => network.of(name) ?? [])])];
        return (await settle(origins, (name) => network.of(name), vigil)) !== false;
      },
      relayed: (vigil) => relayed(this, vigil),
      ticked: (documents) => (this.#counters.wakes += documents),
    };
  }

  /** The Log's, then those of the Store's sources. */
  get clocks(): string[] {
    return [LOG_CLOCK, ...this.sources.map(({ name }) => name)];
  }

  report(): EffectsReport {
    const failureOf = ({ chore }: Running<unknown>) =>
      chore.bug && { state: chore.state, failure: chore.bug };
    return {
      store: this.name,
      pending: this.#pending.items,
      oldestPendingMs: this.#pending.oldestMs,
      counters: { ...this.#counters },
      relays: [...this.#relays.values()].map((relay) => ({ ...relay.actor.report(), ...failureOf(relay) })),
      timers: this.#keeper && { ...this.#keeper.actor.report(), ...failureOf(this.#keeper) },
    };
  }

  async #watch(signal: AbortSignal): Promise<void> {
    const { clock } = this.#options.environment;
    while (!signal.aborted) {
      if (!this.layout.known) await this.layout.read();
      // The Log may have been given more partitions since the relays were dealt.
      this.#deal();
      const ring = (relay: number): void => this.#relays.get(relay)?.actor.ring();
      await sleep(
        clock,
        this.layout.known ? await this.#pending.count(ring, signal) : LAYOUT_POLL_MS,
        signal,
      );
    }
  }

  #begin(layout: Layout): void {
    this.#outbox = new Outbox(this.journal.rows, layout, this.#options.environment, {
      filed: (relay, key, items) => {
        this.#pending.add(items);
        this.#relays.get(relay)?.actor.knowOf(key);
      },
      closed: (relay) => this.#relays.get(relay)?.actor.ring(),
    });
    this.#deal();
  }

  /** Runs exactly the actors that go with the partitions that this process holds. */
  #deal(): void {
    const layout = this.layout.known;
    if (!layout) return;
    const partitions = this.#options.topics.known?.writes.partitions ?? layout.relays;
    const holds = (partition: number): boolean => !this.#stopped && this.#partitions.has(partition);
    for (let index = 0; index < layout.relays; index++) {
      const running = this.#relays.get(index);
      if (holds(index % partitions) === (running !== undefined)) continue;
      if (running) this.#relays.delete(index);
      else this.#relays.set(index, this.#run("relay", { relay: index }, this.#relay(layout, index)));
      this.#end(running);
    }
    if (holds(0) === (this.#keeper !== undefined)) return;
    this.#end(this.#keeper);
    const { environment } = this.#options;
    this.#keeper = holds(0)
      ? this.#run("timers", {}, new TimerKeeper(this.sweepParts(layout), () => this.clocks, environment))
      : undefined;
  }

  #run<Actor extends { run(signal: AbortSignal): Promise<void> }>(
    kind: string,
    fields: object,
    actor: Actor,
  ): Running<Actor> {
    const identity = {
      kind,
      fields: { store: this.name, ...fields },
      environment: this.#options.environment,
    };
    const running = { actor, chore: chore(identity, (signal) => actor.run(signal)) };
    running.chore.start();
    return running;
  }

  #end(running: Running<unknown> | undefined): void {
    if (!running) return;
    const stopped: Promise<void> = running.chore.stop().then(() => void this.#stopping.delete(stopped));
    this.#stopping.add(stopped);
  }

  #relay(layout: Layout, index: number): Relay {
    const { store, network, graceMs, environment } = this.#options;
    const parts = {
      store,
      journal: this.journal,
      wakes: this.wakes,
      layout,
      environment,
      graceMs,
      destination: (leg: string) => network.destination(leg, this.name),
      isClosing: (key: string) => this.#outbox?.isClosing(key) ?? false,
      passedOn: ({ messages, events, wakes }: Shipment, items: number) => {
        this.#pending.add(-items);
        this.#counters.messages += messages;
        this.#counters.events += events;
        for (const { atMs } of wakes) this.#keeper?.actor.filed(atMs);
      },
    };
    return new Relay(parts, index);
  }
}
