import type { IncomingMessage, ServerResponse } from "node:http";
import type { Clock } from "../model/environment.js";
import { overloaded } from "../model/failure.js";
import type { MemoryBudget } from "../model/memory-budget.js";
import { Problem, problemOf } from "./problem.js";

export interface TransferSettings {
  readonly maxRequestBytes: number;
  /** What all half-received bodies and half-sent answers may hold together. */
  readonly maxTransferBytes: number;
  readonly transferTimeoutMs: number;
}

interface Transfer {
  bytes: number;
  readonly startedMs: number;
  cut(): void;
}

/** A transfer that has lasted this long gives way when another needs its room. */
const SLOW_MS = 2000;
/** The kernel takes an answer of this size at once. */
const SMALL_ANSWER_BYTES = 64 * 1024;
/** A body past this size gives way to an older one when the memory budget could not hold it whole. */
const LARGE_BODY_BYTES = 4 * 1024 * 1024;
const EMPTY = Buffer.alloc(0);

const NO_ROOM = problemOf(
  overloaded(
    "Too many large bodies are in transit (http.max_transfer_bytes). Nothing was written; try again.",
  ),
  503,
);

const OVER_BUDGET = problemOf(
  overloaded(
    "Other work leaves no memory for a body this large (memory.budget). Nothing was written; try again.",
  ),
);

/** Bounds the memory that slow and stalled clients can hold. A body that arrives in one piece never counts. */
export class Transfers {
  readonly #settings: TransferSettings;
  readonly #clock: Clock;
  readonly #budget: MemoryBudget;
  readonly #tooLarge: Problem;
  /** Oldest first. */
  readonly #open = new Set<Transfer>();
  #bytes = 0;

  constructor(settings: TransferSettings, clock: Clock, budget: MemoryBudget) {
    this.#budget = budget;
    budget.count("transfers", () => this.#bytes);
    this.#settings = settings;
    this.#clock = clock;
    this.#tooLarge = new Problem(
      413,
      `The request is over the limit of ${settings.maxRequestBytes} bytes (limits.max_request_bytes). Split it.`,
    );
  }

  get bytes(): number {
    return this.#bytes;
  }

  /** Why no new work should start: its answer would have no room. */
  refusal(): Problem | undefined {
    return this.#makeRoom() ? undefined : NO_ROOM;
  }

  /**
   * Calls back once, unless the client goes away first. After a refusal the rest of the body is read and dropped,
   * since a client whose connection is closed in mid-send never sees the answer.
   */
  receive(request: IncomingMessage, maxBytes: number, done: (body: Buffer | Problem) => void): void {
    const declared = Number(request.headers["content-length"]);
    if (declared > maxBytes) return done(this.#overLimit(maxBytes));
    // A body that is all here is not left to the stream's events, or a request pipelined behind it could overtake it.
    if (request.complete) {
      const whole = (request.read() as Buffer | null) ?? EMPTY;
      return done(whole.length > maxBytes ? this.#overLimit(maxBytes) : whole);
    }
    let chunks: Buffer[] | undefined = [];
    let received = 0;
    let transfer: Transfer | undefined;

    const finish = (outcome: Buffer | Problem): void => {
      chunks = undefined;
      if (transfer) this.#close(transfer);
      done(outcome);
    };
    request.on("data", (chunk: Buffer) => {
      if (chunks === undefined) return;
      received += chunk.length;
      if (received > maxBytes) return finish(this.#overLimit(maxBytes));
      if (chunk.length === declared) return finish(chunk);
      chunks.push(chunk);
      if (transfer === undefined) {
        const opened = (transfer = this.#begin(() => finish(NO_ROOM)));
        request.once("close", () => this.#close(opened));
      }
      // Each chunk is an object of its own, which a body sent byte by byte would otherwise get for free.
      if (!this.#grow(transfer, Math.max(chunk.length, 256)) && chunks !== undefined) finish(NO_ROOM);
      if (chunks !== undefined && this.#crowdedOut(transfer)) finish(OVER_BUDGET);
    });
    request.on("end", () => {
      if (chunks !== undefined) finish(received === 0 ? EMPTY : Buffer.concat(chunks, received));
    });
  }

  /** Counts an answer until the client has taken it, and hangs up on one that does not. */
  sending(response: ServerResponse, bytes: number): void {
    if (bytes <= SMALL_ANSWER_BYTES || response.writableFinished || response.req.socket.destroyed) return;
    const { socket } = response.req;
    const transfer = this.#begin(() => socket.destroy());
    const cancel = this.#clock.after(this.#settings.transferTimeoutMs, () => transfer.cut());
    const close = (): void => {
      cancel();
      socket.off("close", close);
      this.#close(transfer);
    };
    response.once("finish", close);
    socket.once("close", close);
    this.#grow(transfer, bytes);
  }

  /** Its pieces are joined at the end, which takes as much again. */
  #crowdedOut(transfer: Transfer): boolean {
    if (transfer.bytes <= LARGE_BODY_BYTES || transfer.bytes <= this.#budget.freeBytes("request"))
      return false;
    // The oldest large one goes on, so that of many that come at once one arrives.
    for (const other of this.#open) if (other.bytes > LARGE_BODY_BYTES) return other !== transfer;
    return false;
  }

  #overLimit(maxBytes: number): Problem {
    if (maxBytes === this.#settings.maxRequestBytes) return this.#tooLarge;
    return new Problem(413, `The body is over this route's limit of ${maxBytes} bytes.`);
  }

  #begin(cut: () => void): Transfer {
    const transfer = { bytes: 0, startedMs: this.#clock.elapsedMs(), cut };
    this.#open.add(transfer);
    return transfer;
  }

  #grow(transfer: Transfer, bytes: number): boolean {
    transfer.bytes += bytes;
    this.#bytes += bytes;
    return this.#makeRoom();
  }

  #close(transfer: Transfer): void {
    if (this.#open.delete(transfer)) this.#bytes -= transfer.bytes;
  }

  #makeRoom(): boolean {
    while (this.#bytes > this.#settings.maxTransferBytes) {
      const [oldest] = this.#open;
      if (oldest === undefined || this.#clock.elapsedMs() - oldest.startedMs < SLOW_MS) return false;
      this.#close(oldest);
      oldest.cut();
    }
    return true;
  }
}
