import { createActor } from "xstate";
import { sleep, type Environment } from "../../model/environment.js";
import { backoffMs } from "../../model/retry.js";
import { Failure } from "../../model/failure.js";
import { MAX_MARKER_HOPS } from "../../model/records/marker.js";
import type { Marker } from "../topics/consumed-topic.js";
import { feedChart, type FeedChartEvent } from "./feed-chart.js";
import type { FeedJournal } from "./feed-journal.js";
import type { FeedSettings } from "./feed-settings.js";
import type { OutputTopic } from "./output-topic.js";
import { publishPartition, type PublisherParts } from "./partition-publisher.js";
import { PublisherTenure } from "./publisher-tenure.js";

/** How long the markers of one flush may take to reach all the partitions here. */
const ALIGN_MS = 500;
/** How long another process may take to close the rows of a write that it has just answered. */
const CLOSING_MS = 100;
const MAX_RETRY_MS = 5000;
const LONGEST_NAP_MS = 3600_000;

interface Held {
  readonly claim: PublisherTenure;
  /** Undefined until the claim has told when the partition was last published. */
  dueMs: number | undefined;
  /** Why its latest period left keys behind. */
  trouble?: Failure | undefined;
}

export interface FeedActorParts {
  readonly settings: FeedSettings;
  readonly environment: Environment;
  readonly journal: FeedJournal;
  readonly publisher: PublisherParts;
  readonly markersTo: OutputTopic | undefined;
  partitions(): number;
}

/** Publishes the keys of the Log partitions that this process holds: once in each period, and on a marker. */
export class FeedActor {
  readonly #parts: FeedActorParts;
  readonly #chart = createActor(feedChart).start();
  readonly #held = new Map<number, Held>();
  /** The partitions whose marker waits to be forwarded, with its hops. */
  #markers = new Map<number, number>();
  #markersDueMs = Infinity;
  /** Events have gone out that no marker has followed yet. */
  #unmarked = false;
  #nap = new AbortController();
  #failure: Failure | undefined;

  constructor(parts: FeedActorParts) {
    this.#parts = parts;
  }

  get state(): string {
    return this.#chart.getSnapshot().value as string;
  }

  /** Why the latest try failed, or some partition's latest period left keys behind. */
  get blockedBy(): Failure | undefined {
    return this.#failure ?? [...this.#held.values()].find(({ trouble }) => trouble)?.trouble;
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
    signal.addEventListener("abort", () => {
      if (this.#held.get(partition)?.claim === claim) this.#held.delete(partition);
      if (this.#held.size === 0) this.#send("revoke");
    });
    this.#send("assign");
    this.#nap.abort();
  }

  marker({ partition, hops }: Marker): void {
    if (!this.#parts.settings.markers) return;
    const nowMs = this.#parts.environment.clock.elapsedMs();
    this.#markers.set(partition, Math.max(hops, this.#markers.get(partition) ?? 0));
    // An event goes to any partition downstream, so every marker should follow the events of them all.
    const aligned = this.partitions.every((held) => this.#markers.has(held));
    this.#markersDueMs = Math.min(this.#markersDueMs, aligned ? nowMs : nowMs + ALIGN_MS);
    this.#nap.abort();
  }

  async run(signal: AbortSignal): Promise<void> {
    const { clock, random, logger } = this.#parts.environment;
    signal.addEventListener("abort", () => this.#nap.abort());
    for (let failures = 0; !signal.aborted;) {
      this.#nap = new AbortController();
      const failure = (await this.#learnDueTimes()) ?? (await this.#publishDue());
      this.#failure = failure;
      if (failure) {
        if (failures++ === 0)
          logger.warn({ feed: this.#parts.settings.name, reason: failure.message }, "A feed cannot publish");
        this.#send("fail");
        await sleep(clock, backoffMs(random, failures, { firstMs: 100, maxMs: MAX_RETRY_MS }), signal);
        continue;
      }
      failures = 0;
      this.#send("rest");
      const dueMs = Math.min(this.#markersDueMs, ...[...this.#held.values()].map((held) => held.dueMs ?? 0));
      await sleep(
        clock,
        Math.min(LONGEST_NAP_MS, Math.max(0, Math.ceil(dueMs - clock.elapsedMs()))),
        this.#nap.signal,
      );
    }
    this.#send("stop");
  }

  async #learnDueTimes(): Promise<Failure | undefined> {
    const { settings, environment } = this.#parts;
    const { clock } = environment;
    const fresh = [...this.#held.values()].filter(({ dueMs }) => dueMs === undefined);
    const times = await Promise.all(fresh.map(({ claim }) => claim.take()));
    const [nowMs, elapsedMs] = [clock.nowMs(), clock.elapsedMs()];
    for (const [index, held] of fresh.entries()) {
      const lastMs = times[index];
      if (typeof lastMs === "number") held.dueMs = elapsedMs + settings.delayMs - Math.max(0, nowMs - lastMs);
    }
    return times.find((time) => time instanceof Failure);
  }

  async #publishDue(): Promise<Failure | undefined> {
    const { settings, environment, journal } = this.#parts;
    const nowMs = environment.clock.elapsedMs();
    const hurried = nowMs >= this.#markersDueMs;
    const due = [...this.#held.values()].filter(({ dueMs = Infinity }) => hurried || dueMs <= nowMs);
    if (!hurried && due.length === 0) return this.#forward(new Map());

    const markers = hurried ? this.#markers : new Map<number, number>();
    if (hurried) {
      this.#markers = new Map();
      this.#markersDueMs = Infinity;
      await journal.settled();
    }
    this.#send("publish");
    this.#failure = undefined;
    let failure: Failure | undefined;
    const published: Held[] = [];
    for (const held of due) {
      const failed = await this.#publish(held, hurried);
      failure ??= failed;
      if (!failed) published.push(held);
    }
    const nextMs = environment.clock.elapsedMs() + settings.delayMs;
    for (const held of published) held.dueMs = nextMs;
    failure ??= await this.#forward(markers);
    if (failure)
      for (const [partition, hops] of markers)
        this.marker({ partition, hops, partitions: this.#parts.partitions() });
    return failure;
  }

  async #publish(held: Held, hurried: boolean): Promise<Failure | undefined> {
    const { claim } = held;
    held.trouble = undefined;
    const beganAtMs = this.#parts.environment.clock.nowMs();
    for (let waited = !hurried; !claim.signal.aborted;) {
      const pass = await publishPartition(claim, this.#parts.publisher, beganAtMs);
      if (pass instanceof Failure) return claim.signal.aborted ? undefined : pass;
      held.trouble ??= pass.trouble;
      this.#unmarked ||= pass.events > 0;
      if (pass.more) continue;
      if (waited || !pass.sawYoung) break;
      waited = true;
      await sleep(this.#parts.environment.clock, CLOSING_MS);
    }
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

  #send(type: FeedChartEvent): void {
    if (this.#chart.getSnapshot().status === "active") this.#chart.send({ type });
  }
}
