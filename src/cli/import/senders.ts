import { BatchError } from "../../client/errors.js";
import type { PreparedOperation } from "../../client/prepared-operation.js";
import type { WriteResult } from "../../client/results.js";
import type { Failure } from "../../model/failure.js";

export interface SenderOptions {
  readonly senders: number;
  readonly batchOperations: number;
  write(operations: readonly PreparedOperation[]): Promise<readonly WriteResult<unknown>[]>;
  /** Whether a failure that will not pass lies in the import's options, and not in the row. */
  meetsEveryRow(failure: Failure): boolean;
  /** A row has been written, or has failed for a cause of its own. */
  settled(line: number, failure: Failure | undefined): void;
}

interface Sender {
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

  constructor(options: SenderOptions) {
    this.#options = options;
    this.#senders = Array.from({ length: options.senders }, () => ({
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
    if (sender.operations.length < this.#options.batchOperations && sender.bytes < BATCH_BYTES)
      return undefined;
    return sender.sending ?? void this.#send(sender);
  }

  /** Starts the idle senders with what they have, as when the input pauses. */
  sendGathered(): void {
    for (const sender of this.#senders) if (sender.sending === undefined) this.#send(sender);
  }

  async drain(): Promise<void> {
    this.sendGathered();
    for (const sender of this.#senders) while (sender.sending !== undefined) await sender.sending;
  }

  #send(sender: Sender): void {
    const { lines, operations } = sender;
    Object.assign(sender, { lines: [], operations: [], bytes: 0, sending: undefined });
    if (this.stopped !== undefined) this.unwritten.push(...lines);
    else if (lines.length > 0) sender.sending = this.#write(lines, operations).then(() => this.#send(sender));
  }

  async #write(lines: readonly number[], operations: readonly PreparedOperation[]): Promise<void> {
    let results: readonly WriteResult<unknown>[];
    let requestFailed = false;
    try {
      results = await this.#options.write(operations);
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
