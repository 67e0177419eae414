import type { ChainResult, MergeChain } from "../../lua/merger.js";
import { sameRow } from "../../model/agenda.js";
import type { Document } from "../../model/document.js";
import { type Cause, dueBefore, type Due, firstDue, NO_CAUSE } from "../../model/effects.js";
import { Failure } from "../../model/failure.js";
import { APPLIED, failed, type Merge } from "../../model/operation.js";
import type { Working } from "../commit/document-committer.js";
import type { Filing } from "../ports/effect-journal.js";
import { type EffectsContext, FoldEffects, lastSent, type Starved } from "./fold-effects.js";
import { DUPLICATE, MarkLedger, TOO_MANY_SOURCES, type LedgerContext } from "./mark-ledger.js";
import { type Link, PendingChain } from "./pending-chain.js";
import {
  type CallersStep,
  type Claim,
  type Fence,
  returnsDocument,
  type Series,
  type Task,
  type TaskResult,
  type Tick,
  type TransactionClaim,
} from "./task.js";

export interface Folded extends Working {
  readonly kind: "folded";
  /** One for each task. None may be answered before the state is committed. */
  readonly results: readonly TaskResult[];
  /** Some operation took effect on the document. */
  readonly changed: boolean;
  /** The last Merge's result had no `_id` of its own. */
  readonly addedId: boolean;
  readonly marksAdvanced: boolean;
  /** Some result rests on a mark that was loaded. */
  readonly recalled: boolean;
  /** What must be in the journal before the commit is sent. */
  readonly filing: Filing | undefined;
  /** It rests on the marks of effects, which may lie in the tombstone. */
  readonly needsTombstone: boolean;
  /** How many timers have fired. */
  readonly fired: number;
}

/** The fold has ended at the task at `index`, after `within` of its operations, and has no result. */
interface Cut {
  readonly index: number;
  readonly within: number;
}

/** The clock stopped a script there. */
export type TimedOut = Cut & { readonly kind: "timeout" } & Pick<Starved, "failure" | "starved">;
/** What came before has as many effects as one commit should carry. */
export type Full = Cut & { readonly kind: "full" };

export interface FoldContext extends LedgerContext, EffectsContext {}

export type Foldable = Pick<Task, "step" | "claim" | "observedAtMs" | "cause">;

/** Hands out each chain of Merges, and is given back its result. */
type Asking<Outcome> = Generator<MergeChain, Outcome, ChainResult>;

const ALREADY_EXISTS = new Failure(
  "PRECONDITION_FAILED",
  "create needs an absent document, and this one exists",
);
const DOES_NOT_EXIST = new Failure(
  "PRECONDITION_FAILED",
  "replace needs a document, and this one does not exist",
);

/** Applies a run in order. A failed operation leaves the state as it was. */
export function* fold(
  start: Working,
  run: readonly Foldable[],
  context: FoldContext,
): Asking<Folded | TimedOut | Full> {
  const state = new FoldState(start, run, context);
  for (let index = 0; ; index++) {
    const task = run[index];
    const ended = state.hasChain && !(task && state.extendsChain(task)) ? yield* state.runChain() : undefined;
    if (ended) return ended;
    if (!task) return state.end();
    if (state.effects.isFull) return { kind: "full", index, within: 0 };
    const firing = state.take(index, task);
    const stopped = firing && (yield* firing);
    if (stopped) return stopped;
  }
}

function opaqueClaim(claim: Claim | undefined): TransactionClaim | undefined {
  return claim?.kind === "transaction" && claim.mode === "opaque" ? claim : undefined;
}

function sameRequest(a: TransactionClaim | undefined, b: TransactionClaim | undefined): boolean {
  return a && b ? a.attempt === b.attempt && a.txid === b.txid && a.source === b.source : a === b;
}

class FoldState {
  readonly effects: FoldEffects;
  readonly #start: Working;
  readonly #run: readonly Foldable[];
  readonly #context: FoldContext;
  readonly #ledger: MarkLedger | undefined;
  readonly #results: TaskResult[];
  #document: Document | undefined;
  #changed = false;
  #addedId = false;
  /** An errand's answer rests on what was loaded. */
  #reliesOnLoad = false;
  /** The opaque request whose operations are being applied. */
  #opaque: { claim: TransactionClaim; before: Document | undefined; tookEffect: boolean } | undefined;
  #chain: PendingChain | undefined;

  constructor(start: Working, run: readonly Foldable[], context: FoldContext) {
    this.#start = start;
    this.#run = run;
    this.#context = context;
    this.#document = start.document;
    this.#results = new Array<TaskResult>(run.length);
    this.effects = new FoldEffects(start.marks, context);
    if (start.marks.length > 0 || run.some((task) => task.claim))
      this.#ledger = new MarkLedger(start.marks, context);
  }

  get hasChain(): boolean {
    return this.#chain !== undefined;
  }

  /** Whether the task can be admitted before the waiting Merges have their results. */
  extendsChain({ step, claim }: Foldable): boolean {
    if (step.action === "series" ? !step.program : step.action !== "merge") return false;
    if (claim?.kind === "record" && claim.once?.kind === "replay") return false;
    // A second try of a txid repeats the first one's failures, and a later txid clears them.
    if (claim?.kind === "transaction" && claim.rank === 0 && this.#chain?.sources?.has(claim.source))
      return false;
    return sameRequest(opaqueClaim(claim), this.#opaque?.claim);
  }

  /** Gives the rest of the work, if that needs Lua for timers. */
  take(index: number, task: Foldable): Asking<TimedOut | undefined> | undefined {
    const { step, claim, observedAtMs, cause } = task;
    const ledger = this.#ledger;
    const isProbe = step.action === "restore" && step.probe;
    if (ledger) this.#enterRequest(ledger, isProbe ? undefined : opaqueClaim(claim));
    if (step.action === "tick") return this.#tick(index, step);
    if (step.action === "fence") return void this.#fence(index, step);
    if (step.action === "series") return this.#takeSeries(index, step, claim);
    if (isProbe) {
      const repeat = opaqueClaim(claim);
      const refusal = repeat && ledger?.probeRepeat(repeat, this.#document);
      return void (this.#results[index] = refusal ? failed(refusal) : APPLIED);
    }
    const recalled = claim && ledger?.admit(claim);
    if (ledger && recalled) {
      // A source that never got a mark here has done nothing to restore.
      if (step.action === "restore" && "failure" in recalled && recalled.failure === TOO_MANY_SOURCES)
        this.#results[index] = APPLIED;
      else if (recalled === DUPLICATE && returnsDocument(step))
        this.#results[index] = ledger.repeatReturned(claim, this.#document);
      else this.#results[index] = recalled;
      return undefined;
    }
    if (step.action === "merge") {
      const chain = (this.#chain ??= new PendingChain());
      const replay = ledger?.replayOf(claim);
      chain.addMerge(index, {
        program: step.program,
        incoming: step.document,
        observedAtMs,
        cause: replay ? { ...(cause ?? NO_CAUSE), replay } : cause,
      });
      if (claim?.kind === "transaction") (chain.sources ??= new Set()).add(claim.source);
      return undefined;
    }
    const due = this.#dueBefore(cause, observedAtMs);
    return due ? this.#fireAndApply(index, task, step, due) : void this.#applyAndConclude(index, task, step);
  }

  *runChain(): Asking<TimedOut | Full | undefined> {
    const { effects } = this;
    const { address, rules } = this.#context;
    const chain = this.#chain ?? new PendingChain();
    let failures: ChainResult["failures"];
    for (let from = 0; ;) {
      const setting = effects.setting(this.#opaque !== undefined);
      const result: ChainResult = yield {
        key: address.key,
        rules,
        current: this.#document,
        steps: chain.steps,
        from,
        setting,
      };
      const { timeout, pause } = result;
      if (timeout) return { ...timeout, kind: "timeout", ...chain.placeOf(timeout.index) };
      this.#setDocument(result.document);
      this.#addedId = result.addedId === true;
      effects.absorb(result.output);
      failures =
        failures && result.failures
          ? new Map([...failures, ...result.failures])
          : (failures ?? result.failures);
      if (!pause) break;
      const starved = pause.due && (yield* this.#fire(pause.due));
      if (starved) return { ...starved, kind: "timeout", ...chain.placeOf(pause.position) };
      // The first operation of a run must go on, even with timers left that should have come before it.
      const place = chain.placeOf(pause.position);
      const isBehind = !pause.due || effects.isFull || firstDue(effects.timers, pause.due) !== undefined;
      if (isBehind && place.index + place.within > 0) return { kind: "full", ...place };
      from = pause.position;
    }
    this.#chain = undefined;
    for (const link of chain.links) {
      const step = this.#run[link.index]?.step;
      if (step?.action === "series") this.#concludeSeries(link, step, failures);
      else this.#conclude(link.index, failures?.get(link.position));
    }
    return undefined;
  }

  end(): Folded {
    const ledger = this.#ledger;
    if (ledger) this.#enterRequest(ledger, undefined);
    const marks = ledger?.marks ?? this.#start.marks;
    const withEffects = this.effects.end(marks);
    return {
      kind: "folded",
      document: this.#document,
      marks: withEffects?.marks ?? marks,
      results: this.#results,
      changed: this.#changed,
      addedId: this.#addedId,
      marksAdvanced: withEffects !== undefined || (ledger?.advanced ?? false),
      recalled: this.#reliesOnLoad || (ledger?.recalled ?? false),
      filing: withEffects?.filing,
      needsTombstone: this.effects.touched && !(this.#context.effects instanceof Failure),
      fired: this.effects.fired,
    };
  }

  #dueBefore(cause: Cause | undefined, timeMs: number): Due | undefined {
    const { timers, firesUpToMs } = this.effects;
    return cause && timers.length > 0 ? dueBefore(timers, cause, timeMs, firesUpToMs) : undefined;
  }

  *#fire(due: Due, refusal?: Failure): Asking<Starved | undefined> {
    const outcome = yield* this.effects.fire(this.#document, due, refusal);
    if (!("document" in outcome)) return outcome;
    if (outcome.document !== this.#document) this.#ledger?.conclude(undefined, undefined);
    this.#setDocument(outcome.document);
    return undefined;
  }

  *#tick(index: number, tick: Tick): Asking<TimedOut | undefined> {
    const starved = yield* this.#fire(tick, tick.refusal);
    this.effects.heard(tick);
    this.#reliesOnLoad = true;
    this.#results[index] = APPLIED;
    return starved && { ...starved, kind: "timeout", index, within: 0 };
  }

  /** A commit that was filed after `after` builds on a state in which that is the latest. Any write ends that state. */
  #fence(index: number, { after }: Fence): void {
    const sent = lastSent(this.#start.marks, this.#context.scope);
    if (sameRow(sent, after)) this.effects.rise();
    this.#reliesOnLoad = true;
    this.#results[index] = { ...APPLIED, sent };
  }

  #takeSeries(
    index: number,
    series: Series,
    claim: Claim | undefined,
  ): Asking<TimedOut | undefined> | undefined {
    let failures: Map<number, Failure> | undefined;
    const recalled = (at: number, failure: Failure): void => void (failures ??= new Map()).set(at, failure);
    const seen = claim?.kind === "record" ? (this.#ledger?.admitSeries(claim, series, recalled) ?? 0) : 0;
    this.#results[index] =
      seen === 0 ? APPLIED : { ...APPLIED, failures, duplicates: seen - (failures?.size ?? 0) };
    if (seen === series.length) return undefined;
    if (series.program)
      return void (this.#chain ??= new PendingChain()).addSeries(index, series, series.program, seen);
    this.#tookEffect(claim);
    if (this.effects.timers.length > 0) return this.#upsertBetweenTimers(index, series, seen);
    this.#setDocument(series.upsertedAt(series.length - 1));
    return undefined;
  }

  *#upsertBetweenTimers(index: number, series: Series, from: number): Asking<TimedOut | undefined> {
    const cause = series.causeAt(from);
    for (let at = from; at < series.length; at++) {
      const due = this.#dueBefore(cause, series.timeAt(at));
      if (due && at > from) this.#setDocument(series.upsertedAt(at - 1));
      const starved = due && (yield* this.#fire(due));
      if (starved) return { ...starved, kind: "timeout", index, within: at };
    }
    this.#setDocument(series.upsertedAt(series.length - 1));
    return undefined;
  }

  #concludeSeries({ index, position, skipped }: Link, series: Series, ran: ChainResult["failures"]): void {
    const claim = this.#run[index]?.claim;
    const result: TaskResult = this.#results[index] ?? APPLIED;
    const failures = ran && new Map(result.failures);
    let applied = series.length - skipped;
    for (let at = skipped; failures && at < series.length; at++) {
      const failure = ran.get(position + at - skipped);
      if (!failure) continue;
      failures.set(at, failure);
      applied--;
      if (claim?.kind === "record")
        this.#ledger?.conclude({ ...claim, offset: series.offsetAt(at), rank: series.rankAt(at) }, failure);
    }
    if (failures) this.#results[index] = { ...result, failures };
    if (applied > 0) this.#tookEffect(claim);
  }

  *#fireAndApply(
    index: number,
    task: Foldable,
    step: Exclude<CallersStep, Merge>,
    due: Due,
  ): Asking<TimedOut | undefined> {
    const starved = yield* this.#fire(due);
    if (!starved) this.#applyAndConclude(index, task, step);
    return starved && { ...starved, kind: "timeout", index, within: 0 };
  }

  #applyAndConclude(
    index: number,
    { cause, observedAtMs }: Foldable,
    step: Exclude<CallersStep, Merge>,
  ): void {
    const failure = this.#apply(step);
    const document = "document" in step ? step.document : undefined;
    const isBounced = failure !== undefined && this.effects.bounce(cause, observedAtMs, document, failure);
    this.#conclude(index, isBounced ? undefined : failure);
  }

  #apply(step: Exclude<CallersStep, Merge>): Failure | undefined {
    if (step.action === "restore") return undefined;
    if (step.action === "refuse") return step.failure;
    if (step.action === "create" && this.#document) return ALREADY_EXISTS;
    if (step.action === "replace" && !this.#document) return DOES_NOT_EXIST;
    if (step.action === "delete") this.effects.clearTimers();
    this.#document = step.action === "delete" ? undefined : step.document;
    this.#changed = true;
    return undefined;
  }

  #setDocument(document: Document | undefined): void {
    this.#changed ||= document !== this.#document;
    this.#document = document;
  }

  #conclude(index: number, failure: Failure | undefined): void {
    const task = this.#run[index];
    this.#results[index] = failure ? failed(failure) : APPLIED;
    if (task?.step.action === "restore") return;
    if (failure) return this.#ledger?.conclude(task?.claim, failure);
    this.#tookEffect(task?.claim);
    // Such an operation is alone in its run, so the working document is the one that it leaves.
    if (task?.claim && returnsDocument(task.step)) this.#ledger?.noteReturned(task.claim, this.#document);
  }

  #tookEffect(claim: Claim | undefined): void {
    this.#ledger?.conclude(claim, undefined);
    if (this.#opaque) this.#opaque.tookEffect = true;
  }

  #enterRequest(ledger: MarkLedger, claim: TransactionClaim | undefined): void {
    const open = this.#opaque;
    if (sameRequest(claim, open?.claim)) return;
    if (open?.tookEffect) ledger.endOpaque(open.claim, open.before, this.#document);
    this.#opaque = undefined;
    if (!claim) return;
    const before = ledger.beginOpaque(claim, this.#document);
    this.#setDocument(before);
    this.#opaque = { claim, before, tookEffect: false };
  }
}
