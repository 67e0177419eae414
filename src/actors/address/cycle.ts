import { hash } from "node:crypto";
import type { Merger } from "../../lua/merger.js";
import type { Address } from "../../model/address.js";
import { STALE_INSERT_WINDOW_MS } from "../../model/births.js";
import type { Document, DocumentRules } from "../../model/document.js";
import { sleep, type Environment } from "../../model/environment.js";
import { backoffMs } from "../../model/retry.js";
import { Failure } from "../../model/failure.js";
import { documentToJson } from "../../model/codec/json-writer.js";
import { APPLIED, failed, type Result } from "../../model/operation.js";
import type { StoreTraits } from "../../storage/store.js";
import type { AddressEvent } from "./address-chart.js";
import type { StoreCounters } from "../ports/store-report.js";
import type { Commitment, DocumentCommitter } from "../commit/document-committer.js";
import type { DocumentLoader, Snapshot } from "../commit/document-loader.js";
import type { Waiter } from "../commit/verify-write.js";
import { fold, type Foldable, type Folded, type TimedOut } from "./fold.js";
import { lastOfUpserts, lengthWhenAbsent } from "./run.js";
import type { Task } from "./task.js";

/** How often a logged or transactional Merge may use up its CPU time before it fails for good. */
const TIMEOUT_ATTEMPTS = 3;
const FIRST_CONFLICT_BACKOFF_MS = 2;
/** A process that was frozen this long loads again, since others would no longer know its insert for a stale insert. */
const STALE_MS = STALE_INSERT_WINDOW_MS / 6;

/** What all cycles of one Store share. */
export interface CycleServices {
  readonly environment: Environment;
  readonly merger: Merger;
  readonly loader: DocumentLoader;
  readonly committer: DocumentCommitter;
  readonly rules: DocumentRules;
  readonly traits: StoreTraits;
  readonly counters: StoreCounters;
  readonly mergeMaxAttempts: number;
  /** Whether Upserts on the path may be written with no read. */
  mayOverwrite(path: string): boolean;
  onCommit(operations: number): void;
}

/** What an address actor carries from one cycle to the next. */
export interface Activation {
  readonly address: Address;
  /** The last committed state. A stale one only costs a conflict. */
  snapshot: Snapshot | undefined;
  /** For inspection: what the current cycle started from, and the document that it has folded. */
  base: Snapshot | undefined;
  working: Document | undefined;
  /** Halved to find the operation that makes the backend reject a run, and doubled again afterwards. */
  runLimit: number;
  /** Cycles in a row that ended in a backoff or a lost race. */
  setbacks: number;
  commits: number;
  conflicts: number;
  lastFailure: Failure | undefined;
  send(event: AddressEvent): void;
}

/** One try at one run: load, fold, commit, answer. Tasks that it leaves unfinished go into the next cycle. */
export class Cycle implements Waiter {
  readonly visible: boolean;
  readonly #actor: Activation;
  readonly #services: CycleServices;
  readonly #startMs: number;
  #run: readonly Task[];
  /** The tasks that this cycle's write, and no earlier one, has put in doubt. */
  #doubted: readonly Task[] | undefined;

  constructor(actor: Activation, run: readonly Task[], services: CycleServices) {
    this.#actor = actor;
    this.#run = run;
    this.#services = services;
    this.#startMs = services.environment.clock.nowMs();
    this.visible = run[0]?.visible ?? false;
  }

  async perform(): Promise<void> {
    const actor = this.#actor;
    const { committer, loader } = this.#services;
    const { address, snapshot } = actor;
    actor.snapshot = undefined;

    const upserted = lastOfUpserts(this.#run);
    if (upserted && this.#services.mayOverwrite(address.path)) return this.#overwrite(upserted);

    const marked = this.#run.some((task) => task.claim);
    const cached = snapshot && (snapshot.tombstone || !marked) ? snapshot : undefined;
    if (!cached) actor.send("load");
    const base = cached ?? (await loader.load(address, marked));
    if (base.kind === "unavailable") return this.#backOff(base.failure);
    if (base.kind === "rejected") return this.#failAll(base.failure);
    if (marked && !base.stored) this.#run = this.#run.slice(0, lengthWhenAbsent(this.#run));

    let folded = await this.#fold(base, this.#run);
    while (folded.kind === "timeout") {
      if (folded.index === 0) return cached ? undefined : this.#timedOut(base, folded);
      this.#run = this.#run.slice(0, folded.index);
      folded = await this.#fold(base, this.#run);
    }

    if (!this.#needsCommit(base, folded)) {
      // No condition has checked a cached state, so the next cycle confirms these results by a read.
      if (cached) return;
      if (!this.#run.every((task) => task.wanted)) return this.#withdrawn();
      actor.snapshot = base.stored && base;
      if (!this.visible || base.stored) return this.#answer(folded.results, folded.document);
      const gone = await committer.awaitGone(address, this);
      if (gone.kind === "committed") this.#answer(folded.results, undefined);
      return;
    }
    actor.send("commit");
    let outcome = await committer.commit(address, base, folded, this);
    if (outcome.kind === "committed" && !base.stored && !folded.document)
      outcome = await committer.awaitGone(address, this);
    if (outcome.kind !== "rejected") return this.#conclude(outcome, folded, cached !== undefined);
    if (this.#isolates() && !cached) await this.#rejected(base, folded, outcome.failure);
  }

  pass(): boolean {
    // A task that has been told "not written" must not be written now.
    if (!this.#run.every((task) => task.wanted)) return false;
    if (this.#services.environment.clock.nowMs() - this.#startMs > STALE_MS) return false;
    this.#doubted ??= this.#run.every(isCertain) ? this.#run : this.#run.filter(isCertain);
    for (const task of this.#doubted) task.inDoubt = true;
    return true;
  }

  verifying(): void {
    this.#services.counters.verifications++;
    this.#actor.send("verify");
  }

  async wait(failure: Failure): Promise<boolean> {
    if (!this.#run.some((task) => task.wanted)) return false;
    await this.#backOff(failure);
    this.#actor.send("commit");
    return this.#run.some((task) => task.wanted);
  }

  async #overwrite(document: Document): Promise<void> {
    this.#actor.working = document;
    this.#actor.send("commit");
    const outcome = await this.#services.committer.overwrite(this.#actor.address, document, this);
    if (outcome.kind !== "rejected") {
      return this.#conclude(outcome, { results: this.#run.map(() => APPLIED), document }, true);
    }
    if (this.#isolates()) this.#failAll(outcome.failure);
  }

  async #fold(base: Snapshot, run: readonly Foldable[]): Promise<Folded | TimedOut> {
    const { rules, traits, merger, environment } = this.#services;
    const { address } = this.#actor;
    this.#actor.base = base;
    this.#actor.send("fold");
    const folding = fold({ document: base.stored?.document, marks: base.marks }, run, {
      address,
      rules,
      nowMs: environment.clock.nowMs(),
      scope: traits.aliases ? `@${address.path}` : "",
      hash: rules.dialect === "json" ? hashAsJson : hashAsBson,
    });
    let step = folding.next();
    while (!step.done) step = folding.next(await merger.merge(step.value));
    if (step.value.kind === "folded") this.#actor.working = step.value.document;
    return step.value;
  }

  #needsCommit(base: Snapshot, folded: Folded): boolean {
    if (folded.changed && (base.stored || folded.document)) return true;
    return folded.marksAdvanced || (folded.recalled && !this.#services.traits.durableReads);
  }

  #conclude(
    outcome: Exclude<Commitment, { kind: "rejected" }>,
    { results, document }: Pick<Folded, "results" | "document">,
    cached: boolean,
  ): Promise<void> | void {
    const actor = this.#actor;
    if (outcome.kind === "committed") {
      actor.snapshot = outcome.snapshot;
      actor.runLimit *= 2;
      actor.commits++;
      this.#services.onCommit(this.#run.length);
      return this.#answer(results, document);
    }
    if (outcome.kind === "lost") return this.#lost(outcome.failure, outcome.absent);
    this.#clearDoubt();
    if (outcome.kind === "conflict") return this.#conflict(cached);
    if (outcome.kind === "unavailable") return this.#backOff(outcome.failure);
    this.#withdrawn();
  }

  /** The results rest on a task that has met its deadline. Under steady traffic the next oldest would too, for good. */
  #withdrawn(): void {
    const tookMs = this.#services.environment.clock.nowMs() - this.#startMs;
    for (const task of this.#run) task.resume(tookMs * 2);
  }

  #answer(results: readonly Result[], document: Document | undefined): void {
    this.#actor.setbacks = 0;
    results.forEach((result, index) => {
      const task = this.#run[index];
      if ("failure" in result) this.#actor.lastFailure = result.failure;
      else if (result.status === "APPLIED" && result.duplicate) this.#services.counters.duplicates++;
      task?.finish(
        result.status === "APPLIED" && task.step.returnDocument ? { ...result, document } : result,
      );
    });
  }

  #failAll(failure: Failure): void {
    this.#answer(
      this.#run.map(() => failed(failure)),
      undefined,
    );
  }

  #conflict(cached: boolean): Promise<void> | void {
    const actor = this.#actor;
    const { counters, mergeMaxAttempts, environment } = this.#services;
    actor.conflicts++;
    counters.conflicts++;
    if (cached) return;
    for (const task of this.#run) {
      if (task.logged || task.step.action !== "merge" || ++task.attempts < mergeMaxAttempts) continue;
      actor.lastFailure = new Failure(
        "CONFLICT",
        `other writers changed the document during each of ${task.attempts} tries (merge.max_attempts)`,
        true,
      );
      task.abandon(actor.lastFailure);
    }
    if (actor.setbacks++ === 0) return;
    actor.send("wait");
    return sleep(
      environment.clock,
      backoffMs(environment.random, actor.setbacks - 1, { firstMs: FIRST_CONFLICT_BACKOFF_MS, maxMs: 50 }),
    );
  }

  /** Marked and logged tasks go round again. For the others, that could apply them twice. */
  #lost(failure: Failure, absent: boolean): void {
    this.#actor.lastFailure = failure;
    for (const task of this.#run) {
      if (task.claim) task.hold(failure);
      else if (absent && task.step.action === "delete" && !task.logged) task.finish(APPLIED);
      else task.abandon(failure);
    }
  }

  /** After a rejection: true when the run is one operation, which is then the one at fault. */
  #isolates(): boolean {
    this.#clearDoubt();
    if (this.#run.length === 1) return true;
    this.#actor.runLimit = Math.ceil(this.#run.length / 2);
    return false;
  }

  async #rejected(base: Snapshot, folded: Folded, failure: Failure): Promise<void> {
    if (!folded.changed) return this.#commitAside(base, folded);
    if (this.#run[0]?.step.action !== "delete" || !base.stored) return this.#condemn(base, failure);
    const removed = await this.#services.committer.removeUnflagged(
      this.#actor.address,
      base,
      base.stored,
      this,
    );
    if (removed.kind === "rejected") return this.#condemn(base, removed.failure);
    // A marked Delete goes round again, and stores its mark as a Delete of nothing.
    if (removed.kind !== "committed" || !this.#run[0].claim) return this.#conclude(removed, folded, false);
  }

  async #timedOut(base: Snapshot, { failure, starved }: TimedOut): Promise<void> {
    const task = this.#run[0];
    if (!task) return;
    this.#run = [task];
    this.#actor.lastFailure = failure;
    if (!task.logged && (starved || !task.claim))
      return task.abandon(new Failure(failure.code, failure.message, starved));
    if (starved || ++task.attempts < TIMEOUT_ATTEMPTS) return this.#backOff(failure);
    return this.#condemn(
      base,
      new Failure(failure.code, `${failure.message}, on ${task.attempts} separate tries`),
    );
  }

  /** Fails a run of one for good. With a claim, that is final only once its mark says so. */
  async #condemn(base: Snapshot, refused: Failure): Promise<void> {
    this.#clearDoubt();
    const task = this.#run[0];
    if (!task?.claim) return this.#failAll(refused);
    const folded = await this.#fold(base, [{ step: task.step, claim: task.claim, observedAtMs: 0, refused }]);
    if (folded.kind === "timeout") throw new Error("a refused operation ran a script");
    this.#actor.send("commit");
    const outcome = await this.#services.committer.commit(this.#actor.address, base, folded, this);
    if (outcome.kind !== "rejected") return this.#conclude(outcome, folded, false);
    this.#clearDoubt();
    return folded.changed ? this.#failAll(refused) : this.#commitAside(base, folded);
  }

  /** The document takes no write, even unchanged, so the tombstone holds the marks. */
  async #commitAside(base: Snapshot, folded: Folded): Promise<void> {
    const outcome = await this.#services.committer.markAside(this.#actor.address, base, folded.marks, this);
    if (outcome.kind !== "rejected") return this.#conclude(outcome, folded, false);
    this.#clearDoubt();
    this.#answer(folded.results, folded.document);
  }

  #clearDoubt(): void {
    for (const task of this.#doubted ?? []) task.inDoubt = false;
    this.#doubted = undefined;
  }

  async #backOff(failure: Failure): Promise<void> {
    const actor = this.#actor;
    const { clock, random } = this.#services.environment;
    actor.lastFailure = failure;
    for (const task of this.#run) task.hold(failure);
    actor.send("wait");
    await sleep(clock, backoffMs(random, ++actor.setbacks));
    for (const task of this.#run) task.resume(0);
  }
}

function isCertain(task: Task): boolean {
  return !task.inDoubt;
}

function hashAsBson(document: Document | undefined): string {
  return document ? hash("sha256", document, "base64url") : "";
}

/** A JSON Store keeps the text, so a number's width may differ after a load. */
function hashAsJson(document: Document | undefined): string {
  return document ? hash("sha256", documentToJson(document, "json"), "base64url") : "";
}
