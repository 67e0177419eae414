// A request with an idempotency key goes through three steps. It binds the key to its fingerprint in a row, or finds the
// row that an earlier try made. It runs the operations that the row has no answer for. It adds their final results to the
// row, and answers from there. No try holds a lock, so any number may run at once on any processes, and any may die.
// Between the second step and the third, a synchronous operation is kept from a second effect by a mark on its document
// (see mark-keepers.ts), and an accepted one by the row's naming one copy (see key-copies.ts).

import { type Environment, sleep } from "../../model/environment.js";
import { asRetryable, Failure, unavailable } from "../../model/failure.js";
import { KeyReused } from "../../model/idempotency-key.js";
import type { Account } from "../../model/memory-budget.js";
import { APPLIED, failed, type Result } from "../../model/operation.js";
import type { RowBatching } from "../../storage/batcher.js";
import type { Store } from "../../storage/store.js";
import type { MarkKeepers } from "../address/mark-keepers.js";
import { WRITTEN_SINCE } from "../address/mark-ledger.js";
import type { KeyedRequest } from "../ports/keyed-request.js";
import type { StoreCounters } from "../ports/store-report.js";
import type { StoreSettings } from "../ports/store-settings.js";
import { answerAt, type Binding, LIFE_BYTES, NOT_KEPT, rowKeyOf } from "./binding.js";
import { Bindings } from "./bindings.js";
import { fingerprintOf } from "./fingerprint.js";
import { KeyCopies } from "./key-copies.js";
import { KeyMarks } from "./key-marks.js";
import { OpenKey } from "./open-key.js";
import { asFirstGiven, finalResults, type Tried, unrecorded } from "./try-results.js";

/** A row outlives its key by this, for tries that are under way and for clocks that differ. */
const ROW_SLACK_MS = 3600 * 1000;
/** How long a try that found an operation applied leaves it to the try that has its document to answer first. */
const YIELD_MS = 500;
const LAPSED = failed(
  new Failure("DEADLINE_EXCEEDED", "the idempotency key expired while the request ran", false, true),
);
const UNFINISHED = unavailable("another operation on this document did not finish; repeat the request");

/** A try's place in its Store's queue. */
export interface Stay {
  /** Gives the cause once the request's time is up. */
  readonly overdue: Promise<Failure>;
  /** Sets how many of the request's operations count as queued here. */
  weigh(queued: "all" | "one" | "none"): void;
  end(): void;
}

export interface KeyedRequestsOptions {
  readonly name: string;
  readonly store: Store;
  readonly batching: RowBatching;
  readonly keepers: MarkKeepers;
  /** For rows while they are read. A cycle waits for those while it holds room for its document. */
  readonly account: Account;
  readonly settings: StoreSettings;
  readonly counters: StoreCounters;
  readonly environment: Environment;
  admit(request: KeyedRequest): Stay;
}

interface Try {
  readonly fingerprint: string;
  readonly answer: Promise<Result[] | Failure>;
  /** Later than the answer, when that did not wait for the row. */
  ended: Promise<void> | undefined;
  key: OpenKey | undefined;
}

/** The keyed requests of one Store. A process runs one try of a key at a time, and others share its answer. */
export class KeyedRequests {
  readonly #options: KeyedRequestsOptions;
  readonly #bindings: Bindings;
  readonly #marks: KeyMarks;
  readonly #tries = new Map<string, Try>();

  constructor(options: KeyedRequestsOptions) {
    const { store, batching, keepers, account, environment } = options;
    this.#options = options;
    this.#bindings = new Bindings(store, batching, environment, account);
    this.#marks = new KeyMarks(this.#bindings, environment.clock, (rowKey) => this.#tries.get(rowKey));
    keepers.add(this.#marks);
    keepers.add(new KeyCopies(this.#bindings, environment.clock));
  }

  /** One result for each operation, or `KeyReused`. */
  write(request: KeyedRequest): Promise<Result[] | Failure> {
    const { key, mode, transaction, operations, isConfigured } = request;
    return this.#enter(rowKeyOf(key), fingerprintOf(mode, transaction, operations, isConfigured), request);
  }

  #enter(rowKey: string, fingerprint: string, request: KeyedRequest): Promise<Result[] | Failure> {
    const running = this.#tries.get(rowKey);
    if (running?.fingerprint === fingerprint) return running.answer;
    const bound = running?.key?.binding.fingerprint;
    if (bound !== undefined && bound !== fingerprint)
      return Promise.resolve(new KeyReused(request.key, this.#options.name));
    if (running?.ended) return running.ended.then(() => this.#enter(rowKey, fingerprint, request));

    let give!: (answer: Result[] | Failure | Promise<never>) => void;
    const answer = new Promise<Result[] | Failure>((resolve) => (give = resolve));
    const entry: Try = { fingerprint, answer, ended: undefined, key: undefined };
    const stay = this.#options.admit(request);
    const end = (): void => {
      if (entry.key) this.#marks.remember(entry.key.name, entry.key.binding);
      this.#tries.delete(rowKey);
      stay.end();
    };
    this.#tries.set(rowKey, entry);
    const run = this.#run(rowKey, entry, request, stay, give);
    entry.ended = run.then(
      (results) => (end(), give(results)),
      // A bug. The caller gets it as the rejection that it is.
      () => (end(), give(run as Promise<never>)),
    );
    return answer;
  }

  async #run(
    rowKey: string,
    entry: Try,
    request: KeyedRequest,
    stay: Stay,
    giveEarly: (results: Result[]) => void,
  ): Promise<Result[] | Failure> {
    const { operations, transaction } = request;
    const key = await this.#open(rowKey, entry.fingerprint, request, stay);
    if (key instanceof Failure) return operations.map(() => failed(key));
    if (key.binding.fingerprint !== entry.fingerprint) return new KeyReused(request.key, this.#options.name);
    entry.key = key;

    const indexes = [...operations.keys()].filter((index) => !key.isDone(index));
    this.#options.counters.duplicates += operations.length - indexes.length;
    const pending = operations.filter((_, index) => !key.isDone(index));
    stay.weigh("none");
    const results = pending.length > 0 ? await request.run(pending, { key, indexes }) : [];
    stay.weigh("one");
    const tried = results.map((result, at) => ({
      index: indexes[at],
      operation: pending[at],
      result: transaction ? result : asFirstGiven(result),
    })) as Tried[];

    // The marks hold these results, and every try would give the same, so the caller need not wait for the row.
    // A transaction's marks do not, once a later txid has replaced them.
    if (
      !transaction &&
      !key.lapsed &&
      tried.every(({ result }) => result === APPLIED) &&
      key.binding.answered === 0
    )
      giveEarly(operations.map(() => APPLIED));
    const failure = await Promise.race([this.#record(key, tried, transaction !== undefined), stay.overdue]);
    return answersOf(key, tried, failure ?? UNFINISHED);
  }

  async #open(
    rowKey: string,
    fingerprint: string,
    request: KeyedRequest,
    stay: Stay,
  ): Promise<OpenKey | Failure> {
    const { settings, keepers, environment } = this.#options;
    const { clock, random } = environment;
    // An unfinished request rests on its marks.
    const untilMs = Math.floor(clock.nowMs()) + Math.min(settings.keyRetentionMs, settings.markRetentionMs);
    const wanted: Binding = {
      life: random.bytes(LIFE_BYTES).toString("base64url"),
      fingerprint,
      operations: request.operations.length,
      until_ms: untilMs,
      kept_ms: untilMs + ROW_SLACK_MS,
      answered: 0,
      answers: [],
      prefixes: [],
      document_bytes: 0,
      message_bytes: 0,
    };
    // A second copy in the Log needs the row for as long as it can be delivered.
    const racedKeptMs = request.mode === "RETURN_AFTER_ACCEPTED" ? settings.markRetentionMs : 0;
    const readAt = keepers.moment();
    const stored = await Promise.race([this.#bindings.bind(rowKey, wanted, racedKeptMs), stay.overdue]);
    if (stored instanceof Failure) return asRetryable(stored);
    return new OpenKey({ bindings: this.#bindings, keepers, clock }, rowKey, stored, readAt);
  }

  async #record(key: OpenKey, tried: readonly Tried[], whole: boolean): Promise<Failure | undefined> {
    if (key.lapsed) return undefined;
    const lacksDocument = ({ index, result }: Tried): boolean =>
      result.status === "APPLIED" && result.documentDropped === WRITTEN_SINCE && !key.isDone(index);
    if (tried.some(lacksDocument)) await sleep(this.#options.environment.clock, YIELD_MS);
    const found = await this.#bindings.answer(key.name, finalResults(tried, whole), key.stored);
    if (found instanceof Failure) return found;
    key.learn(found);
    return undefined;
  }
}

/** The row's answers, so that all tries agree, and this try's own results where the row has none. */
function answersOf(key: OpenKey, tried: readonly Tried[], whyUnrecorded: Failure): Result[] {
  const { binding } = key;
  const answers = Array.from({ length: binding.operations }, (_, index) => answerAt(binding, index));
  for (const { index, result } of tried) {
    const answer = answers[index];
    if (!answer) answers[index] = key.lapsed ? LAPSED : unrecorded(result, whyUnrecorded);
    else if (
      answer.status === "APPLIED" &&
      answer.documentDropped === NOT_KEPT &&
      result.status === "APPLIED" &&
      result.document
    )
      answers[index] = result;
  }
  return answers as Result[];
}
