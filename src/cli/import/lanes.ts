import { BatchError } from "../../client/errors.js";
import type { PreparedOperation } from "../../client/prepared-operation.js";
import type { WriteResult } from "../../client/results.js";
import type { Failure } from "../../model/failure.js";

export interface LaneOptions {
  readonly lanes: number;
  readonly batchOperations: number;
  write(operations: readonly PreparedOperation[]): Promise<readonly WriteResult<unknown>[]>;
  /** Whether a failure that will not pass lies in the import's options, and not in the row. */
  meetsEveryRow(failure: Failure): boolean;
  /** A row has been written, or has failed for a cause of its own. */
  settled(line: number, failure: Failure | undefined): void;
}

interface Lane {
  lines: number[];
  operations: PreparedOperation[];
  bytes: number;
  sending: Promise<void> | undefined;
}

const BATCH_BYTES = 2 * 1024 * 1024;

/**
 * Keeps several requests in flight. An address always takes the same lane, and a lane sends one request at a time, so
 * the rows of one document land in the order of the input. Each lane gathers at most one batch meanwhile.
 */
export class Lanes {
  /** Why nothing more is sent: a failure that later rows would meet too. */
  stopped: Failure | undefined;
  /** The lines that the stop has left unwritten, and those that it has left in doubt. */
  readonly unwritten: number[] = [];
  readonly inDoubt: number[] = [];
  readonly #options: LaneOptions;
  readonly #lanes: Lane[];

  constructor(options: LaneOptions) {
    this.#options = options;
    this.#lanes = Array.from({ length: options.lanes }, () => ({
      lines: [],
      operations: [],
      bytes: 0,
      sending: undefined,
    }));
  }

  /** Returns a promise when the lane is full. Await it before adding more. */
  add(line: number, operation: PreparedOperation): Promise<void> | undefined {
    const lane = this.#lanes[hashOf(operation.uri) % this.#lanes.length] as Lane;
    lane.lines.push(line);
    lane.operations.push(operation);
    lane.bytes += operation.uri.length + (operation.document?.length ?? 0);
    if (lane.operations.length < this.#options.batchOperations && lane.bytes < BATCH_BYTES) return undefined;
    return lane.sending ?? void this.#send(lane);
  }

  /** Starts the idle lanes with what they have, as when the input pauses. */
  sendGathered(): void {
    for (const lane of this.#lanes) if (lane.sending === undefined) this.#send(lane);
  }

  async drain(): Promise<void> {
    this.sendGathered();
    for (const lane of this.#lanes) while (lane.sending !== undefined) await lane.sending;
  }

  #send(lane: Lane): void {
    const { lines, operations } = lane;
    Object.assign(lane, { lines: [], operations: [], bytes: 0, sending: undefined });
    if (this.stopped !== undefined) this.unwritten.push(...lines);
    else if (lines.length > 0) lane.sending = this.#write(lines, operations).then(() => this.#send(lane));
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
