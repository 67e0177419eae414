import { setMaxListeners } from "node:events";
import { sleep, type Environment } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import { MAX_MARKER_HOPS } from "../../model/records/marker.js";
import type { Life } from "../supervision/life.js";
import { Supervised } from "../supervision/supervised.js";
import type { Marker } from "../topics/consumed-topic.js";
import type { Switch } from "../topics/switchboard.js";
import { feedChart, type FeedWork } from "./feed-chart.js";
import type { FeedJournal } from "./feed-journal.js";
import type { FeedSettings } from "./feed-settings.js";
import type { OutputTopic } from "./output-topic.js";
import { publishPartition, type PublisherParts } from "./partition-publisher.js";
import { PublisherTenure } from "./publisher-tenure.js";

/** How long the markers of one flush may take to reach all the partitions here. */
const ALIGN_MS = 500;
/** How long another process may take to close the rows of a write that it has just answered. */
const CLOSING_MS = 100;

interface Held {
  readonly claim: PublisherTenure;
  /** Undefined until the claim has told when the partition was last published. Infinity while the feed sleeps. */
  dueMs: number | undefined;
  /** A whole period has passed without a change, so the next one may be published at any time. */
  idle?: boolean;
  /** Why its latest period left keys behind. */
  trouble?: Failure | undefined;
}

export interface FeedActorParts {
  readonly settings: FeedSettings;
  readonly environment: Environment;
  readonly journal: FeedJournal;
  readonly publisher: PublisherParts;
  readonly markersTo: OutputTopic | undefined;
  readonly switch?: Switch;
  partitions(): number;
}

/** Publishes the keys of the Log partitions that this process holds: once in each period, and on a marker. */
export class FeedActor {
  readonly #parts: FeedActorParts;
  readonly #actor: Supervised<typeof feedChart>;
  readonly #held = new Map<number, Held>();
  /** The partitions whose marker waits to be forwarded, with its hops. */
  #markers = new Map<number, number>();
  #markersDueMs = Infinity;
  /** Events have gone out that no marker has followed yet. */
  #unmarked = false;

  constructor(parts: FeedActorParts) {
    const { settings, environment } = parts;
    this.#parts = parts;
    this.#actor = new Supervised(
      feedChart,
      { kind: "feed", fields: { feed: settings.name }, environment },
      (life) => this.#work(life),
    );
    parts.switch?.onChange(() => this.#actor.send({ type: "changed" }));
  }

  /** A feed that tries again shows as `blocked` until it succeeds, and one that has lost its partitions as `passive`. */
  get state(): string {
    const { state, snapshot, bug, stopping } = this.#actor;
    if (bug || stopping) return state;
    if (this.#held.size === 0) return "passive";
    return snapshot?.context.failures ? "blocked" : state === "passive" ? "waiting" : state;
  }

  get bug(): Failure | undefined {
    return this.#actor.bug;
  }

  /** Why the latest try failed, or some partition's latest period left keys behind. */
  get blockedBy(): Failure | undefined {
    return (
      this.#actor.snapshot?.context.failure ??
      [...this.#held.values()].find(({ trouble }) => trouble)?.trouble
    );
  }

  get partitions(): number[] {
    return [...this.#held.keys()].sort((a, b) => a - b);
  }

  assigned(partition: number, signal: AbortSignal): void {
    const { settings, publisher, environment } = this.#parts;
    if (signal.aborted) return;
    const claim = new PublisherTenure(
      publisher.rows.rows,
      settings.name,
      partition,
      signal,
      environment.clock,
    );
    this.#held.set(partition, { claim, dueMs: undefined });
    // Every feed of the Store listens to it, so many listeners are no sign of a leak.
    setMaxListeners(0, signal);
    signal.addEventListener("abort", () => {
      if (this.#held.get(partition)?.claim === claim) this.#held.delete(partition);
      if (this.#held.size === 0) this.#parts.journal.idle.remove(settings.name, settings.delayMs);
      this.#actor.send({ type: "changed" });
    });
    this.#actor.send({ type: "changed" });
  }

  marker({ partition, hops }: Pick<Marker, "partition" | "hops">): void {
    if (!this.#parts.settings.markers && !this.#parts.settings.flushed) return;
    const nowMs = this.#parts.environment.clock.elapsedMs();
    this.#markers.set(partition, Math.max(hops, this.#markers.get(partition) ?? 0));
    // An event goes to any partition downstream, so every marker should follow the events of them all.
    const aligned = this.partitions.every((held) => this.#markers.has(held));
    this.#markersDueMs = Math.min(this.#markersDueMs, aligned ? nowMs : nowMs + ALIGN_MS);
    this.#actor.send({ type: "changed" });
  }

  start(): void {
    this.#actor.start();
  }

  async stop(): Promise<void> {
    const { journal, settings } = this.#parts;
    await this.#actor.stop({ type: "stop" });
    journal.idle.remove(settings.name, settings.delayMs);
  }

  #work(life: Life): FeedWork {
    // An append of the last life may yet land, so what this one publishes must have a higher epoch.
    for (const held of this.#held.values()) {
      held.claim.drop();
      held.dueMs = undefined;
    }
    return {
      life,
      name: this.#parts.settings.name,
      claim: () => this.#learnDueTimes(),
      publish: () => this.#publishDue(),
      dueInMs: () => {
        if (this.#parts.switch?.paused) return Infinity;
        if (this.#unmarked) return 0;
        const dueTimes = [...this.#held.values()].map(({ dueMs = 0 }) => dueMs);
        return Math.min(this.#markersDueMs, ...dueTimes) - life.clock.elapsedMs();
      },
    };
  }

  async #learnDueTimes(): Promise<Failure | undefined> {
    const { settings, environment } = this.#parts;
    const { clock } = environment;
    const fresh = [...this.#held.values()].filter(({ dueMs }) => dueMs === undefined);
    const setting = fresh.length > 0 ? await this.#parts.switch?.read() : undefined;
    if (setting instanceof Failure) return setting;
    const times = await Promise.all(fresh.map(({ claim }) => claim.take()));
    const [nowMs, elapsedMs] = [clock.nowMs(), clock.elapsedMs()];
    for (const [index, held] of fresh.entries()) {
      const lastMs = times[index];
      if (typeof lastMs === "number") held.dueMs = elapsedMs + settings.delayMs - Math.max(0, nowMs - lastMs);
    }
    return times.find((time) => time instanceof Failure);
  }

  async #publishDue(): Promise<Failure | undefined> {
    const { environment, journal } = this.#parts;
    const nowMs = environment.clock.elapsedMs();
    const hurried = nowMs >= this.#markersDueMs;
    const due = [...this.#held.values()].filter(({ dueMs = Infinity }) => hurried || dueMs <= nowMs);
    if (!hurried) return this.#publishAll(due, new Map(), false);

    const markers = this.#markers;
    this.#markers = new Map();
    this.#markersDueMs = Infinity;
    let forwarded = false;
    try {
      await journal.settled();
      const failure = await this.#publishAll(due, markers, true);
      forwarded = !failure;
      return failure;
    } finally {
      // Their offsets have moved on, so neither an outage nor a bug may lose them.
      if (!forwarded) for (const [partition, hops] of markers) this.marker({ partition, hops });
    }
  }

  async #publishAll(
    due: readonly Held[],
    markers: ReadonlyMap<number, number>,
    hurried: boolean,
  ): Promise<Failure | undefined> {
    const { settings, environment } = this.#parts;
    let failure: Failure | undefined;
    const published: Held[] = [];
    for (const held of due) {
      const failed = await this.#publish(held, hurried);
      failure ??= failed;
      if (!failed) published.push(held);
    }
    const nextMs = environment.clock.elapsedMs() + settings.delayMs;
    for (const held of published) held.dueMs = nextMs;
    this.#sleepIfIdle();
    return failure ?? this.#forward(markers);
  }

  #sleepIfIdle(): void {
    const { settings, journal, environment } = this.#parts;
    const all = [...this.#held.values()];
    if (all.length === 0 || !all.every(({ idle, dueMs }) => idle && dueMs !== undefined)) return;
    for (const held of all) held.dueMs = Infinity;
    journal.idle.add(settings.name, settings.delayMs, () => {
      for (const held of all) if (held.dueMs === Infinity) held.dueMs = environment.clock.elapsedMs();
      this.#actor.send({ type: "changed" });
    });
  }

  async #publish(held: Held, hurried: boolean): Promise<Failure | undefined> {
    const { claim } = held;
    held.trouble = undefined;
    held.idle = false;
    let empty = !hurried;
    const beganAtMs = this.#parts.environment.clock.nowMs();
    for (let waited = !hurried; !claim.signal.aborted;) {
      const pass = await publishPartition(claim, this.#parts.publisher, beganAtMs);
      if (pass instanceof Failure) return claim.signal.aborted ? undefined : pass;
      held.trouble ??= pass.trouble;
      this.#unmarked ||= pass.events > 0;
      empty &&= pass.empty;
      // A marker promises that all before it has gone out, so a period that one has hurried is finished first.
      if (pass.more && !hurried && this.#parts.switch?.paused) return undefined;
      if (pass.more) continue;
      if (waited || !pass.sawYoung) break;
      waited = true;
      await sleep(this.#parts.environment.clock, CLOSING_MS);
    }
    held.idle = empty;
    return undefined;
  }

  /** Passes the markers on. After events, every partition held here sends one, whether or not it had one. */
  async #forward(markers: ReadonlyMap<number, number>): Promise<Failure | undefined> {
    const { settings, markersTo } = this.#parts;
    const from = new Set([...markers.keys(), ...(this.#unmarked ? this.partitions : [])]);
    const hops = Math.max(-1, ...markers.values()) + 1;
    const sends = settings.markers && from.size > 0 && hops <= MAX_MARKER_HOPS;
    const failure = sends
      ? await markersTo?.forwardMarkers([...from], this.#parts.partitions(), hops)
      : undefined;
    if (!failure) this.#unmarked = false;
    return failure;
  }
}
