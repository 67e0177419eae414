import { BatchError } from "../../client/errors.js";
import type { PreparedOperation } from "../../client/prepared-operation.js";
import type { WriteResult } from "../../client/results.js";
import type { Failure } from "../../model/failure.js";

export interface SenderOptions {
  readonly senders: number;
  readonly batchOperations: number;
  /** Gives each batch a key. Every run must then cut the same batches, so only a sender's last goes part-filled. */
  readonly keyPrefix: string | undefined;
  write(
    operations: readonly PreparedOperation[],
    key: string | undefined,
  ): Promise<readonly WriteResult<unknown>[]>;
  /** Whether a failure that will not pass lies in the import's options, and not in the row. */
  meetsEveryRow(failure: Failure): boolean;
  /** A row has been written, or has failed for a cause of its own. */
  settled(line: number, failure: Failure | undefined): void;
}

interface Sender {
  readonly index: number;
  batches: number;
  lines: number[];
  operations: PreparedOperation[];
  bytes: number;
  sending: Promise<void> | undefined;
}

const BATCH_BYTES = 2 * 1024 * 1024;

/**
 * Keeps several requests in flight. An address always takes the same sender, and a sender sends one request at a time, so
 * the rows of one document land in the order of the input. Each sender gathers at most one batch meanwhile.
 */
export class Senders {
  /** Why nothing more is sent: a failure that later rows would meet too. */
  stopped: Failure | undefined;
  /** The lines that the stop has left unwritten, and those that it has left in doubt. */
  readonly unwritten: number[] = [];
  readonly inDoubt: number[] = [];
  readonly #options: SenderOptions;
  readonly #senders: Sender[];
  #sendsPartFilled: boolean;

  constructor(options: SenderOptions) {
    this.#options = options;
    this.#sendsPartFilled = options.keyPrefix === undefined;
    this.#senders = Array.from({ length: options.senders }, (_, index) => ({
      index,
      batches: 0,
      lines: [],
      operations: [],
      bytes: 0,
      sending: undefined,
    }));
  }

  /** Returns a promise when the sender is full. Await it before adding more. */
  add(line: number, operation: PreparedOperation): Promise<void> | undefined {
    const sender = this.#senders[hashOf(operation.uri) % this.#senders.length] as Sender;
    sender.lines.push(line);
    sender.operations.push(operation);
    sender.bytes += operation.uri.length + (operation.document?.length ?? 0);
    if (!this.#isFull(sender)) return undefined;
    return sender.sending ?? void this.#send(sender);
  }

  /** Starts the idle senders with what they have, as when the input pauses. */
  sendGathered(): void {
    for (const sender of this.#senders) if (sender.sending === undefined) this.#send(sender);
  }

  async drain(inputEnded: boolean): Promise<void> {
    this.#sendsPartFilled ||= inputEnded;
    this.sendGathered();
    for (const sender of this.#senders) while (sender.sending !== undefined) await sender.sending;
    for (const { lines } of this.#senders) this.unwritten.push(...lines);
  }

  #isFull({ operations, bytes }: Sender): boolean {
    return operations.length >= this.#options.batchOperations || bytes >= BATCH_BYTES;
  }

  #send(sender: Sender): void {
    sender.sending = undefined;
    if (!this.#sendsPartFilled && !this.#isFull(sender)) return;
    const { lines, operations } = sender;
    Object.assign(sender, { lines: [], operations: [], bytes: 0 });
    if (this.stopped !== undefined) this.unwritten.push(...lines);
    else if (lines.length > 0)
      sender.sending = this.#write(sender, lines, operations).then(() => this.#send(sender));
  }

  async #write(
    sender: Sender,
    lines: readonly number[],
    operations: readonly PreparedOperation[],
  ): Promise<void> {
    const { keyPrefix } = this.#options;
    const key = keyPrefix && `${keyPrefix}/${sender.index}/${sender.batches++}`;
    let results: readonly WriteResult<unknown>[];
    let requestFailed = false;
    try {
      results = await this.#options.write(operations, key);
    } catch (error) {
      if (!(error instanceof BatchError)) throw error;
      results = (error as BatchError).results;
      requestFailed = error.cause !== undefined;
      this.stopped ??= error.cause;
    }
    results.forEach((result, index) => {
      const line = lines[index] ?? 0;
      const failure = "failure" in result ? result.failure : undefined;
      const stopsImport =
        failure !== undefined &&
        (requestFailed ||
          failure.outcomeUnknown ||
          (failure.retryable && failure.code !== "CONFLICT") ||
          this.#options.meetsEveryRow(failure));
      if (!stopsImport) return this.#options.settled(line, failure);
      this.stopped ??= failure;
      (failure.outcomeUnknown ? this.inDoubt : this.unwritten).push(line);
    });
  }
}

/** FNV-1a. Its high bits are the well-mixed ones. */
function hashOf(text: string): number {
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++)
    hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  return hash >>> 12;
}
