import PQueue from "p-queue";
import type { Address } from "../../model/address.js";
import type { Environment } from "../../model/environment.js";
import { Failure, unavailable } from "../../model/failure.js";
import type { MemoryBudget } from "../../model/memory-budget.js";
import { Batcher, sendable, type Gate, type Item, type SendOutcome } from "../../storage/batcher.js";
import type {
  CommitOutcome,
  LoadOutcome,
  Oversized,
  Row,
  RowWrite,
  Store,
  Table,
  Write,
} from "../../storage/store.js";
import type { Change, ChangeJournal } from "../ports/store-port.js";
import type { StoreCounters } from "../ports/store-report.js";
import type { StoreSettings } from "../ports/store-settings.js";
import { CallWindow } from "./call-window.js";
import { COPIES_TO_WRITE, type DocumentRoom, type SizeGuesses, sizeOf } from "./document-room.js";

// These calls mostly sleep until a refresh, so they have a queue of their own, and a wide one.
const VISIBLE_CALLS_IN_FLIGHT = 128;
/** While the budget has it, a bulk may pass its guesses by this much, which spares most wrong ones a second call. */
const LOAD_SLACK_BYTES = 1024 * 1024;
/** How much larger than their room documents are taken to be, when the Store could not tell. */
const OVERSIZE_FACTOR = 4;
/**
 * Each answer sets an actor going, and a caller's write waits for five turns of the event loop. So beside callers, a turn
 * hands out few of a backlog's answers. Its next items then come in a trickle, and its bulks wait longer to fill.
 */
const HANDOUT_BESIDE_CALLERS = { answers: 32, waitMs: 16 };

export interface CommitOptions {
  readonly visible?: boolean | undefined;
  readonly gate?: Gate | undefined;
  /** What the write means to a feed; nothing for housekeeping. */
  readonly change?: Change | undefined;
}

type LoadItem = Item<Address, LoadOutcome | Oversized>;
type GetItem = Item<string, Row | undefined | Failure>;
type WriteItem<W> = Item<W, SendOutcome> & Pick<CommitOptions, "change">;

export interface BackendOptions {
  readonly store: Store;
  readonly environment: Environment;
  readonly settings: StoreSettings;
  readonly counters: StoreCounters;
  readonly budget: MemoryBudget;
  readonly guesses: SizeGuesses;
  /** After each call: why none of it worked, or undefined when some did. */
  onCall(failure: Failure | undefined): void;
  onRoom(): void;
  /** Only for the backlog's lane. */
  isBesideCallers?(): boolean;
}

/** A Store, one item at a time. Items are gathered into bulk calls, which the window bounds. */
export class Backend {
  readonly window: CallWindow;
  readonly store: Store;
  journal: ChangeJournal | undefined;
  readonly #options: BackendOptions;
  readonly #loads: Batcher<LoadItem, boolean>;
  readonly #commits: Batcher<WriteItem<Write>, boolean>;
  readonly #visibleCommits: Batcher<WriteItem<Write>, boolean>;
  readonly #rowGets: Batcher<GetItem, boolean>;
  readonly #rowWrites: Batcher<WriteItem<RowWrite>, boolean>;

  constructor(options: BackendOptions) {
    const { settings, store } = options;
    const { clock } = options.environment;
    this.#options = options;
    this.store = store;
    this.window = new CallWindow(clock, settings.maxCallsInFlight, () => {
      for (const batcher of [this.#commits, this.#loads, this.#rowGets, this.#rowWrites]) batcher.hurry();
    });
    // With nothing in flight, waiting for more items would only add latency.
    const shared = {
      clock,
      maxBytes: settings.batchMaxBytes,
      maxItems: () => settings.batchMaxOperations,
      waitMs: () => {
        if (this.window.inFlight === 0) return 0;
        return Math.max(
          settings.batchMaxWaitMs,
          options.isBesideCallers?.() ? HANDOUT_BESIDE_CALLERS.waitMs : 0,
        );
      },
      schedule: (call: () => Promise<boolean>) => this.window.schedule(call),
      onRoom: () => options.onRoom(),
    };
    this.#loads = new Batcher({
      ...shared,
      send: (path, items) => this.#load(path, items),
    });
    this.#commits = new Batcher({ ...shared, send: (path, items) => this.#commit(path, items, false) });
    this.#rowGets = new Batcher({ ...shared, send: (table, items) => this.#getRows(table as Table, items) });
    this.#rowWrites = new Batcher({
      ...shared,
      send: (table, items) => this.#write(items, (writes) => store.rows.write(table as Table, writes)),
    });
    const refreshes = new PQueue({ concurrency: VISIBLE_CALLS_IN_FLIGHT });
    this.#visibleCommits = new Batcher({
      ...shared,
      waitMs: () => (refreshes.pending === 0 ? 0 : settings.batchMaxWaitMs),
      schedule: (call) => void refreshes.add(call),
      send: (path, items) => this.#commit(path, items, true),
    });
  }

  /** How many of the path's documents one load is likely to carry. */
  bulkOf(path: string): number {
    const { settings, guesses } = this.#options;
    return Math.min(settings.batchMaxOperations, Math.ceil(settings.batchMaxBytes / guesses.of(path)));
  }

  /** Items that wait or are in flight. */
  get queued(): number {
    return this.#loads.size + this.#commits.size + this.#rowGets.size + this.#rowWrites.size;
  }

  /** How many more items are worth queueing now: at most a bulk, and no more than a third of the widest window carries. */
  get room(): number {
    const { batchMaxOperations, maxCallsInFlight } = this.#options.settings;
    const carried = Math.ceil(batchMaxOperations * Math.max(1, maxCallsInFlight / 3));
    return Math.min(batchMaxOperations, carried - this.queued);
  }

  /** Without a room it waits for no memory. That is for a second look at a document whose room is still held. */
  load(
    address: Address,
    room?: DocumentRoom,
    bytes = room?.bytes ?? this.#options.guesses.of(address.path),
  ): Promise<LoadOutcome> {
    return new Promise((answer) => {
      const resolve = (outcome: LoadOutcome | Oversized): void => {
        if (outcome.kind === "loaded") room?.settle(sizeOf(outcome.stored));
        answer(outcome.kind === "oversized" ? this.#loadLarger(address, room, bytes, outcome) : outcome);
      };
      this.#loads.add(address.path, { key: address.uri, bytes, request: address, resolve });
    });
  }

  async #loadLarger(
    address: Address,
    room: DocumentRoom | undefined,
    triedBytes: number,
    { bytes }: Oversized,
  ): Promise<LoadOutcome> {
    await room?.widen(bytes);
    const guess = Math.max(triedBytes * 2, this.#options.guesses.of(address.path));
    return this.load(address, room, room?.bytes ?? bytes ?? guess);
  }

  commit(request: Write, { visible, gate, change }: CommitOptions = {}): Promise<SendOutcome> {
    const batcher = visible && this.store.traits.delayedVisibility ? this.#visibleCommits : this.#commits;
    const { uri, path } = request.address;
    const bytes =
      request.kind === "remove" ? 0 : request.document.length + (request.metadata.marks?.length ?? 0);
    return new Promise((resolve) => batcher.add(path, { key: uri, bytes, request, gate, change, resolve }));
  }

  getRow(table: Table, key: string): Promise<Row | undefined | Failure> {
    return new Promise((resolve) =>
      this.#rowGets.add(table, { key, bytes: key.length, request: key, resolve }),
    );
  }

  writeRow(table: Table, write: RowWrite, gate?: Gate): Promise<SendOutcome> {
    const bytes = write.value?.length ?? 0;
    return new Promise((resolve) => {
      this.#rowWrites.add(table, { key: write.key, bytes, request: write, gate, resolve });
    });
  }

  async #load(path: string, items: LoadItem[]): Promise<boolean> {
    const { counters, budget, guesses } = this.#options;
    const { requests, places } = distinct(items);
    const roomBytes = items.reduce((sum, item) => sum + item.bytes, 0);
    const slackBytes = Math.min(LOAD_SLACK_BYTES, Math.max(0, budget.freeBytes("backlog")) / COPIES_TO_WRITE);
    const outcomes = await this.store
      .load(requests, Math.ceil(roomBytes + slackBytes))
      .catch((error: unknown) => this.#broken(error));
    counters.loadCalls++;
    counters.loadedDocuments += requests.length;
    const answers = items.map((_, index) => pick(outcomes, places[index], "unavailable"));
    const meanBytes = meanSize(answers, ((roomBytes + slackBytes) / items.length) * OVERSIZE_FACTOR);
    if (meanBytes !== undefined) guesses.observe(path, meanBytes);
    return this.#handOut(items, answers, this.#observe(answers));
  }

  async #getRows(table: Table, items: GetItem[]): Promise<boolean> {
    const { requests, places } = distinct(items);
    const rows = await this.store.rows.get(table, requests).catch(this.#broken);
    const answers = places.map((place) => (rows instanceof Failure ? rows : rows[place]));
    const strained = this.#observe(rows instanceof Failure ? [{ kind: "unavailable", failure: rows }] : []);
    return this.#handOut(items, answers, strained);
  }

  async #commit(path: string, items: WriteItem<Write>[], visible: boolean): Promise<boolean> {
    const { counters } = this.#options;
    const changes = this.journal?.follows(path) ? items.flatMap((item) => item.change ?? []) : [];
    const close = changes.length > 0 ? await this.journal?.open(path, changes) : undefined;
    if (close instanceof Failure) {
      for (const item of items) item.resolve({ kind: "unavailable", failure: close });
      return isStrain(close);
    }
    const commit = async (writes: Write[]): Promise<CommitOutcome[]> => {
      counters.commitCalls++;
      counters.committedDocuments += writes.length;
      return this.store.commit(writes, visible);
    };
    return this.#write(items, commit, close);
  }

  async #write<W>(
    items: WriteItem<W>[],
    call: (writes: W[]) => Promise<CommitOutcome[]>,
    close?: (certain: boolean) => void,
  ): Promise<boolean> {
    // Two writes can have one key, since a reader that tidies up can race the actor.
    const sent = sendable(items);
    const outcomes = sent.length > 0 ? await call(sent.map((item) => item.request)).catch(this.#broken) : [];
    const answers = sent.map((_, index) => pick(outcomes, index, "unknown"));
    close?.(answers.every(({ kind }) => kind !== "unknown"));
    return sent.length > 0 && this.#handOut(sent, answers, this.#observe(answers));
  }

  /** Gives `strained`, once each item has its answer. */
  async #handOut<Answer>(
    items: readonly Item<unknown, Answer>[],
    answers: readonly Answer[],
    strained: boolean,
  ): Promise<boolean> {
    const options = this.#options;
    for (let index = 0; index < answers.length; index++) {
      if ((index + 1) % HANDOUT_BESIDE_CALLERS.answers === 0 && options.isBesideCallers?.())
        await new Promise<void>((resolve) => options.environment.clock.defer(resolve));
      items[index]?.resolve(answers[index] as Answer);
    }
    return strained;
  }

  #observe(outcomes: readonly (LoadOutcome | Oversized | CommitOutcome)[]): boolean {
    let failure: Failure | undefined;
    let worked = false;
    let strained = false;
    for (const outcome of outcomes) {
      if (outcome.kind === "unavailable" || outcome.kind === "unknown") {
        failure = outcome.failure;
        strained ||= outcome.kind === "unknown" || isStrain(failure);
      } else {
        worked = true;
      }
    }
    this.#options.onCall(worked ? undefined : failure);
    return strained;
  }

  /** An adapter that throws has a bug. Its callers must still get an answer. */
  readonly #broken = (error: unknown): Failure => {
    this.#options.environment.logger.error({ err: error }, "a Store call threw");
    return new Failure("INTERNAL", "the Store's adapter failed; see the log", true);
  };
}

/** Of the documents whose size a load has shown, or else `unseenBytes` if some were too large to see. */
function meanSize(outcomes: readonly (LoadOutcome | Oversized)[], unseenBytes: number): number | undefined {
  let bytes = 0;
  let count = 0;
  for (const outcome of outcomes) {
    if (outcome.kind === "loaded") bytes += sizeOf(outcome.stored);
    else if (outcome.kind === "oversized" && outcome.bytes !== undefined) bytes += outcome.bytes;
    else continue;
    count++;
  }
  if (count > 0) return bytes / count;
  return outcomes.some(({ kind }) => kind === "oversized") ? unseenBytes : undefined;
}

function isStrain({ code }: Failure): boolean {
  return code === "RESOURCE_EXHAUSTED" || code === "DEADLINE_EXCEEDED";
}

function pick<Outcome, Kind extends string>(
  outcomes: readonly Outcome[] | Failure,
  index: number | undefined,
  kind: Kind,
): Outcome | { kind: Kind; failure: Failure } {
  if (outcomes instanceof Failure) return { kind, failure: outcomes };
  return outcomes[index ?? -1] ?? { kind, failure: unavailable("the Store's reply left this item out") };
}

/** Repeated keys share one fetch: `places` gives each item's place in `requests`. */
function distinct<Request>(items: readonly Item<Request, never>[]) {
  const seen = new Map<string, number>();
  const requests: Request[] = [];
  const places = items.map(({ key, request }) => {
    let place = seen.get(key);
    if (place === undefined) seen.set(key, (place = requests.push(request) - 1));
    return place;
  });
  return { requests, places };
}
