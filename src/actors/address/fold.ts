import type { ChainResult, MergeChain, MergeSeries, MergeStep } from "../../lua/merger.js";
import type { Address } from "../../model/address.js";
import type { Document, DocumentRules } from "../../model/document.js";
import { Failure } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import { APPLIED, failed, type Merge, type Program } from "../../model/operation.js";
import type { Working } from "../commit/document-committer.js";
import { DUPLICATE, MarkLedger, TOO_MANY_SOURCES, type LedgerContext } from "./mark-ledger.js";
import {
  type Claim,
  lengthOf,
  returnsDocument,
  type Series,
  type Step,
  type Task,
  type TaskResult,
  type TransactionClaim,
} from "./task.js";

export interface Folded extends Working {
  readonly kind: "folded";
  /** One for each task. None may be answered before the state is committed. */
  readonly results: readonly TaskResult[];
  /** Some operation took effect. */
  readonly changed: boolean;
  /** The last Merge's result had no `_id` of its own. */
  readonly addedId: boolean;
  readonly marksAdvanced: boolean;
  /** Some result rests on a mark that was loaded. */
  readonly recalled: boolean;
}

/** The clock stopped a script of the task at `index`, after `within` of its operations. No later one has a result. */
export type TimedOut = { readonly kind: "timeout"; readonly within: number } & NonNullable<
  ChainResult["timeout"]
>;

export interface FoldContext extends LedgerContext {
  readonly address: Address;
  readonly rules: DocumentRules;
}

export type Foldable = Pick<Task, "step" | "claim" | "observedAtMs">;

/** Hands out each chain of Merges, and is given back its result. */
export type Folding = Generator<MergeChain, Folded | TimedOut, ChainResult>;

const ALREADY_EXISTS = new Failure(
  "PRECONDITION_FAILED",
  "create needs an absent document, and this one exists",
);
const DOES_NOT_EXIST = new Failure(
  "PRECONDITION_FAILED",
  "replace needs a document, and this one does not exist",
);

/** Applies a run in order. A failed operation leaves the state as it was. */
export function* fold(start: Working, run: readonly Foldable[], context: FoldContext): Folding {
  const state = new FoldState(start, run, context);
  for (let index = 0; ; index++) {
    const task = run[index];
    if (state.chain.length > 0 && !(task && state.extendsChain(task))) {
      const timeout = state.endChain(yield state.mergeChain());
      if (timeout) return timeout;
    }
    if (!task) return state.end();
    state.take(index, task);
  }
}

function mergesOf(series: Series, program: Program, from: number): MergeSeries {
  return {
    program,
    length: series.length - from,
    incomingAt: (index) => series.incomingAt(from + index),
    timeAt: (index) => series.timeAt(from + index),
  };
}

function opaqueClaim(claim: Claim | undefined): TransactionClaim | undefined {
  return claim?.kind === "transaction" && claim.mode === "opaque" ? claim : undefined;
}

function sameRequest(a: TransactionClaim | undefined, b: TransactionClaim | undefined): boolean {
  return a && b ? a.attempt === b.attempt && a.txid === b.txid && a.source === b.source : a === b;
}

class FoldState {
  readonly #start: Working;
  readonly #run: readonly Foldable[];
  readonly #context: FoldContext;
  readonly #ledger: MarkLedger | undefined;
  readonly #results: TaskResult[];
  #document: Document | undefined;
  #changed = false;
  #addedId = false;
  /** The opaque request whose operations are being applied. */
  #opaque: { claim: TransactionClaim; before: Document | undefined; tookEffect: boolean } | undefined;
  /** Merges that are admitted and wait for Lua, with their places in the run. */
  chain: (MergeStep | MergeSeries)[] = [];
  #chainIndexes: number[] = [];
  #chainSources: Set<string> | undefined;

  constructor(start: Working, run: readonly Foldable[], context: FoldContext) {
    this.#start = start;
    this.#run = run;
    this.#context = context;
    this.#document = start.document;
    this.#results = new Array<TaskResult>(run.length);
    if (start.marks.length > 0 || run.some((task) => task.claim))
      this.#ledger = new MarkLedger(start.marks, context);
  }

  /** Whether the task can be admitted before the waiting Merges have their results. */
  extendsChain({ step, claim }: Foldable): boolean {
    if (step.action === "series" ? !step.program : step.action !== "merge") return false;
    if (claim?.kind === "record" && claim.once?.kind === "replay") return false;
    // A second try of a txid repeats the first one's failures, and a later txid clears them.
    if (claim?.kind === "transaction" && claim.rank === 0 && this.#chainSources?.has(claim.source))
      return false;
    return sameRequest(opaqueClaim(claim), this.#opaque?.claim);
  }

  take(index: number, { step, claim, observedAtMs }: Foldable): void {
    if (step.action === "restore" && step.probe) {
      if (this.#ledger) this.#enterRequest(this.#ledger, undefined);
      const repeat = opaqueClaim(claim);
      const refusal = repeat && this.#ledger?.probeRepeat(repeat, this.#document);
      this.#results[index] = refusal ? failed(refusal) : APPLIED;
      return;
    }
    if (step.action === "series") return this.#takeSeries(index, step, claim);
    if (this.#ledger) {
      this.#enterRequest(this.#ledger, opaqueClaim(claim));
      const recalled = claim && this.#ledger.admit(claim);
      if (recalled) {
        // A source that never got a mark here has done nothing to restore.
        if (step.action === "restore" && "failure" in recalled && recalled.failure === TOO_MANY_SOURCES)
          this.#results[index] = APPLIED;
        else if (recalled === DUPLICATE && returnsDocument(step))
          this.#results[index] = this.#ledger.repeatReturned(claim, this.#document);
        else this.#results[index] = recalled;
        return;
      }
    }
    if (step.action === "merge") {
      this.chain.push({ program: step.program, incoming: step.document, observedAtMs });
      this.#chainIndexes.push(index);
      if (claim?.kind === "transaction") (this.#chainSources ??= new Set()).add(claim.source);
    } else {
      this.#conclude(index, this.#apply(step));
    }
  }

  mergeChain(): MergeChain {
    return {
      key: this.#context.address.key,
      rules: this.#context.rules,
      current: this.#document,
      steps: this.chain,
    };
  }

  endChain({ document, failures, timeout, addedId }: ChainResult): TimedOut | undefined {
    this.#addedId = addedId === true;
    let position = 0;
    for (const [step, index] of this.#chainIndexes.entries()) {
      const link = this.chain[step];
      const task = this.#run[index];
      invariant(link && task, "each step of a chain is a task's");
      const length = "length" in link ? link.length : 1;
      const skipped = lengthOf(task) - length;
      if (timeout && timeout.index < position + length)
        return { ...timeout, kind: "timeout", index, within: skipped + timeout.index - position };
      this.#document = document;
      if (task.step.action !== "series") this.#conclude(index, failures?.get(position));
      else this.#concludeSeries(index, task.step, skipped, position, failures);
      position += length;
    }
    this.chain = [];
    this.#chainIndexes = [];
    this.#chainSources = undefined;
    return undefined;
  }

  end(): Folded {
    const ledger = this.#ledger;
    if (ledger) this.#enterRequest(ledger, undefined);
    return {
      kind: "folded",
      document: this.#document,
      marks: ledger?.marks ?? this.#start.marks,
      results: this.#results,
      changed: this.#changed,
      addedId: this.#addedId,
      marksAdvanced: ledger?.advanced ?? false,
      recalled: ledger?.recalled ?? false,
    };
  }

  #takeSeries(index: number, series: Series, claim: Claim | undefined): void {
    const ledger = this.#ledger;
    if (ledger) this.#enterRequest(ledger, undefined);
    let failures: Map<number, Failure> | undefined;
    const recalled = (at: number, failure: Failure): void => void (failures ??= new Map()).set(at, failure);
    const seen = claim?.kind === "record" ? (ledger?.admitSeries(claim, series, recalled) ?? 0) : 0;
    this.#results[index] =
      seen === 0 ? APPLIED : { ...APPLIED, failures, duplicates: seen - (failures?.size ?? 0) };
    if (seen === series.length) return;
    if (series.program) {
      this.chain.push(mergesOf(series, series.program, seen));
      this.#chainIndexes.push(index);
    } else {
      this.#document = series.upsertedAt(series.length - 1);
      this.#tookEffect(claim);
    }
  }

  /** The series' operations from `skipped` on ran in the chain, from `position` on. */
  #concludeSeries(
    index: number,
    series: Series,
    skipped: number,
    position: number,
    ran: ChainResult["failures"],
  ): void {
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
        this.#ledger?.conclude({ ...claim, offset: series.offsetAt(at) }, failure);
    }
    if (failures) this.#results[index] = { ...result, failures };
    if (applied > 0) this.#tookEffect(claim);
  }

  #tookEffect(claim: Claim | undefined): void {
    this.#ledger?.conclude(claim, undefined);
    this.#changed = true;
    if (this.#opaque) this.#opaque.tookEffect = true;
  }

  #apply(step: Exclude<Step, Merge | Series>): Failure | undefined {
    if (step.action === "restore") return undefined;
    if (step.action === "refuse") return step.failure;
    if (step.action === "create" && this.#document) return ALREADY_EXISTS;
    if (step.action === "replace" && !this.#document) return DOES_NOT_EXIST;
    this.#document = step.action === "delete" ? undefined : step.document;
    return undefined;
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

  #enterRequest(ledger: MarkLedger, claim: TransactionClaim | undefined): void {
    const open = this.#opaque;
    if (sameRequest(claim, open?.claim)) return;
    if (open?.tookEffect) ledger.endOpaque(open.claim, open.before, this.#document);
    this.#opaque = undefined;
    if (!claim) return;
    const before = ledger.beginOpaque(claim, this.#document);
    if (before !== this.#document) this.#changed = true;
    this.#document = before;
    this.#opaque = { claim, before, tookEffect: false };
  }
}
