import { hash } from "node:crypto";
import type { Projector } from "../../lua/projection.js";
import { SCHEME } from "../../model/address.js";
import { sleep, within, type Environment } from "../../model/environment.js";
import { Failure, invalid } from "../../model/failure.js";
import { EventEncoder } from "./feed-event.js";
import type { Marker } from "../topics/consumed-topic.js";
import type { Switch } from "../topics/switchboard.js";
import type { Letter } from "../dead-letters/dead-letter-reader.js";
import { Bell } from "../supervision/bell.js";
import { type Chore, chore } from "../supervision/supervised.js";
import type { StorePort } from "../ports/store-port.js";
import { backfillStep, type BackfillProgress } from "./backfill.js";
import { ChangeFilter } from "./change-filter.js";
import { FeedActor } from "./feed-actor.js";
import { FeedBacklog } from "./feed-backlog.js";
import { STOP_MS } from "./feed-chart.js";
import type { FeedJournal, JournaledFeed } from "./feed-journal.js";
import { FeedRows } from "./feed-rows.js";
import type { FeedSettings } from "./feed-settings.js";
import type { FeedTarget } from "./feed-target.js";
import { FeedView } from "./feed-view.js";
import type { FollowedLog, LogFollower } from "./followed-log.js";
import { OutputTopic } from "./output-topic.js";
import type { Refused } from "./partition-publisher.js";
import { PendingChanges } from "./pending-changes.js";
import { StoreTarget } from "./store-target.js";
import { TopicAudit } from "./topic-audit.js";
import { TopicTarget } from "./topic-target.js";

const AUDIT_MS = 2000;
/** The audit of a feed to which nothing happens slows down to this. */
export const QUIET_AUDIT_MS = 30_000;

export interface FeedOptions {
  readonly settings: FeedSettings;
  readonly store: StorePort;
  readonly storeLog: FollowedLog;
  /** The one that the Store follows. The feed adds itself. */
  readonly journal: FeedJournal;
  readonly projector: Projector;
  readonly environment: Environment;
  /** The count of the Log's partitions to go by while the Log has not been reached. */
  readonly configuredPartitions: number;
}

export interface FeedReport {
  readonly name: string;
  readonly store: string;
  readonly path: string;
  /** Where it publishes: a topic, or a path of a Store as a URI. */
  readonly topic: string | undefined;
  readonly to: string | undefined;
  readonly delayMs: number;
  /** A state of the feed chart or its supervisor, or `paused`. */
  readonly state: string;
  readonly pausedAtMs: number | undefined;
  /** The Log partitions whose keys this process publishes. */
  readonly partitions: readonly number[];
  /** Of all processes. A key counts once for each commit that changed it. */
  readonly backlog: number;
  readonly maxOutstanding: number;
  /** This process's, since it started. */
  readonly events: number;
  readonly deadLetters: number;
  readonly staleEvents: number;
  readonly lastPublishedAtMs: number | undefined;
  readonly blockedBy: Failure | undefined;
  readonly lastRefused: Refused | undefined;
}

/** One feed in one process. It notes changes in every role, and publishes where the Log is consumed. */
export class Feed implements LogFollower, JournaledFeed {
  readonly name: string;
  readonly store: string;
  readonly settings: FeedSettings;
  readonly filter: ChangeFilter;
  readonly rows: FeedRows;
  readonly backlog: FeedBacklog;
  readonly switch: Switch;
  readonly #options: FeedOptions;
  readonly #partitions: () => number;
  readonly #actor: FeedActor | undefined;
  readonly #audit: TopicAudit | undefined;
  /** Rings when the feed publishes or gains a partition, which ends the long rest of its audit. */
  readonly #activity: Bell;
  readonly #chores: readonly Chore[];
  #events = 0;
  #deadLetters = 0;
  #lastPublishedAtMs: number | undefined;
  #lastRefused: Refused | undefined;
  #auditFailure: Failure | undefined;

  constructor(options: FeedOptions) {
    const { settings, store, storeLog, journal, environment } = options;
    const { name, path, destination, projection } = settings;
    const { clock } = environment;
    const { dialect } = store.rules;
    const partitions = (): number => storeLog.topics.known?.writes.partitions ?? options.configuredPartitions;
    const view = new FeedView(store, options.projector, projection, clock);
    const rows = new FeedRows(store.store.rows, { name, store: store.name, path }, partitions, environment);
    this.name = name;
    this.store = store.name;
    this.settings = settings;
    this.rows = rows;
    this.backlog = new FeedBacklog(rows, clock, () => journal.idle.mayHaveRows(name));
    this.#activity = new Bell(clock);
    this.switch = storeLog.switches.add("feed", name);
    this.#options = options;
    this.#partitions = partitions;

    let target: FeedTarget | undefined;
    let markersTo: OutputTopic | undefined;
    let encoder: EventEncoder | undefined;
    if (destination.kind === "topic") {
      encoder = new EventEncoder(destination.format, dialect, projection.select === undefined);
      markersTo = new OutputTopic(destination, clock);
      target = new TopicTarget(name, view, encoder, markersTo);
      this.#audit = new TopicAudit(name, markersTo, rows);
    } else {
      target = destination.store && new StoreTarget(view, rows, dialect, destination.store, destination.path);
      markersTo = destination.markersTo && new OutputTopic(destination.markersTo, clock);
    }
    this.filter = new ChangeFilter(settings, view, encoder);
    const publisher = target && {
      rows,
      target,
      backlog: this.backlog,
      pending: new PendingChanges(rows, clock, settings.graceMs),
      deadLetter: (partition: number, refused: readonly Refused[]) => this.#deadLetter(partition, refused),
      onEvents: (events: number) => {
        this.#events += events;
        if (events === 0) return;
        this.#lastPublishedAtMs = clock.nowMs();
        this.#activity.ring();
      },
    };
    this.#actor =
      publisher &&
      new FeedActor({
        settings,
        environment,
        journal,
        publisher,
        markersTo,
        partitions,
        switch: this.switch,
      });
    const identity = { kind: "feed", fields: { feed: name }, environment };
    this.#chores = [
      chore(identity, (signal) => this.backlog.keepCounting(signal)),
      chore(identity, (signal) => this.#keepAuditing(signal)),
    ];
    journal.add(this);
    storeLog.addFollower(this);
  }

  start(): void {
    for (const actor of [...this.#chores, this.#actor]) actor?.start();
  }

  /** Stop the Store's Log first, which takes the partitions away. What is unpublished stays in the rows. */
  async stop(): Promise<void> {
    const chores = Promise.all(this.#chores.map((chore) => chore.stop()));
    await Promise.all([this.#actor?.stop(), within(this.#options.environment.clock, STOP_MS, chores)]);
  }

  assigned(partition: number, signal: AbortSignal): void {
    this.#actor?.assigned(partition, signal);
    this.#activity.ring();
  }

  marker(marker: Marker): void {
    this.#actor?.marker(marker);
  }

  readonly replay = async ({ note: { uri } }: Letter): Promise<Failure | undefined> => {
    const prefix = this.rows.uriOf("");
    if (!uri?.startsWith(prefix))
      return invalid(`The feed ${this.name} no longer follows the path of this document.`);
    return this.rows.add([uri.slice(prefix.length)]);
  };

  backfill(restart: boolean): Promise<BackfillProgress | Failure> {
    return backfillStep(this.#options.store, this, restart);
  }

  report(): FeedReport {
    const { name, path, destination, delayMs, maxOutstanding } = this.settings;
    const own = this.#actor?.state ?? "passive";
    const state = this.switch.paused && own !== "publishing" ? "paused" : own;
    const blockedBy = this.#blockedBy();
    return {
      name,
      store: this.store,
      path,
      topic: destination.kind === "topic" ? destination.topic.name : undefined,
      to: destination.kind === "store" ? `${SCHEME}${destination.storeName}/${destination.path}` : undefined,
      delayMs,
      // The chart also waits after a period that left some keys behind, and knows nothing of the audit.
      state: blockedBy && (state === "waiting" || state === "publishing") ? "blocked" : state,
      pausedAtMs: this.switch.known?.paused_at_ms,
      partitions: this.#actor?.partitions ?? [],
      backlog: this.backlog.changes,
      maxOutstanding,
      events: this.#events,
      deadLetters: this.#deadLetters,
      staleEvents: this.#audit?.stale ?? 0,
      lastPublishedAtMs: this.#lastPublishedAtMs,
      blockedBy,
      lastRefused: this.#lastRefused,
    };
  }

  /** A process that holds no partition is not held up by what failed while it did, but may be by the Log. */
  #blockedBy(): Failure | undefined {
    const bug = this.#actor?.bug ?? this.#chores.find((chore) => chore.bug)?.bug;
    if (bug) return bug;
    if (!this.#actor?.partitions.length) return this.#options.storeLog.ownFailure;
    return this.#actor.blockedBy ?? this.#auditFailure;
  }

  async #keepAuditing(signal: AbortSignal): Promise<void> {
    const [actor, audit] = [this.#actor, this.#audit];
    if (!actor || !audit) return;
    const isOurs = (partition: number): boolean =>
      !signal.aborted && actor.partitions.includes(partition % this.#partitions());
    for (let restMs = AUDIT_MS; !signal.aborted;) {
      const { steps } = audit;
      const wasActive = this.#activity.hasRung;
      this.#activity.reset();
      this.#auditFailure = actor.partitions.length > 0 ? await audit.catchUp(isOurs) : undefined;
      const isQuiet = !wasActive && !this.#auditFailure && audit.steps === steps;
      restMs = isQuiet ? Math.min(QUIET_AUDIT_MS, restMs * 2) : AUDIT_MS;
      await sleep(this.#options.environment.clock, AUDIT_MS, signal);
      if (isQuiet) await this.#activity.wait(restMs - AUDIT_MS, signal);
    }
  }

  /** The letters of one document share an identity, so a listing shows it once however often it fails. */
  async #deadLetter(partition: number, refused: readonly Refused[]): Promise<Failure | undefined> {
    const { storeLog, environment } = this.#options;
    const { name } = this;
    const origin = {
      origin: "feed",
      name,
      topic: storeLog.topics.writes,
      partition,
      timestamp_ms: environment.clock.nowMs(),
    } as const;
    const outcomes = await storeLog.sendDeadLetters(
      refused.map(({ uri, failure }) => ({
        provenance: { ...origin, id: `feed@${hash("sha256", `${name}/${uri}`, "base64url")}` },
        failure,
        uri,
        record: { key: Buffer.from(uri), value: Buffer.alloc(0) },
      })),
    );
    this.#deadLetters += outcomes.filter((failure) => !failure).length;
    this.#lastRefused = refused.at(-1);
    return outcomes.find((failure) => failure);
  }
}
