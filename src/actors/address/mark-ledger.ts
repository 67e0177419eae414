import type { Document } from "../../model/document.js";
import { Failure, unavailable } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import {
  LOG_MARK,
  NO_FAILURES,
  type Mark,
  type MarkedFailure,
  type Marks,
  type OpaqueMark,
} from "../../model/marks.js";
import { failed, type Result, type Sequence } from "../../model/operation.js";
import type { Claim, RecordClaim, TransactionClaim } from "./task.js";

export const DUPLICATE: Result = { status: "APPLIED", duplicate: true };

// A flood of failing records must not grow a document much, so later ones keep their code alone.
const FAILURES_WITH_MESSAGE = 50;
const MESSAGE_LENGTH = 400;

export interface LedgerContext {
  readonly nowMs: number;
  /** Sets the marks of one path apart, where another path can name the same document. */
  readonly scope: string;
  hash(document: Document | undefined): string;
}

export function staleTxid(source: string, txid: Sequence, latest: Sequence): Failure {
  return new Failure(
    "PRECONDITION_FAILED",
    `txid ${txid} is stale: source ${JSON.stringify(source)} has reached txid ${latest}; expected ${latest} or higher`,
  );
}

/** One document's marks during one fold. It says which operations are to run, and notes how they ended. */
export class MarkLedger {
  readonly #context: LedgerContext;
  readonly #marks = new Map<string, Mark>();
  #undoable = false;
  /** Some mark has moved, so the fold needs a commit even if the document is as it was. */
  advanced = false;
  /** Some result was taken from a mark. */
  recalled = false;

  constructor(marks: Marks, context: LedgerContext) {
    this.#context = context;
    for (const mark of marks) {
      this.#marks.set(mark.name, mark);
      if (typeof mark.opaque?.undo === "object") this.#undoable = true;
    }
  }

  get marks(): Marks {
    return [...this.#marks.values()];
  }

  /** The result of an operation that must not run. Otherwise its mark moves, and it must be `conclude`d. */
  admit(claim: Claim): Result | undefined {
    return claim.kind === "record" ? this.#admitRecord(claim) : this.#admitTransaction(claim);
  }

  conclude(claim: Claim | undefined, failure: Failure | undefined): void {
    if (failure) return claim && this.#listFailure(claim, failure);
    if (claim?.kind === "record" && claim.once?.kind === "replay") {
      this.#move(`replay:${claim.once.identity}`, 0, 0);
    }
    if (this.#undoable) this.#loseUndos(claim && this.#nameOf(claim));
  }

  /**
   * Before an opaque request's operations: gives the document for them to work on. For a repeat that is the one
   * from before the txid, provided that nobody has changed it since.
   */
  beginOpaque(claim: TransactionClaim, document: Document | undefined): Document | undefined {
    const mark = this.#marks.get(this.#nameOf(claim));
    const undo = mark?.opaque?.undo;
    if (!mark?.opaque || mark.sequence !== claim.txid || typeof undo !== "object") return document;
    if (undo.resultHash !== this.#context.hash(document)) {
      this.#setUndo(mark, mark.opaque, "lost");
      return document;
    }
    return claim.rank === 0 && claim.attempt > mark.opaque.attempt ? undo.before : document;
  }

  /** Why an opaque repeat would be refused here. It moves no mark. */
  probeRepeat(claim: TransactionClaim, document: Document | undefined): Failure | undefined {
    this.beginOpaque(claim, document);
    const mark = this.#marks.get(this.#nameOf(claim));
    return mark && refusalOf(claim, mark);
  }

  /** After those operations, if any took effect: notes how to take them back. */
  endOpaque(claim: TransactionClaim, before: Document | undefined, after: Document | undefined): void {
    const mark = this.#marks.get(this.#nameOf(claim));
    if (!mark?.opaque || mark.opaque.undo === "lost") return;
    const undo = {
      before: mark.opaque.undo ? mark.opaque.undo.before : before,
      resultHash: this.#context.hash(after),
    };
    this.#setUndo(mark, mark.opaque, undo);
    this.#undoable = true;
  }

  #admitRecord(claim: RecordClaim): Result | undefined {
    const name = this.#nameOf(claim);
    const mark = this.#marks.get(name);
    if (mark && claim.offset <= mark.sequence) return this.#recall(mark, claim.offset);

    let failures = mark?.failures ?? NO_FAILURES;
    const floor = claim.tenure.committedOffset;
    if ((failures[0]?.at ?? floor) < floor) failures = failures.filter(({ at }) => at >= floor);
    this.#move(name, claim.offset, 0, failures);

    const { once } = claim;
    if (once === undefined) return undefined;
    if (once.kind === "replay") return this.#marks.has(`replay:${once.identity}`) ? DUPLICATE : undefined;
    // Batches keep their order only within a partition, and an address changes partition when some are added.
    const writer = `writer:${once.writer}/${claim.tenure.name}${this.#context.scope}`;
    const seen = this.#marks.get(writer);
    if (seen && (once.sequence === seen.sequence ? once.rank <= seen.rank : once.sequence < seen.sequence)) {
      return DUPLICATE;
    }
    this.#move(writer, once.sequence, once.rank);
    return undefined;
  }

  #admitTransaction(claim: TransactionClaim): Result | undefined {
    const { txid, rank, attempt } = claim;
    const name = this.#nameOf(claim);
    const mark = this.#marks.get(name);
    const refusal = mark && refusalOf(claim, mark);
    if (refusal) return failed(refusal);

    const repeated = mark?.sequence === txid ? mark : undefined;

    const continued = (repeated?.opaque?.attempt ?? 0) === attempt ? repeated : undefined;
    if (continued && rank <= continued.rank) return this.#recall(continued, rank);
    if (rank !== (continued ? continued.rank + 1 : 0)) {
      return failed(
        unavailable(`an earlier operation of txid ${txid} on this document did not finish; repeat the txid`),
      );
    }
    const opaque = claim.mode === "opaque" ? (continued?.opaque ?? { attempt, undo: undefined }) : undefined;
    this.#move(name, txid, rank, continued?.failures, opaque);
    return undefined;
  }

  #recall(mark: Mark, at: number): Result {
    this.recalled = true;
    const listed = mark.failures.find((failure) => failure.at === at);
    if (!listed) return DUPLICATE;
    return failed(
      new Failure(listed.code, listed.message || `it failed with ${listed.code} when it was first run`),
    );
  }

  #listFailure(claim: Claim, { code, message }: Failure): void {
    const mark = this.#marks.get(this.#nameOf(claim));
    invariant(mark, "an operation is admitted before it is concluded");
    const entry: MarkedFailure = {
      at: claim.kind === "record" ? claim.offset : claim.rank,
      code,
      message: mark.failures.length < FAILURES_WITH_MESSAGE ? message.slice(0, MESSAGE_LENGTH) : "",
    };
    this.#marks.set(mark.name, { ...mark, failures: [...mark.failures, entry] });
  }

  /** A change that leaves the same bytes is still someone's write, and a repeat would erase it. */
  #loseUndos(except: string | undefined): void {
    this.#undoable = false;
    for (const mark of this.#marks.values()) {
      if (typeof mark.opaque?.undo !== "object") continue;
      if (mark.name === except) this.#undoable = true;
      else this.#setUndo(mark, mark.opaque, "lost");
    }
  }

  #setUndo(mark: Mark, { attempt }: OpaqueMark, undo: OpaqueMark["undo"]): void {
    this.#marks.set(mark.name, { ...mark, opaque: { attempt, undo } });
  }

  #move(name: string, sequence: Sequence, rank: number, failures = NO_FAILURES, opaque?: OpaqueMark): void {
    invariant(sequence >= (this.#marks.get(name)?.sequence ?? 0), "a mark only rises");
    this.#marks.set(name, { name, sequence, rank, atMs: this.#context.nowMs, failures, opaque });
    this.advanced = true;
  }

  #nameOf(claim: Claim): string {
    return (
      (claim.kind === "record" ? LOG_MARK + claim.tenure.name : `txn:${claim.source}`) + this.#context.scope
    );
  }
}

function refusalOf(
  { source, txid, mode, attempt }: TransactionClaim,
  { sequence, opaque }: Mark,
): Failure | undefined {
  if (txid !== sequence) return txid < sequence ? staleTxid(source, txid, sequence) : undefined;
  const first = opaque ? "opaque" : "strict";
  if (mode !== first) {
    return new Failure(
      "PRECONDITION_FAILED",
      `txid ${txid} came as ${mode}; expected ${first}, the mode of its first try`,
    );
  }
  if (opaque && attempt < opaque.attempt) {
    return new Failure("PRECONDITION_FAILED", `a later request with txid ${txid} has taken this one's place`);
  }
  if (opaque?.undo === "lost" && attempt > opaque.attempt) {
    return new Failure(
      "CONFLICT",
      `txid ${txid} cannot be repeated: someone else has changed the document since`,
    );
  }
  return undefined;
}
