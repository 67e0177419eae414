import type { ChainResult, MergeChain, MergeStep } from "../../lua/merger.js";
import type { Address } from "../../model/address.js";
import type { Document, DocumentRules } from "../../model/document.js";
import { Failure } from "../../model/failure.js";
import { APPLIED, failed, type Merge, type Result } from "../../model/operation.js";
import type { Working } from "../commit/document-committer.js";
import { DUPLICATE, MarkLedger, TOO_MANY_SOURCES, type LedgerContext } from "./mark-ledger.js";
import { type Claim, returnsDocument, type Step, type Task, type TransactionClaim } from "./task.js";

export interface Folded extends Working {
  readonly kind: "folded";
  /** One for each operation. None may be answered before the state is committed. */
  readonly results: readonly Result[];
  /** Some operation took effect. */
  readonly changed: boolean;
  readonly marksAdvanced: boolean;
  /** Some result rests on a mark that was loaded. */
  readonly recalled: boolean;
}

/** The clock stopped the script of the operation at `index`, so neither it nor any after it has a result. */
export type TimedOut = { readonly kind: "timeout" } & NonNullable<ChainResult["timeout"]>;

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
  readonly #results: Result[];
  /** Whatever gave the working document. A deferred Upsert that the next one replaces is thus never read. */
  #latest: Pick<Working, "document">;
  #changed = false;
  /** The opaque request whose operations are being applied. */
  #opaque: { claim: TransactionClaim; before: Document | undefined; tookEffect: boolean } | undefined;
  /** Merges that are admitted and wait for Lua, with their places in the run. */
  chain: MergeStep[] = [];
  #chainIndexes: number[] = [];
  #chainSources: Set<string> | undefined;

  constructor(start: Working, run: readonly Foldable[], context: FoldContext) {
    this.#start = start;
    this.#run = run;
    this.#context = context;
    this.#latest = start;
    this.#results = new Array<Result>(run.length);
    if (start.marks.length > 0 || run.some((task) => task.claim))
      this.#ledger = new MarkLedger(start.marks, context);
  }

  get #document(): Document | undefined {
    return this.#latest.document;
  }

  /** Whether the task can be admitted before the waiting Merges have their results. */
  extendsChain({ step, claim }: Foldable): boolean {
    if (step.action !== "merge") return false;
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

  endChain({ document, failures, timeout }: ChainResult): TimedOut | undefined {
    const indexes = this.#chainIndexes;
    if (timeout) return { ...timeout, kind: "timeout", index: indexes[timeout.index] ?? 0 };
    this.#latest = { document };
    this.chain = [];
    this.#chainIndexes = [];
    this.#chainSources = undefined;
    indexes.forEach((index, step) => this.#conclude(index, failures?.get(step)));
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
      marksAdvanced: ledger?.advanced ?? false,
      recalled: ledger?.recalled ?? false,
    };
  }

  #apply(step: Exclude<Step, Merge>): Failure | undefined {
    if (step.action === "restore") return undefined;
    if (step.action === "refuse") return step.failure;
    if (step.action === "create" && this.#document) return ALREADY_EXISTS;
    if (step.action === "replace" && !this.#document) return DOES_NOT_EXIST;
    this.#latest = step.action === "delete" ? { document: undefined } : step;
    return undefined;
  }

  #conclude(index: number, failure: Failure | undefined): void {
    const task = this.#run[index];
    this.#results[index] = failure ? failed(failure) : APPLIED;
    if (task?.step.action === "restore") return;
    this.#ledger?.conclude(task?.claim, failure);
    if (failure) return;
    // Such an operation is alone in its run, so the working document is the one that it leaves.
    if (task?.claim && returnsDocument(task.step)) this.#ledger?.noteReturned(task.claim, this.#document);
    this.#changed = true;
    if (this.#opaque) this.#opaque.tookEffect = true;
  }

  #enterRequest(ledger: MarkLedger, claim: TransactionClaim | undefined): void {
    const open = this.#opaque;
    if (sameRequest(claim, open?.claim)) return;
    if (open?.tookEffect) ledger.endOpaque(open.claim, open.before, this.#document);
    this.#opaque = undefined;
    if (!claim) return;
    const before = ledger.beginOpaque(claim, this.#document);
    if (before !== this.#document) this.#changed = true;
    this.#latest = { document: before };
    this.#opaque = { claim, before, tookEffect: false };
  }
}
