import type { StorePath } from "../../model/address.js";
import type { StoreTraits } from "../../storage/store.js";
import type { Document } from "../../model/document.js";
import type { Cause } from "../../model/effects.js";
import { Failure, overloaded, tooLarge, unavailable } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import {
  isPast,
  isRowBacked,
  KEY_MARK,
  LOG_MARK,
  NO_FAILURES,
  REPLAY_MARK,
  type Mark,
  type MarkedFailure,
  type Marks,
  type OpaqueMark,
} from "../../model/marks.js";
import { failed, type Result, type Sequence } from "../../model/operation.js";
import { recordOfLetter } from "../../model/records/letter-id.js";
import { isAfter, type WriterTag } from "../../model/records/writer-tag.js";
import type { Once } from "../ports/store-port.js";
import type { RowVerdicts } from "./mark-keepers.js";
import {
  type Claim,
  type KeyClaim,
  letterIdOf,
  type RecordClaim,
  type Series,
  type TransactionClaim,
} from "./task.js";

export const DUPLICATE: Result = { status: "APPLIED", duplicate: true };

// A flood of failing records must not grow a document much, so later ones keep their code alone.
const FAILURES_WITH_MESSAGE = 50;
const MESSAGE_LENGTH = 400;

const TRANSACTION_MARK = "txn:";
/** Counts a document's keyed operations, so that its marks have risen even when those of the keys are dropped again. */
const KEYED_MARK = "keyed:";

export const MAX_TRANSACTION_MARKS = 1000;
export const MAX_KEY_MARKS = 20_000;
export const TOO_MANY_SOURCES = tooLarge(
  `the document has the marks of ${MAX_TRANSACTION_MARKS} transaction sources, and takes no other until one expires ` +
    "(marks.retention); keep one source for each sender, or give single requests an Idempotency-Key",
);
const TOO_MANY_KEYS = overloaded(
  `the document has the marks of ${MAX_KEY_MARKS} keyed requests that have not finished; retry later`,
);
export const WRITTEN_SINCE = new Failure(
  "PRECONDITION_FAILED",
  "It was applied before, and the document may have been written since; read it to see it as it is now",
);
const NOT_AS_RETURNED: Result = { status: "APPLIED", duplicate: true, documentDropped: WRITTEN_SINCE };

export interface LedgerContext {
  readonly nowMs: number;
  /** Sets the marks of one path apart, where another path can name the same document. */
  readonly scope: string;
  /** Marks from before this have expired, and the next commit drops them. */
  readonly oldestMs?: number;
  readonly rows?: RowVerdicts;
  hash(document: Document | undefined): string;
}

export function scopeOf({ aliases }: Pick<StoreTraits, "aliases">, { path }: StorePath): string {
  return aliases ? `@${path}` : "";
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
  /** The lists of failures that this fold has made, and so may add to in place. */
  #ownLists: Map<readonly MarkedFailure[], MarkedFailure[]> | undefined;
  #transactionMarks = 0;
  #keyMarks = 0;
  #undoable = false;
  /** Some mark has moved, so the fold needs a commit even if the document is as it was. */
  advanced = false;
  /** Some result was taken from a mark. */
  recalled = false;

  constructor(marks: Marks, context: LedgerContext) {
    this.#context = context;
    for (const mark of marks) {
      if (isRowBacked(mark) && context.rows?.isSpent(mark)) continue;
      this.#marks.set(mark.name, mark);
      if (mark.atMs >= (context.oldestMs ?? 0)) {
        if (mark.name.startsWith(TRANSACTION_MARK)) this.#transactionMarks++;
        else if (mark.name.startsWith(KEY_MARK)) this.#keyMarks++;
      }
      if (typeof mark.opaque?.undo === "object") this.#undoable = true;
    }
  }

  get marks(): Marks {
    return [...this.#marks.values()];
  }

  /** The result of an operation that must not run. Otherwise its mark moves, and it must be `conclude`d. */
  admit(claim: Claim): Result | undefined {
    switch (claim.kind) {
      case "record":
        return this.#admitRecord(claim);
      case "transaction":
        return this.#admitTransaction(claim);
      case "key":
        return this.#admitKeyed(claim);
    }
  }

  /**
   * Gives how many of the series' first operations must not run, and adds those of them that failed to `recalled`. The
   * mark moves past the others at once, and each of them that fails must be `conclude`d.
   */
  admitSeries(
    claim: RecordClaim,
    series: Series,
    recalled: (index: number, failure: Failure) => void,
  ): number {
    const name = this.#nameOf(claim);
    const mark = this.#marks.get(name);
    let seen = 0;
    for (
      ;
      mark && seen < series.length && !isPast(mark, series.offsetAt(seen), series.rankAt(seen));
      seen++
    ) {
      const result = this.#recall(mark, series.offsetAt(seen), series.rankAt(seen));
      if ("failure" in result) recalled(seen, result.failure);
    }
    if (seen === series.length) return seen;
    this.#moveToOffset(
      name,
      series.offsetAt(series.length - 1),
      series.rankAt(series.length - 1),
      claim.tenure,
    );
    const last = series.onceAt(series.length - 1);
    if (last?.kind !== "writer") return seen;
    if (this.#hasHad(last, claim)) return series.length;
    const isCopy = (once: Once | undefined): boolean => once?.kind === "writer" && this.#hasHad(once, claim);
    while (isCopy(series.onceAt(seen))) seen++;
    this.#move(this.#writerName(last, claim), last.sequence, last.rank);
    return seen;
  }

  /** How the claim stands, if it is a dead letter's replay. */
  replayOf(claim: Claim | undefined): Cause["replay"] {
    const letter = letterIdOf(claim);
    if (letter === undefined) return undefined;
    const record = recordOfLetter(letter);
    const mark = record && this.#marks.get(LOG_MARK + record.markName + this.#context.scope);
    return record && mark && mark.sequence > record.offset ? "overtaken" : "plain";
  }

  /** After an operation that was applied and returns this document. */
  noteReturned(claim: Claim, document: Document | undefined): void {
    const mark = this.#marks.get(this.#nameOf(claim));
    if (mark) this.#marks.set(mark.name, { ...mark, returned: this.#context.hash(document) });
  }

  /** The result of a duplicate that is to return its document, given the document as it is now. */
  repeatReturned(claim: Claim, document: Document | undefined): Result {
    const mark = this.#marks.get(this.#nameOf(claim));
    const isLatest =
      claim.kind === "transaction" ? mark?.rank === claim.rank : mark?.sequence === placeOf(claim);
    return isLatest && mark?.returned === this.#context.hash(document) ? DUPLICATE : NOT_AS_RETURNED;
  }

  conclude(claim: Claim | undefined, failure: Failure | undefined): void {
    if (failure) return claim && this.#listFailure(claim, failure);
    if (claim?.kind === "record" && claim.once?.kind === "replay") {
      this.#move(REPLAY_MARK + claim.once.identity, 0, 0);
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
    return mark && txidRefusal(claim, mark);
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
    if (mark && !isPast(mark, claim.offset, claim.rank)) return this.#recall(mark, claim.offset, claim.rank);

    this.#moveToOffset(name, claim.offset, claim.rank ?? 0, claim.tenure);

    const { once } = claim;
    if (once === undefined) return undefined;
    if (once.kind === "replay" && this.#marks.has(REPLAY_MARK + once.identity)) return DUPLICATE;
    if (once.kind !== "writer") return this.#context.rows?.isDone(claim) ? DUPLICATE : undefined;
    if (this.#hasHad(once, claim)) return DUPLICATE;
    this.#move(this.#writerName(once, claim), once.sequence, once.rank);
    return undefined;
  }

  /** Batches keep their order only within a partition, and an address changes partition when some are added. */
  #writerName({ writer }: WriterTag, { tenure }: RecordClaim): string {
    return `writer:${writer}/${tenure.name}${this.#context.scope}`;
  }

  #hasHad(tag: WriterTag, claim: RecordClaim): boolean {
    const seen = this.#marks.get(this.#writerName(tag, claim));
    return seen !== undefined && !isAfter(tag, { sequence: Number(seen.sequence), rank: seen.rank });
  }

  #moveToOffset(
    name: string,
    offset: number,
    rank: number,
    { committedOffset: floor }: RecordClaim["tenure"],
  ): void {
    let failures = this.#marks.get(name)?.failures ?? NO_FAILURES;
    if ((failures[0]?.at ?? floor) < floor) failures = failures.filter(({ at }) => at >= floor);
    this.#move(name, offset, rank, failures);
  }

  #admitTransaction(claim: TransactionClaim): Result | undefined {
    const { txid, rank, attempt } = claim;
    const name = this.#nameOf(claim);
    const mark = this.#marks.get(name);
    const refusal = mark && txidRefusal(claim, mark);
    if (refusal) return failed(refusal);
    if (!mark && this.#transactionMarks >= MAX_TRANSACTION_MARKS) return failed(TOO_MANY_SOURCES);

    const repeated = mark?.sequence === txid ? mark : undefined;

    const continued = (repeated?.opaque?.attempt ?? 0) === attempt ? repeated : undefined;
    if (continued && rank <= continued.rank) return this.#recall(continued, rank);
    if (rank !== (continued ? continued.rank + 1 : 0)) {
      return failed(
        unavailable(`an earlier operation of txid ${txid} on this document did not finish; repeat the txid`),
      );
    }
    const opaque = claim.mode === "opaque" ? (continued?.opaque ?? { attempt, undo: undefined }) : undefined;
    if (!mark) this.#transactionMarks++;
    this.#move(name, txid, rank, continued?.failures, opaque);
    return undefined;
  }

  #admitKeyed(claim: KeyClaim): Result | undefined {
    const { key, index, previous } = claim;
    // The try puts the row's answer in the place of this one.
    if (key.isDone(index)) return DUPLICATE;
    const name = this.#nameOf(claim);
    const mark = this.#marks.get(name);
    if (mark && index <= mark.sequence) return this.#recall(mark, index);
    if (previous !== undefined && previous !== mark?.sequence && !key.isDone(previous))
      return failed(unavailable("an earlier operation on this document did not finish; repeat the request"));
    if (!mark && this.#keyMarks++ >= MAX_KEY_MARKS) return failed(TOO_MANY_KEYS);
    this.#move(name, index, 0, mark?.failures);
    this.#move(KEYED_MARK, Number(this.#marks.get(KEYED_MARK)?.sequence ?? 0) + 1, 0);
    return undefined;
  }

  #recall(mark: Mark, at: number, rank = 0): Result {
    this.recalled = true;
    const listed = failureAt(mark.failures, at, rank);
    if (!listed) return DUPLICATE;
    return failed(
      new Failure(
        listed.code,
        listed.message || `it failed with ${listed.code} when it was first run`,
        false,
        false,
        listed.grounds,
      ),
    );
  }

  #listFailure(claim: Claim, { code, message, grounds }: Failure): void {
    const mark = this.#marks.get(this.#nameOf(claim));
    invariant(mark, "an operation is admitted before it is concluded");
    const entry: MarkedFailure = {
      at: placeOf(claim),
      rank: claim.kind === "record" && claim.rank ? claim.rank : undefined,
      code,
      message: mark.failures.length < FAILURES_WITH_MESSAGE ? message.slice(0, MESSAGE_LENGTH) : "",
      grounds: grounds && (mark.failures.length < FAILURES_WITH_MESSAGE ? grounds : undefined),
    };
    const own = this.#ownLists?.get(mark.failures);
    if (own) return void own.push(entry);
    const failures = [...mark.failures, entry];
    (this.#ownLists ??= new Map()).set(failures, failures);
    this.#marks.set(mark.name, { ...mark, failures });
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
    const { scope } = this.#context;
    if (claim.kind === "key") return KEY_MARK + claim.key.name + scope;
    return (claim.kind === "record" ? LOG_MARK + claim.tenure.name : TRANSACTION_MARK + claim.source) + scope;
  }
}

/** What a mark lists the operation's failure under. */
function placeOf(claim: Claim): number {
  if (claim.kind === "key") return claim.index;
  return claim.kind === "record" ? claim.offset : claim.rank;
}

/** The list is in order, and a redelivery looks up every entry of it. */
function failureAt(failures: readonly MarkedFailure[], at: number, rank: number): MarkedFailure | undefined {
  for (let low = 0, high = failures.length; low < high;) {
    const middle = (low + high) >>> 1;
    const found = failures[middle] as MarkedFailure;
    const order = found.at - at || (found.rank ?? 0) - rank;
    if (order === 0) return found;
    if (order < 0) low = middle + 1;
    else high = middle;
  }
  return undefined;
}

function txidRefusal(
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
