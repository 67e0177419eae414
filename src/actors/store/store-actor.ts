import type { Merger } from "../../lua/merger.js";
import type { Address } from "../../model/address.js";
import type { Document, DocumentRules } from "../../model/document.js";
import type { Environment } from "../../model/environment.js";
import { Failure, invalid, unavailable } from "../../model/failure.js";
import { Lease, MemoryBudget } from "../../model/memory-budget.js";
import {
  failed,
  operationBytes,
  type Operation,
  type ReadResult,
  type Result,
} from "../../model/operation.js";
import type { Store } from "../../storage/store.js";
import { passiveReport } from "../address/address-actor.js";
import type { CycleServices } from "../address/cycle.js";
import { MarkKeepers } from "../address/mark-keepers.js";
import { ReplayMarks } from "../address/replay-marks.js";
import { KeyedRequests } from "../keys/keyed-requests.js";
import type {
  Caller,
  ChangeJournal,
  GrowingSeries,
  LoggedOperation,
  LoggedSeries,
  StorePort,
  WriteOptions,
} from "../ports/store-port.js";
import {
  newCounters,
  type AddressOrder,
  type AddressReport,
  type StoreReport,
} from "../ports/store-report.js";
import type { StoreSettings } from "../ports/store-settings.js";
import { ActorDirectory } from "./actor-directory.js";
import { Admission } from "./admission.js";
import { COPIES_TO_READ, COPIES_TO_WRITE, type RoomSupply, SizeGuesses } from "../commit/document-room.js";
import { type Lanes, openLane } from "../commit/lane.js";
import { KeyStay } from "./key-stay.js";
import { type LoggedHost, LoggedTask } from "./logged-task.js";
import { lastSent, timersIn } from "../address/fold-effects.js";
import { scopeOf } from "../address/mark-ledger.js";
import { Errand } from "./errand.js";
import { whyHeldBack } from "../ports/held-back.js";
import type { EffectJournal } from "../ports/effect-journal.js";
import type { Fence, TaskResult, Tick } from "../address/task.js";
import type { RowId } from "../../model/agenda.js";
import { SeriesTask } from "./series-task.js";
import { mirror } from "../commit/mirror.js";
import { OpaqueProducers } from "./opaque-producers.js";
import { expireRows } from "../commit/row-expiry.js";
import { type Chore, chore, Supervised } from "../supervision/supervised.js";
import { storeChart } from "./store-chart.js";
import { readDocuments, type ReadServices } from "./sync-read.js";
import { SyncWriter } from "./sync-writer.js";

const MAX_COUNTED_PATHS = 1000;
const SWEEP_MS = 1000;
/**
 * Beside callers, a backlog starts this many cycles in one turn of the event loop, and has this many in all. With more,
 * each would take longer, and a caller's write to the same document waits for it.
 */
const CYCLES_BESIDE_CALLERS = { started: 32, queued: 512 };
const SWEEP_OFF = { serving: { sweep: "off" } } as const;

export interface StoreActorOptions {
  readonly name: string;
  readonly store: Store;
  readonly merger: Merger;
  readonly environment: Environment;
  readonly settings: StoreSettings;
  /** The process's, which all its Stores share. */
  readonly budget?: MemoryBudget | undefined;
  /** Told how many operations each commit held. */
  readonly onCommit?: ((operations: number) => void) | undefined;
}

/** The store-batch actor: admits a Store's operations, feeds them to address actors, and batches their calls. */
export class StoreActor implements StorePort {
  readonly name: string;
  readonly store: Store;
  readonly rules: DocumentRules;
  readonly exactlyOnce: boolean;
  readonly markRetentionMs: number;
  readonly keys: KeyedRequests;
  readonly #settings: StoreSettings;
  /** The operations committed under each of the first paths that were written. */
  readonly committedByPath = new Map<string, number>();
  readonly #counters = newCounters();
  readonly #lifecycle: Supervised<typeof storeChart>;
  readonly #admission: Admission;
  readonly #lanes: Lanes;
  readonly #feedRooms: RoomSupply;
  readonly #services: CycleServices;
  readonly #reads: ReadServices;
  readonly #directory: ActorDirectory;
  readonly #writer: SyncWriter;
  readonly #logged: LoggedHost & { abandoned: boolean; count: number };
  readonly #expiry: Chore;
  #lastFailure: Failure | undefined;
  #onRest: (() => void) | undefined;
  #stopped: Promise<void> | undefined;

  constructor({
    name,
    store,
    merger,
    environment,
    settings,
    budget = new MemoryBudget(),
    onCommit,
  }: StoreActorOptions) {
    const { clock } = environment;
    const { exactlyOnce, markRetentionMs } = settings;
    const { traits } = store;
    const { committedByPath } = this;
    const keepers = new MarkKeepers();
    const counters = this.#counters;
    this.name = name;
    this.store = store;
    this.exactlyOnce = exactlyOnce;
    this.markRetentionMs = markRetentionMs;
    this.rules = {
      dialect: traits.dialect,
      reservedFields: traits.reservedFields,
      maxBytes: settings.maxDocumentBytes,
      maxDepth: settings.maxDocumentDepth,
    };
    this.#settings = settings;
    const admission = (this.#admission = new Admission(name, clock, settings));
    const onCall = (failure: Failure | undefined): void => this.#called(failure);
    const onRoom = (): void => this.#directory.turns.wake();
    const guesses = new SizeGuesses();
    const shared = { store, environment, settings, counters, budget, guesses, onCall, onRoom };
    const lanes = (this.#lanes = {
      caller: openLane(name, shared, keepers),
      backlog: openLane(name, { ...shared, isBesideCallers: () => admission.expectsCallers }, keepers),
    });
    const { backend } = lanes.caller;
    keepers.add(new ReplayMarks(store, backend, settings.replayMarksKept));
    const rooms = { account: budget.open("documents"), guesses, copies: COPIES_TO_WRITE };
    // A feed reads while it holds a room, so its rooms and those of reads are on different accounts.
    this.#feedRooms = { ...rooms, account: budget.open("feeds") };
    this.#services = {
      environment,
      merger,
      lanes,
      rooms,
      rules: this.rules,
      traits,
      counters,
      keepers,
      markRetentionMs,
      mergeMaxAttempts: settings.mergeMaxAttempts,
      effects: {
        journal: invalid(
          `effects need a Store with a \`log\` and \`exactly_once\`, and Store ${name} has ${exactlyOnce ? "no Log" : "exactly_once: false"}`,
        ),
        paths: new Set(),
      },
      mayOverwrite: (path) =>
        (traits.overwriteKeepsMarks || !exactlyOnce) && !backend.journal?.needsBefore(path),
      onCommit(operations, path) {
        const before = committedByPath.get(path);
        if (before !== undefined || committedByPath.size < MAX_COUNTED_PATHS)
          committedByPath.set(path, (before ?? 0) + operations);
        counters.commits++;
        onCommit?.(operations);
      },
    };
    const host = {
      admission,
      maxAnswerBytes: settings.maxAnswerBytes,
      timeoutCause: () => this.#timeoutCause(),
    };
    this.#reads = {
      ...host,
      lanes,
      rooms: { account: budget.open("documents"), guesses, copies: COPIES_TO_READ },
      maxFeedBytes: Math.min(settings.maxAnswerBytes, settings.batchMaxBytes),
    };
    const directory = (this.#directory = new ActorDirectory(
      this.#services,
      settings,
      () => (rooms.account.waiting > 0 ? 0 : this.#backlogRoom()),
      (busy) => this.#setBusy(busy),
    ));
    const opaqueProducers = new OpaqueProducers(name, backend, clock, markRetentionMs);
    this.#writer = new SyncWriter({ host, clock, directory, opaqueProducers });
    this.keys = new KeyedRequests({
      name,
      store,
      batching: backend,
      keepers,
      account: budget.open("keys"),
      settings,
      counters,
      environment,
      admit: ({ operations }) => new KeyStay(host, operations),
    });
    this.#logged = {
      exactlyOnce,
      abandoned: false,
      count: 0,
      admitLogged: () => {
        counters.operations++;
        this.#logged.count++;
      },
      releaseLogged: (records) => (this.#logged.count -= records),
    };
    budget.count("cache", () => directory.cachedBytes);
    const identity = { kind: "store", fields: { store: name }, environment };
    this.#expiry = chore(identity, (signal) => expireRows(store.rows, environment, signal));
    this.#lifecycle = new Supervised(storeChart, identity, () => ({
      sweepMs: Math.min(SWEEP_MS, settings.actorIdleMs),
      isBusy: () => directory.counts.busy > 0,
      hasActors: () => directory.counts.live > 0,
      sweep: () => directory.sweep(),
      ping: () => store.ping(),
      drain: () => this.#drain(),
    }));
    this.#expiry.start();
    this.#lifecycle.start();
  }

  get expectsCallers(): boolean {
    return this.#admission.expectsCallers;
  }

  follow(journal: ChangeJournal): void {
    for (const { backend } of Object.values(this.#lanes)) backend.journal = journal;
  }

  get effects(): EffectJournal | undefined {
    const { journal } = this.#services.effects;
    return journal instanceof Failure ? undefined : journal;
  }

  sendThrough(journal: EffectJournal): void {
    this.#services.effects.journal = journal;
  }

  async agendaOf(address: Address): ReturnType<StorePort["agendaOf"]> {
    const loaded = await this.#lanes.caller.loader.load(address, true);
    if (loaded.kind !== "snapshot") return loaded.failure;
    return {
      timers: timersIn(loaded.marks),
      sent: lastSent(loaded.marks, scopeOf(this.store.traits, address)),
    };
  }

  async tick(address: Address, clock: string, upToMs: number): Promise<Failure | undefined> {
    const result = await this.#sendErrand({ action: "tick", address, clock, upToMs });
    return result instanceof Failure ? result : undefined;
  }

  async fence(address: Address, after: RowId | undefined): Promise<RowId | undefined | Failure> {
    const result = await this.#sendErrand({ action: "fence", address, after });
    return result instanceof Failure ? result : result.sent;
  }

  #sendErrand(step: Tick | Fence): Promise<TaskResult | Failure> {
    return new Promise((answer) => this.#directory.deliver(new Errand(step, this.#logged, answer)));
  }

  heldBack(path: string): Failure | undefined {
    return this.#lanes.caller.backend.journal?.heldBack(path);
  }

  refusal(operations: readonly Operation[]): Failure | undefined {
    if (this.#lifecycle.stopping) return unavailable(`Store ${this.name} is stopping`);
    let bytes = 0;
    for (const operation of operations) {
      const held = whyHeldBack(this, operation);
      if (held) return held;
      bytes += operationBytes(operation);
    }
    return this.#admission.refusal(operations.length, bytes);
  }

  write(operations: readonly Operation[], options: WriteOptions): Promise<Result[]> {
    if (operations.length === 0) return Promise.resolve([]);
    if (options.transaction && !this.exactlyOnce) {
      const refused = failed(
        invalid(`a transaction needs marks, and Store ${this.name} has exactly_once: false`),
      );
      return Promise.resolve(operations.map(() => refused));
    }
    this.#counters.operations += operations.length;
    return this.#writer.write(operations, options);
  }

  read(addresses: readonly Address[], answer?: Lease, caller?: Caller): Promise<ReadResult[]> {
    return readDocuments(addresses, this.#reads, answer, caller);
  }

  async roomToRead(path: string, documents: number): Promise<Lease> {
    const { account, guesses } = this.#feedRooms;
    const lease = new Lease(account, "backlog");
    await lease.wait(() => guesses.of(path) * Math.min(documents, this.#lanes.backlog.backend.bulkOf(path)));
    return lease;
  }

  apply(record: LoggedOperation): void {
    this.#logged.admitLogged();
    this.#directory.deliver(new LoggedTask(record, this.#logged));
  }

  applySeries(series: LoggedSeries): GrowingSeries {
    const task = new SeriesTask(series, this.#logged);
    this.#logged.admitLogged();
    this.#directory.deliver(task);
    return task;
  }

  expectMore(): void {
    this.#directory.turns.holdPaced();
  }

  distrustCache(): void {
    this.#directory.distrustCache();
  }

  mirror(
    address: Address,
    fetch: () => Promise<Document | undefined | Failure>,
  ): Promise<Failure | undefined> {
    return mirror(address, fetch, this.#lanes.backlog, this.#feedRooms);
  }

  report(): StoreReport {
    this.#lifecycle.send({ type: "look" });
    const { operations, bytes } = this.#admission;
    const callers = this.#lanes.caller.backend.window;
    const backlog = this.#lanes.backlog.backend.window;
    const { maxQueuedOperations: maxOperations, maxQueuedBytes: maxBytes } = this.#settings;
    return {
      store: this.name,
      state: this.#lifecycle.state,
      queue: { operations, bytes, maxOperations, maxBytes, logged: this.#logged.count },
      window: {
        size: Math.min(callers.size, backlog.size),
        max: callers.max,
        inFlight: callers.inFlight + backlog.inFlight,
        waiting: callers.waiting + backlog.waiting,
      },
      actors: this.#directory.counts,
      counters: { ...this.#counters },
      lastFailure: this.#lastFailure,
    };
  }

  addressReport(uri: string): AddressReport {
    return this.#directory.report(uri) ?? passiveReport(uri);
  }

  busiest(order: AddressOrder, limit: number): AddressReport[] {
    return this.#directory.busiest(order, limit);
  }

  /** Answers every admitted request, and lets calls in flight end. Unsettled records are left to their Log. */
  stop(): Promise<void> {
    // After a bug there may be no chart to begin the drain.
    return (this.#stopped ??= this.#lifecycle
      .stop({ type: "stop" })
      .then(() => this.#lifecycle.bug && this.#drain()));
  }

  async #drain(): Promise<void> {
    const expiry = this.#expiry.stop();
    await this.#admission.drain();
    this.#logged.abandoned = true;
    if (this.#directory.counts.busy > 0) await new Promise<void>((resolve) => (this.#onRest = resolve));
    await expiry;
  }

  #backlogRoom(): number {
    const { room, queued } = this.#lanes.backlog.backend;
    if (!this.expectsCallers) return room;
    return Math.min(room, CYCLES_BESIDE_CALLERS.started, CYCLES_BESIDE_CALLERS.queued - queued);
  }

  get #outage(): Failure | undefined {
    return this.#lifecycle.snapshot?.context.outage;
  }

  /** The chart hears nothing of a healthy Store's calls. */
  #called(failure: Failure | undefined): void {
    const outage = this.#outage;
    // One blocked collection among healthy ones fails again and again, for one reason.
    if (failure && !outage && failure.message !== this.#lastFailure?.message) {
      this.#services.environment.logger.warn(
        { store: this.name, reason: failure.message },
        "calls to the Store are failing",
      );
    }
    if (failure ?? outage) this.#lifecycle.send({ type: "called", failure });
    this.#lastFailure = failure ?? this.#lastFailure;
  }

  #timeoutCause(): Failure {
    const outage = this.#outage;
    const late = `Store ${this.name} did not answer within ${this.#settings.requestTimeoutMs} ms`;
    return outage ? unavailable(`${late}: ${outage.message}`) : new Failure("DEADLINE_EXCEEDED", late, true);
  }

  #setBusy(busy: boolean): void {
    if (!busy) this.#onRest?.();
    else if (this.#lifecycle.snapshot?.matches(SWEEP_OFF)) this.#lifecycle.send({ type: "look" });
  }
}
