import { Failure, invalid } from "../model/failure.js";
import {
  type Answer,
  answerOrThrow,
  type CallOptions,
  type Connection,
  jsonBody,
  positive,
  unreadableAnswer,
} from "./connection.js";
import { SluiceError } from "./errors.js";
import type { PreparedOperation } from "./prepared-operation.js";
import { afterPublishing, type Published, publishedOf } from "./published.js";
import { Refusals, refusedIndex, refusesContent } from "./refusals.js";
import { encodeRequest } from "./request-body.js";
import { RequestBudget, type SplitLimits, splitRequests } from "./request-split.js";

export interface WriterOptions extends CallOptions {
  /**
   * `continue` (the default) goes on at the writer's next sequence. `replay` starts again at 0, for a producer that
   * makes the same calls on each run: batches that were published are skipped. It has no timer, since a timer would
   * cut the batches differently each time.
   */
  readonly start?: "continue" | "replay";
  /** Gives up a batch that an earlier epoch left unfinished, where the first batch would have to repeat it. */
  readonly skipUnfinished?: boolean;
  /** How long a buffered operation waits for others. Default 50. */
  readonly lingerMs?: number;
  /** Operations in a batch. Default: the client's `maxOperations`. */
  readonly batchOperations?: number;
  /** Told of a buffered operation that can never be logged. Without it the next `flush` or `close` throws. */
  readonly onRefused?: (operation: PreparedOperation, error: SluiceError) => void;
}

/** The batch that `buffer` adds to. */
interface Filling {
  readonly operations: PreparedOperation[];
  readonly budget: RequestBudget;
  readonly timer: NodeJS.Timeout | undefined;
}

interface Batch {
  operations: PreparedOperation[];
  /** Some of it may be in the Log, so it can only go again as it is. */
  inDoubt: boolean;
}

/** Publishes to a Store's Log in one order, each operation once, however often a request has to be sent. */
export class Writer {
  readonly #connection: Connection;
  readonly #options: WriterOptions;
  readonly #limits: SplitLimits;
  readonly #lingerMs: number | undefined;
  readonly #refusals = new Refusals();
  #epoch = 0;
  #sequence = 0;
  #unfinished = false;
  /** Ends when all that has been started has ended. */
  #tail: Promise<unknown> = Promise.resolve();
  /** Ends when no more than one batch of buffered operations is on its way. */
  #room: Promise<unknown> = Promise.resolve();
  #filling: Filling | undefined;
  /** What a failure has held back, oldest first. */
  #held: Batch[] = [];
  #failure: SluiceError | undefined;
  #closing = false;

  private constructor(
    connection: Connection,
    readonly store: string,
    readonly id: string,
    options: WriterOptions,
  ) {
    this.#connection = connection;
    this.#options = options;
    const { limits } = connection;
    this.#limits = {
      ...limits,
      maxOperations: positive("batchOperations", options.batchOperations ?? limits.maxOperations),
    };
    this.#lingerMs = options.start === "replay" ? undefined : positive("lingerMs", options.lingerMs ?? 50);
  }

  /** @internal Use `SluiceClient.openWriter`. */
  static async open(
    connection: Connection,
    store: string,
    id: string,
    options: WriterOptions,
  ): Promise<Writer> {
    const writer = new Writer(connection, store, id, options);
    const next = await writer.#open(options.signal);
    if (options.start !== "replay")
      writer.#sequence = next + (writer.#unfinished && options.skipUnfinished ? 1 : 0);
    return writer;
  }

  get epoch(): number {
    return this.#epoch;
  }

  /** Of the next batch. */
  get sequence(): number {
    return this.#sequence;
  }

  /** On opening, an earlier epoch had begun a batch and not finished it. */
  get unfinished(): boolean {
    return this.#unfinished;
  }

  /** Why it takes no more, until `reopen`. */
  get failure(): SluiceError | undefined {
    return this.#failure;
  }

  /** Sends what is buffered, then these, and resolves once they are in the Log. */
  async publish(operations: readonly PreparedOperation[], { signal }: CallOptions = {}): Promise<Published> {
    this.#checkUsable();
    this.#sendBuffered();
    const parts = splitRequests(
      operations.map((operation) => [operation]),
      (operation) => operation,
      this.#limits,
    );
    return this.#enqueue(async () => {
      this.#checkUnfailed();
      signal?.throwIfAborted();
      const answers: Answer[] = [];
      for (const [index, part] of parts.entries()) {
        const outcome = await this.#send(part, signal);
        if (outcome instanceof SluiceError) throw this.#publishFailed(outcome, parts, index);
        answers.push(outcome);
      }
      return publishedOf(answers);
    });
  }

  /** Adds an operation to the next batch. Await it: it waits only while the Log is behind, which bounds the buffer. */
  async buffer(operation: PreparedOperation): Promise<void> {
    this.#checkUsable();
    if (this.#filling?.budget.take([operation]) === false) this.#sendBuffered();
    if (this.#filling === undefined) {
      const timer =
        this.#lingerMs === undefined ? undefined : setTimeout(() => this.#sendBuffered(), this.#lingerMs);
      this.#filling = { operations: [], budget: new RequestBudget(this.#limits), timer };
      this.#filling.budget.take([operation]);
    }
    if (this.#filling.operations.push(operation) >= this.#limits.maxOperations) this.#sendBuffered();
    await this.#room;
  }

  /** Resolves once everything buffered is in the Log. `SluiceClient.flush` waits until it is applied. */
  async flush(): Promise<void> {
    this.#sendBuffered();
    await this.#tail;
    this.#checkUnfailed();
    this.#refusals.report();
  }

  /** Sends what is buffered, then ends the epoch. */
  async close({ signal }: CallOptions = {}): Promise<void> {
    this.#closing = true;
    this.#sendBuffered();
    await this.#enqueue(async () => {
      this.#checkUnfailed();
      const request = { path: this.#path("close"), body: jsonBody({ epoch: this.#epoch }), signal };
      answerOrThrow(await this.#connection.sendUntilAnswered(request));
    });
    this.#refusals.report();
  }

  /**
   * After a failure: takes a new epoch, which fences any other holder of the id, and sends what was held back. That is
   * all that was buffered, and the rest of a `publish` whose error had `outcomeUnknown`.
   */
  reopen({ signal }: CallOptions = {}): Promise<void> {
    this.#sendBuffered();
    return this.#enqueue(async () => {
      const next = await this.#open(signal);
      const furthest =
        this.#options.start === "replay" ? Infinity : this.#sequence + (this.#held[0]?.inDoubt ? 1 : 0);
      if (next + (this.#unfinished ? 1 : 0) < this.#sequence || next > furthest) {
        const message = `The writer is at sequence ${next}, not ${this.#sequence}: it has expired, or another producer has used it.`;
        throw (this.#failure = new SluiceError(new Failure("CONFLICT", message)));
      }
      this.#failure = undefined;
      this.#closing = false;
      for (const batch of this.#held.splice(0)) await this.#deliver(batch, signal);
      this.#checkUnfailed();
    });
  }

  /** Returns the next sequence. */
  async #open(signal: AbortSignal | undefined): Promise<number> {
    signal?.throwIfAborted();
    const request = {
      path: "/v1/writers",
      body: jsonBody({ writer_id: this.id, store: this.store }),
      signal,
    };
    const {
      epoch,
      next_sequence: next,
      unfinished,
    } = answerOrThrow(await this.#connection.sendUntilAnswered(request));
    if (typeof epoch !== "number" || typeof next !== "number") throw unreadableAnswer(false);
    this.#epoch = epoch;
    this.#unfinished = unfinished === true;
    return next;
  }

  #enqueue<T>(work: () => Promise<T>): Promise<T> {
    const done = this.#tail.then(work);
    this.#tail = done.catch(() => undefined);
    return done;
  }

  #sendBuffered(): void {
    if (this.#filling === undefined) return;
    const { operations, timer } = this.#filling;
    this.#filling = undefined;
    clearTimeout(timer);
    this.#room = this.#tail;
    void this.#enqueue(() => this.#deliver({ operations, inDoubt: false }));
  }

  /** Publishes a batch that nobody awaits, without the operations that are refused, or else holds it back. */
  async #deliver(batch: Batch, signal?: AbortSignal): Promise<void> {
    while (this.#failure === undefined) {
      const outcome = batch.operations.length > 0 ? await this.#send(batch.operations, signal) : undefined;
      if (!(outcome instanceof SluiceError)) return;
      const index = refusedIndex(outcome, batch.operations);
      const [refused] = index === undefined || batch.inDoubt ? [] : batch.operations.splice(index, 1);
      if (refused !== undefined) {
        this.#noteRefusal(refused, outcome);
      } else {
        batch.inDoubt ||= outcome.outcomeUnknown;
        this.#failure = outcome;
      }
    }
    this.#held.push(batch);
  }

  async #send(
    operations: readonly PreparedOperation[],
    signal: AbortSignal | undefined,
  ): Promise<Answer | SluiceError> {
    const encoding = operations[0]?.encoding ?? "json";
    const body = encodeRequest({ epoch: this.#epoch, sequence: this.#sequence }, operations, encoding);
    const outcome = await this.#connection.sendUntilAnswered({
      path: this.#path("records"),
      body,
      encoding,
      answerEncoding: "json",
      signal,
    });
    if (outcome instanceof SluiceError) return outcome;
    if (!Array.isArray(outcome["offsets"])) return unreadableAnswer(false);
    this.#sequence++;
    return outcome;
  }

  /** The error for a `publish` whose part at `failed` was not acknowledged. */
  #publishFailed(error: SluiceError, parts: PreparedOperation[][], failed: number): SluiceError {
    if (error.outcomeUnknown)
      this.#held = parts.slice(failed).map((operations, index) => ({ operations, inDoubt: index === 0 }));
    // A refusal of the content leaves the writer as it was. After anything else a later batch could overtake this one.
    if (!refusesContent(error)) this.#failure = error;
    if (failed === 0) return error;
    const published = parts.slice(0, failed).reduce((sum, part) => sum + part.length, 0);
    return afterPublishing(published, error);
  }

  #noteRefusal(operation: PreparedOperation, error: SluiceError): void {
    try {
      if (this.#options.onRefused) return this.#options.onRefused(operation, error);
    } catch {
      // A handler that throws has not taken the report, so it is kept for `flush`.
    }
    this.#refusals.add(operation, error);
  }

  #checkUsable(): void {
    this.#checkUnfailed();
    if (this.#closing) throw new SluiceError(invalid("The writer is closed. Open it again."));
  }

  #checkUnfailed(): void {
    const cause = this.#failure;
    if (cause === undefined) return;
    const failure = new Failure(
      cause.code,
      `The writer has stopped, and sends nothing until reopen(): ${cause.message}`,
    );
    throw new SluiceError(failure, { status: cause.status, problem: cause.problem, cause });
  }

  #path(action: string): string {
    return `/v1/writers/${encodeURIComponent(this.id)}/${action}?store=${encodeURIComponent(this.store)}`;
  }
}
