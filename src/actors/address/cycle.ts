import { TIMEOUT_ATTEMPTS } from "../../lua/limits.js";
import { hash } from "node:crypto";
import type { Merger } from "../../lua/merger.js";
import type { Address } from "../../model/address.js";
import { STALE_INSERT_WINDOW_MS } from "../../model/births.js";
import type { Document, DocumentRules } from "../../model/document.js";
import { sleep, type Environment } from "../../model/environment.js";
import { backoffMs } from "../../model/retry.js";
import { Failure } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import { documentToJson } from "../../model/codec/json-writer.js";
import { APPLIED, failed } from "../../model/operation.js";
import type { StoreTraits } from "../../storage/store.js";
import type { AddressEvent } from "./address-chart.js";
import type { Marks } from "../../model/marks.js";
import type { EffectJournal, Landing } from "../ports/effect-journal.js";
import type { StoreCounters } from "../ports/store-report.js";
import type { Commitment } from "../commit/document-committer.js";
import type { Snapshot } from "../commit/document-loader.js";
import { DocumentRoom, type RoomSupply, sizeOf } from "../commit/document-room.js";
import type { Lane, Lanes } from "../commit/lane.js";
import type { Waiter } from "../commit/verify-write.js";
import { fold, type Foldable, type Folded, type Full, type TimedOut } from "./fold.js";
import { scopeOf } from "./mark-ledger.js";
import { withSent } from "./fold-effects.js";
import type { MarkKeepers } from "./mark-keepers.js";
import { lastOfUpserts, lengthWhenAbsent } from "./run.js";
import { lengthOf, operationsIn, returnsDocument, type Task, type TaskResult } from "./task.js";

/** A process that was frozen this long loads again, since others would no longer know its insert for a stale insert. */
const STALE_MS = STALE_INSERT_WINDOW_MS / 6;

/** Operations differ in their effects, so the next run is somewhat shorter than the one that just fitted. */
const CEILING_SHARE = 0.8;
const MAX_EFFECT_PATHS = 10_000;

/** What all cycles of one Store share. */
export interface CycleServices {
  readonly environment: Environment;
  readonly merger: Merger;
  readonly lanes: Lanes;
  readonly rooms: RoomSupply;
  readonly rules: DocumentRules;
  readonly traits: StoreTraits;
  readonly counters: StoreCounters;
  readonly keepers: MarkKeepers;
  readonly markRetentionMs: number;
  readonly mergeMaxAttempts: number;
  readonly effects: StoreEffectsView;
  /** Whether Upserts on the path may be written with no read. */
  mayOverwrite(path: string): boolean;
  onCommit(operations: number, path: string): void;
}

/** How a Store stands with effects. */
export interface StoreEffectsView {
  /** Or why it has none. */
  journal: EffectJournal | Failure;
  /** Paths on which a Merge has had effects. Their loads bring the tombstone at once. */
  readonly paths: Set<string>;
}

/** What an address actor carries from one cycle to the next. */
export interface Activation {
  readonly address: Address;
  /** The last committed state. A stale one only costs a conflict. */
  snapshot: Snapshot | undefined;
  /** The moment after its latest load. Every version that `snapshot` has had since is the actor's own. */
  loadedAt: number;
  /** For inspection: what the current cycle started from, and the document that it has folded. */
  base: Snapshot | undefined;
  working: Document | undefined;
  /** Halved to find the operation that makes the backend reject a run, and doubled again afterwards. */
  runLimit: number;
  /** A longer run has had more effects than one commit should carry. */
  runCeiling: number;
  /** Lowered to find the timer that makes the backend reject a run. */
  maxFirings: number;
  /** The size of a folded document that was dropped for lack of memory. The next cycle waits for that much. */
  neededBytes: number;
  /** Cycles in a row that ended in a backoff or a lost race. */
  setbacks: number;
  commits: number;
  conflicts: number;
  lastFailure: Failure | undefined;
  send(event: AddressEvent): void;
}

/** How a cycle ended. Whatever tasks it left unfinished go into the next one. */
export type CycleOutcome =
  | { readonly kind: "answered" }
  /** Go round again: at once, or after a backoff when a temporary failure is the cause. */
  | { readonly kind: "retry"; readonly after?: Failure }
  /** Another writer had changed the cached document. */
  | { readonly kind: "overtaken" }
  /** Another writer won the race for a state that had just been loaded. */
  | { readonly kind: "contended" }
  /** The backend rejected the run for one of its operations, and a shorter run will tell which. */
  | { readonly kind: "split"; readonly limit: number };

const ANSWERED: CycleOutcome = { kind: "answered" };
const RETRY: CycleOutcome = { kind: "retry" };

/**
 * One try at one run. It loads the document unless the actor has it, folds the run over it, commits the result on
 * condition that the document is unchanged, and only then answers. The condition is what checks a cached document,
 * so a result that needs no commit, or that blames an operation, is given only from a fresh load.
 */
export class Cycle implements Waiter {
  readonly visible: boolean;
  /** Whoever performs the cycle releases it. */
  readonly room: DocumentRoom;
  readonly #rank: keyof Lanes;
  readonly #lane: Lane;
  readonly #actor: Activation;
  readonly #services: CycleServices;
  readonly #startMs: number;
  #run: readonly Task[];
  /** The tasks that this cycle's write, and no earlier one, has put in doubt. */
  #doubted: readonly Task[] | undefined;

  constructor(actor: Activation, run: readonly Task[], services: CycleServices, rank: keyof Lanes) {
    this.room = new DocumentRoom(services.rooms, actor.address.path, rank, actor.neededBytes);
    this.#rank = rank;
    this.#lane = services.lanes[rank];
    this.#actor = actor;
    this.#run = run;
    this.#services = services;
    this.#startMs = services.environment.clock.nowMs();
    this.visible = run[0]?.visible ?? false;
  }

  async perform(): Promise<CycleOutcome> {
    const actor = this.#actor;
    const { committer, loader } = this.#lane;
    const { address } = actor;

    const upserted = lastOfUpserts(this.#run);
    const blind = upserted && this.#services.mayOverwrite(address.path);
    if (blind && !this.#run[0]?.prepareReturn?.(upserted, false)) return this.#overwrite(upserted);

    const marked = this.#run.some((task) => task.claim);
    const withTombstone = marked || this.#expectsEffects();
    const cached = this.#takeCached(withTombstone);
    if (!cached) {
      actor.send("load");
      const held = this.room.hold();
      if (held) await held;
      if (held && !this.#run.some((task) => task.wanted)) return RETRY;
    }
    const base = cached ?? (await loader.load(address, withTombstone, this.room));
    if (base.kind === "unavailable") return { kind: "retry", after: base.failure };
    if (base.kind === "rejected") return this.#failAll(base.failure);
    if (marked && !base.stored) this.#run = this.#run.slice(0, lengthWhenAbsent(this.#run));

    const { keepers } = this.#services;
    if (!cached) actor.loadedAt = keepers.moment();
    const consulted = keepers.consult(base.marks, this.#run, actor.loadedAt);
    const unread = consulted && (await consulted);
    if (unread) return { kind: "retry", after: unread };

    actor.send("fold");
    let folded = await this.#fold(base, this.#run);
    while (folded.kind !== "folded") {
      if (folded.kind === "full") return this.#full(folded);
      if (folded.index === 0 && this.#run[0] && lengthOf(this.#run[0]) > 1)
        return { kind: "split", limit: Math.max(1, folded.within) };
      if (folded.index === 0) return cached ? RETRY : this.#timedOut(base, folded);
      this.#run = this.#run.slice(0, folded.index);
      folded = await this.#fold(base, this.#run);
    }
    if (this.#lacksTombstone(base, folded)) return RETRY;
    if (folded.document && !this.room.keeps(folded.document.length)) {
      actor.neededBytes = folded.document.length;
      return RETRY;
    }
    // A task that returns its document is alone in its run.
    const [first] = this.#run;
    const unreturnable =
      folded.changed && folded.document && first?.prepareReturn?.(folded.document, folded.addedId);
    if (unreturnable && !cached) first?.abandon(unreturnable);
    if (unreturnable) return RETRY;
    if (!this.#needsCommit(base, folded)) return cached ? RETRY : this.#answerUnchanged(base, folded);

    actor.send("commit");
    let outcome = await this.#commit(base, folded, "commit");
    if (outcome.kind === "committed" && !base.stored && !folded.document)
      outcome = await committer.awaitGone(address, this);
    if (outcome.kind !== "rejected") return this.#conclude(outcome, folded, cached !== undefined);
    this.#clearDoubt();
    if (operationsIn(this.#run) > 1) return this.#split();
    return cached ? RETRY : this.#rejected(base, folded, outcome.failure);
  }

  /** The marks of effects may lie in the tombstone, even beside a document. */
  #expectsEffects(): boolean {
    const { journal, paths } = this.#services.effects;
    if (journal instanceof Failure) return false;
    return this.#run.some(({ step: { action, address } }) =>
      action === "merge"
        ? paths.has(address.path)
        : action === "delete"
          ? journal.mayBeInUse
          : action === "tick" || action === "fence",
    );
  }

  #lacksTombstone(base: Snapshot, { needsTombstone, filing }: Folded): boolean {
    const { journal, paths } = this.#services.effects;
    if (base.tombstone || !needsTombstone || journal instanceof Failure || !(filing ?? journal.mayBeInUse))
      return false;
    if (paths.size >= MAX_EFFECT_PATHS) paths.clear();
    paths.add(this.#actor.address.path);
    return true;
  }

  #full({ index, within }: Full): CycleOutcome {
    const operations = operationsIn(this.#run.slice(0, index)) + within;
    return { kind: "split", limit: (this.#actor.runCeiling = Math.ceil(operations * CEILING_SHARE)) };
  }

  /** Files the effects first, if there are any, and has the commit name their row. */
  #commit(base: Snapshot, folded: Folded, how: "commit" | "aside"): Promise<Commitment> {
    const { address } = this.#actor;
    const { committer } = this.#lane;
    const send = (marks: Marks): Promise<Commitment> =>
      how === "commit"
        ? committer.commit(address, base, { document: folded.document, marks }, this)
        : committer.markAside(address, base, marks, this);
    const { journal } = this.#services.effects;
    if (!folded.filing || journal instanceof Failure) return send(folded.marks);
    return journal.file(folded.filing, this.#rank).then(async (filed) => {
      if (filed.kind !== "filed") return filed;
      let landing: Landing = "unknown";
      try {
        const outcome = await send(
          withSent(folded.marks, this.#scope, filed.id, this.#services.environment.clock.nowMs()),
        );
        if (outcome.kind !== "lost") landing = outcome.kind === "committed" ? "landed" : "missed";
        return outcome;
      } finally {
        filed.close(landing);
      }
    });
  }

  get #scope(): string {
    return scopeOf(this.#services.traits, this.#actor.address);
  }

  get tookMs(): number {
    return Math.max(1, this.#services.environment.clock.nowMs() - this.#startMs);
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
    await this.backOff(failure);
    this.#actor.send("commit");
    return this.#run.some((task) => task.wanted);
  }

  /** A cached document that finds no room is dropped, since nothing would count it while it waited. */
  #takeCached(marked: boolean): Snapshot | undefined {
    const { snapshot } = this.#actor;
    this.#actor.snapshot = undefined;
    const usable = snapshot && (snapshot.tombstone || !marked);
    return usable && this.room.tryHold(sizeOf(snapshot.stored)) ? snapshot : undefined;
  }

  async #overwrite(document: Document): Promise<CycleOutcome> {
    this.#actor.snapshot = undefined;
    const held = this.room.hold(document.length);
    if (held) await held;
    this.#actor.working = document;
    this.#actor.send("commit");
    const outcome = await this.#lane.committer.overwrite(this.#actor.address, document, this);
    if (outcome.kind !== "rejected") {
      return this.#conclude(outcome, { results: this.#run.map(() => APPLIED), document }, true);
    }
    this.#clearDoubt();
    return this.#run.length > 1 ? this.#split() : this.#failAll(outcome.failure);
  }

  async #fold(base: Snapshot, run: readonly Foldable[]): Promise<Folded | TimedOut | Full> {
    const { rules, effects, merger, environment, keepers, markRetentionMs } = this.#services;
    const { address } = this.#actor;
    const nowMs = environment.clock.nowMs();
    this.#actor.base = base;
    const folding = fold({ document: base.stored?.document, marks: base.marks }, run, {
      address,
      rules,
      nowMs,
      oldestMs: nowMs - markRetentionMs,
      rows: keepers,
      scope: this.#scope,
      effects: effects.journal instanceof Failure ? effects.journal : effects.journal.rules,
      maxFirings: this.#actor.maxFirings,
      streamTime: effects.journal instanceof Failure ? undefined : effects.journal.streamTime,
      hash: rules.dialect === "json" ? hashAsJson : hashAsBson,
    });
    let step = folding.next();
    while (!step.done) step = folding.next(await merger.merge(step.value, this.#rank));
    if (step.value.kind === "folded") this.#actor.working = step.value.document;
    return step.value;
  }

  #needsCommit(base: Snapshot, folded: Folded): boolean {
    if (folded.changed && (base.stored || folded.document)) return true;
    return folded.marksAdvanced || (folded.recalled && !this.#services.traits.durableReads);
  }

  async #answerUnchanged(base: Snapshot, { results, document }: Folded): Promise<CycleOutcome> {
    if (!this.#run.every((task) => task.wanted)) return this.#withdrawn();
    this.#actor.snapshot = base.stored && base;
    if (!this.visible || base.stored) return this.#answer(results, document);
    const gone = await this.#lane.committer.awaitGone(this.#actor.address, this);
    return gone.kind === "committed" ? this.#answer(results, undefined) : RETRY;
  }

  #conclude(
    outcome: Exclude<Commitment, { kind: "rejected" }>,
    { results, document }: Pick<Folded, "results" | "document">,
    cached: boolean,
  ): CycleOutcome {
    const actor = this.#actor;
    if (outcome.kind === "committed") {
      actor.snapshot = outcome.snapshot;
      actor.runLimit = Math.min(2 * actor.runLimit, actor.runCeiling);
      actor.commits++;
      this.#services.onCommit(operationsIn(this.#run), actor.address.path);
      return this.#answer(results, document);
    }
    if (outcome.kind === "lost") return this.#lost(outcome.failure, outcome.absent);
    this.#clearDoubt();
    if (outcome.kind === "conflict") return this.#conflict(cached);
    return outcome.kind === "unavailable" ? { kind: "retry", after: outcome.failure } : this.#withdrawn();
  }

  /**
   * A task met its deadline before the write was sent. Under steady traffic the next oldest would do the same in every
   * cycle, so all that have too little time left for another one fail now.
   */
  #withdrawn(): CycleOutcome {
    const { tookMs } = this;
    for (const task of this.#run) task.resume(tookMs * 2);
    return RETRY;
  }

  #answer(results: readonly TaskResult[], document: Document | undefined): CycleOutcome {
    invariant(results.length === this.#run.length, "each operation of a run has one result");
    results.forEach((result, index) => {
      const task = this.#run[index];
      if ("failure" in result) this.#actor.lastFailure = result.failure;
      else if (result.status === "APPLIED" && result.duplicate) this.#services.counters.duplicates++;
      this.#services.counters.duplicates += result.duplicates ?? 0;
      for (const failure of result.failures?.values() ?? []) this.#actor.lastFailure = failure;
      if (!task) return;
      const returns = result.status === "APPLIED" && !result.documentDropped && returnsDocument(task.step);
      task.finish(returns ? { ...result, document } : result);
    });
    return ANSWERED;
  }

  #failAll(failure: Failure): CycleOutcome {
    if (this.#run.some(mustWait)) return { kind: "retry", after: failure };
    const results = this.#run.map(() => failed(failure));
    return this.#answer(results, undefined);
  }

  #conflict(cached: boolean): CycleOutcome {
    const actor = this.#actor;
    const { counters, mergeMaxAttempts } = this.#services;
    actor.conflicts++;
    counters.conflicts++;
    if (cached) return { kind: "overtaken" };
    for (const task of this.#run) {
      if (task.logged || task.step.action !== "merge" || ++task.attempts < mergeMaxAttempts) continue;
      actor.lastFailure = new Failure(
        "CONFLICT",
        `other writers changed the document during each of ${task.attempts} tries (merge.max_attempts)`,
        true,
      );
      task.abandon(actor.lastFailure);
    }
    return { kind: "contended" };
  }

  /** Marked and logged tasks go round again. For the others, that could apply them twice. */
  #lost(failure: Failure, absent: boolean): CycleOutcome {
    this.#actor.lastFailure = failure;
    for (const task of this.#run) {
      if (task.claim) task.hold(failure);
      else if (absent && task.step.action === "delete" && !task.logged) task.finish(APPLIED);
      else task.abandon(failure);
    }
    return RETRY;
  }

  #split(): CycleOutcome {
    return { kind: "split", limit: Math.ceil(operationsIn(this.#run) / 2) };
  }

  /** The backend rejected a run of one, so that operation is at fault, or the document takes no write at all. */
  async #rejected(base: Snapshot, folded: Folded, failure: Failure): Promise<CycleOutcome> {
    const [task] = this.#run;
    const isTick = task?.step.action === "tick";
    // A fence that leaves the document's version as it is has fenced nothing.
    if (task?.step.action === "fence" && base.stored) return this.#failAll(failure);
    if (!folded.changed) return this.#commitAside(base, folded);
    if (folded.fired > Number(isTick)) {
      this.#actor.maxFirings = Number(isTick);
      return RETRY;
    }
    if (task?.step.action === "delete" && base.stored) {
      const removed = await this.#lane.committer.removeUnflagged(
        this.#actor.address,
        base,
        base.stored,
        this,
      );
      // A marked Delete goes round again, and stores its mark as a Delete of nothing. So does one that clears timers.
      if (removed.kind === "committed" && folded.marksAdvanced) return RETRY;
      if (removed.kind !== "rejected") return this.#conclude(removed, folded, false);
      failure = removed.failure;
    }
    this.#actor.send("fold");
    return this.#condemn(base, failure);
  }

  async #timedOut(base: Snapshot, { failure, starved }: TimedOut): Promise<CycleOutcome> {
    const [task] = this.#run;
    invariant(task, "a run is never empty");
    this.#run = [task];
    this.#actor.lastFailure = failure;
    if (!task.logged && (starved || !task.claim)) {
      task.abandon(new Failure(failure.code, failure.message, starved));
      return RETRY;
    }
    if (starved || ++task.attempts < TIMEOUT_ATTEMPTS) return { kind: "retry", after: failure };
    return this.#condemn(
      base,
      new Failure(failure.code, `${failure.message}, on ${task.attempts} separate tries`),
    );
  }

  /** Fails a run of one for good. With a claim, that is final only once its mark says so. */
  async #condemn(base: Snapshot, failure: Failure): Promise<CycleOutcome> {
    this.#clearDoubt();
    const [task] = this.#run;
    const refused = task && !mustWait(task) && refusalOf(task, failure);
    if (!refused) return this.#failAll(failure);
    const folded = await this.#fold(base, [refused]);
    invariant(folded.kind === "folded", "a refusal runs no script");
    this.#actor.send("commit");
    const outcome = await this.#commit(base, folded, "commit");
    if (outcome.kind !== "rejected") return this.#conclude(outcome, folded, false);
    this.#clearDoubt();
    return folded.changed ? this.#failAll(failure) : this.#commitAside(base, folded);
  }

  /** The document takes no write, even unchanged, so the tombstone holds the marks. */
  async #commitAside(base: Snapshot, folded: Folded): Promise<CycleOutcome> {
    const outcome = await this.#commit(base, folded, "aside");
    if (outcome.kind !== "rejected") return this.#conclude(outcome, folded, false);
    this.#clearDoubt();
    if (folded.needsTombstone) return this.#failAll(outcome.failure);
    return this.#answer(folded.results, folded.document);
  }

  #clearDoubt(): void {
    for (const task of this.#doubted ?? []) task.inDoubt = false;
    this.#doubted = undefined;
  }

  async backOff(failure: Failure): Promise<void> {
    const actor = this.#actor;
    const { clock, random } = this.#services.environment;
    actor.lastFailure = failure;
    for (const task of this.#run) task.hold(failure);
    actor.send("wait");
    await sleep(clock, backoffMs(random, ++actor.setbacks));
    for (const task of this.#run) task.resume(0);
  }
}

/** What stores the failure of a task of one operation, if it has a mark or is a timer's. */
function refusalOf({ step, claim, observedAtMs, cause }: Task, failure: Failure): Foldable | undefined {
  if (step.action === "tick") return { step: { ...step, refusal: failure }, claim, observedAtMs };
  if (!claim) return undefined;
  const isSeries = step.action === "series";
  const given = isSeries ? step.causeAt(0) : cause;
  const ofSeries =
    isSeries && given?.onFailure !== undefined && (step.program ? step.incomingAt(0) : step.upsertedAt(0));
  const document = ofSeries || ("document" in step ? step.document : undefined);
  return {
    step: { action: "refuse", address: step.address, failure, document },
    claim: isSeries && claim.kind === "record" ? { ...claim, once: step.onceAt(0) } : claim,
    observedAtMs,
    cause: given && { ...given, latenessMs: undefined },
  };
}

/** A caller can be told of the failure, so only a logged task waits. */
function mustWait({ step, logged }: Task): boolean {
  return logged && "program" in step && step.program?.mustApply === true;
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
