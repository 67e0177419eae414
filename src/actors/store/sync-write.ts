import type { Document } from "../../model/document.js";
import { asRetryable, Failure, tooLarge } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import { noRoomFor } from "../../model/memory-budget.js";
import { failed, operationBytes, type Result } from "../../model/operation.js";
import { type Claim, returnsDocument, type CallersStep, type Task } from "../address/task.js";
import type { Keyed } from "../ports/keyed-request.js";
import type { WriteOptions } from "../ports/store-port.js";
import type { Admission, Expiring } from "./admission.js";

const CANCELLED = new Failure("UNAVAILABLE", "the caller left before the operation started", true);

/** A document in an answer is held as it was read, and twice over while its encoding grows. */
export const ANSWER_COPIES = 3;

export interface SyncHost {
  readonly admission: Admission;
  readonly maxAnswerBytes: number;
  /** Why a task that knows of no failure of its own has run out of time. */
  timeoutCause(): Failure;
}

/** One request's operations on one Store. It is answered when they are all final, or at its deadline. */
export class SyncWrite implements Expiring {
  readonly tasks: readonly SyncTask[];
  readonly host: SyncHost;
  readonly options: WriteOptions;
  readonly observedAtMs: number;
  dueMs = Infinity;
  earlier: Expiring | undefined;
  later: Expiring | undefined;
  readonly #results: Result[];
  readonly #resolve: (results: Result[]) => void;
  #open: number;
  #answerBytes = 0;

  constructor(
    host: SyncHost,
    steps: readonly CallersStep[],
    options: WriteOptions,
    observedAtMs: number,
    resolve: (results: Result[]) => void,
  ) {
    this.host = host;
    this.options = options;
    this.observedAtMs = observedAtMs;
    this.#resolve = resolve;
    this.#results = new Array<Result>(steps.length);
    this.#open = steps.length;
    this.tasks = steps.map((step, index) => new SyncTask(this, step, index));
    host.admission.open(this);
  }

  /** Numbers the operations on each document, in order. */
  claim(attempt: number): void {
    const { transaction, keyed } = this.options;
    // A transaction's own marks keep its operations from a second effect, and a key then only holds the answer.
    if (!transaction) return keyed && this.#claimByKey(keyed);
    const { source, txid, mode } = transaction;
    const ranks = new Map<string, number>();
    for (const task of this.tasks) {
      const rank = ranks.get(task.step.address.uri) ?? 0;
      ranks.set(task.step.address.uri, rank + 1);
      task.claim = { kind: "transaction", source, txid, mode, rank, attempt };
    }
  }

  #claimByKey({ key, indexes }: Keyed): void {
    const latest = new Map<string, number>();
    this.tasks.forEach((task, at) => {
      const { uri } = task.step.address;
      const index = indexes[at] as number;
      task.claim = { kind: "key", key, index, previous: latest.get(uri) };
      latest.set(uri, index);
    });
  }

  /** Takes room in the answer for a document that is not committed yet. */
  reserveAnswer(bytes: number): Failure | undefined {
    const { maxAnswerBytes } = this.host;
    if (this.#answerBytes + bytes > maxAnswerBytes) {
      return tooLarge(
        `returning the document would take the answer past ${maxAnswerBytes} bytes (limits.max_answer_bytes), so it was not written`,
      );
    }
    const { memory } = this.options.caller;
    const needed = (memory?.bytes ?? 0) + bytes * ANSWER_COPIES;
    if (memory?.tryResize(needed) === false) return noRoomFor("Returning the document", memory, needed);
    this.#answerBytes += bytes;
    return undefined;
  }

  settle(index: number, result: Result, reserved: boolean): void {
    if (result.status === "APPLIED" && result.document && !reserved) {
      const { document, ...rest } = result;
      this.#answerBytes += document.length;
      if (this.#answerBytes > this.host.maxAnswerBytes) result = { ...rest, documentDropped: true };
      else {
        const { memory } = this.options.caller;
        const needed = (memory?.bytes ?? 0) + document.length * ANSWER_COPIES;
        if (memory?.tryResize(needed) === false)
          result = { ...rest, documentDropped: noRoomFor("Returning the document", memory, needed) };
      }
    }
    this.#results[index] = result;
    this.options.caller.onResult?.((this.tasks[index] as SyncTask).step, result);
    if (--this.#open > 0) return;
    this.host.admission.close(this);
    this.#resolve(this.#results);
  }

  expire(): void {
    const cause = this.host.timeoutCause();
    for (const task of this.tasks) task.expire(cause);
  }
}

class SyncTask implements Task {
  readonly step: CallersStep;
  readonly logged = false;
  claim: Claim | undefined;
  started = false;
  inDoubt = false;
  attempts = 0;
  readonly #request: SyncWrite;
  readonly #index: number;
  readonly #bytes: number;
  #finished = false;
  #released = false;
  #heldBy: Failure | undefined;
  /** The answer's room for its document, which the next try at a commit keeps. */
  #reservedBytes = 0;
  #addedId = false;

  constructor(request: SyncWrite, step: CallersStep, index: number) {
    this.step = step;
    this.#request = request;
    this.#index = index;
    this.#bytes = step.action === "restore" || step.action === "refuse" ? 0 : operationBytes(step);
    request.host.admission.add(1, this.#bytes);
  }

  get observedAtMs(): number {
    return this.#request.observedAtMs;
  }

  get visible(): boolean {
    return this.#request.options.visible;
  }

  get alone(): boolean {
    return returnsDocument(this.step);
  }

  get wanted(): boolean {
    return !this.#finished && (this.started || !this.#request.options.caller.left);
  }

  prepareReturn({ length }: Document, addedId: boolean): Failure | undefined {
    if (!this.#request.options.caller.needsDocuments || !this.alone || this.#finished) return undefined;
    this.#addedId = addedId;
    const refusal = this.#request.reserveAnswer(Math.max(0, length - this.#reservedBytes));
    if (!refusal) this.#reservedBytes = Math.max(length, this.#reservedBytes);
    return refusal;
  }

  finish(result: Result): void {
    if (this.#finished) return;
    this.#finished = true;
    if (this.#addedId && result.status === "APPLIED")
      result = Object.assign({}, result, { addedId: true } as const);
    this.#request.settle(this.#index, result, this.#reservedBytes > 0);
  }

  abandon(cause: Failure): void {
    this.finish(this.inDoubt ? this.#unknown(cause) : failed(cause));
  }

  expire(cause: Failure): void {
    const held = this.#heldBy;
    this.abandon(held ? asRetryable(held) : cause);
  }

  hold(failure: Failure): void {
    this.#heldBy = failure;
  }

  resume(tryMs: number): void {
    const { host } = this.#request;
    if (!this.inDoubt && host.admission.nearlyDue(this.#request, tryMs)) this.expire(host.timeoutCause());
  }

  release(): void {
    invariant(!this.#released, "a task is released once");
    this.#released = true;
    if (!this.#finished) this.finish(failed(CANCELLED));
    this.#request.host.admission.add(-1, -this.#bytes);
  }

  /** It is retryable only where a second copy cannot have a second effect. */
  #unknown({ code, message }: Failure): Result {
    const repeatable =
      this.claim !== undefined || (this.step.action !== "merge" && this.step.action !== "create");
    return { status: "FAILED", failure: new Failure(code, message, repeatable, true) };
  }
}
