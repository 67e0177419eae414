import type { Merger } from "../../lua/merger.js";
import type { OutgoingRecord } from "../../mailboxes/log.js";
import { recordBytes } from "../../mailboxes/record-size.js";
import type { Clock } from "../../model/environment.js";
import { Failure, invalid, overloaded, tooLarge } from "../../model/failure.js";
import { encodeNamedOperation, encodeRecordValue } from "../../model/records/log-record.js";
import { failed, type Operation, operationBytes, type Result } from "../../model/operation.js";
import { type KeyTag, keyTagHeaders } from "../../model/records/key-tag.js";
import { partitionOf } from "../../model/records/partitioner.js";
import { receiptPrefix } from "../../model/records/receipt.js";
import type { LogCounters } from "../consumer/partition-report.js";
import type { Keyed } from "../ports/keyed-request.js";
import { whyHeldBack } from "../ports/held-back.js";
import type { LogSettings } from "../ports/log-settings.js";
import type { StorePort } from "../ports/store-port.js";
import type { LogTopics, OpenTopics } from "../topics/log-topics.js";
import { type PlacedRecord, publish } from "../topics/publish.js";

export interface AcceptorParts {
  readonly store: StorePort;
  readonly topics: LogTopics;
  readonly merger: Pick<Merger, "check">;
  readonly settings: LogSettings;
  readonly counters: LogCounters;
  readonly clock: Clock;
}

/** Turns operations into records of the Store's Log, and bounds how many wait for it. */
export class Acceptor {
  readonly #parts: AcceptorParts;
  readonly #waiting = { operations: 0, bytes: 0 };
  readonly #work = new Set<Promise<unknown>>();

  constructor(parts: AcceptorParts) {
    this.#parts = parts;
  }

  get waiting(): { operations: number; bytes: number } {
    return { ...this.#waiting };
  }

  refusal(operations: readonly Operation[]): Failure | undefined {
    const { store, settings } = this.#parts;
    for (const operation of operations) {
      const held = whyHeldBack(store, operation);
      if (held) return held;
    }
    const waiting = this.#waiting;
    const fits =
      waiting.operations + operations.length <= settings.maxAcceptingOperations &&
      waiting.bytes + weigh(operations) <= settings.maxAcceptingBytes;
    // Alone, a request is always admitted, or a large one could never be.
    if (fits || waiting.operations === 0) return undefined;
    return overloaded(`${waiting.operations} operations already wait for the Log of Store ${store.name}.`);
  }

  /** Counts the operations as waiting until the work ends. */
  async admit<T>(operations: readonly Operation[], work: () => Promise<T>): Promise<T> {
    const bytes = weigh(operations);
    this.#waiting.operations += operations.length;
    this.#waiting.bytes += bytes;
    const pending = work();
    this.#work.add(pending);
    try {
      return await pending;
    } finally {
      this.#work.delete(pending);
      this.#waiting.operations -= operations.length;
      this.#waiting.bytes -= bytes;
    }
  }

  async finishAdmitted(): Promise<void> {
    await Promise.all(this.#work);
  }

  accept(operations: readonly Operation[], keyed?: Keyed): Promise<Result[]> {
    return this.admit(operations, () => this.#accept(operations, keyed));
  }

  /** The record for an operation, or why the Log can never take it. */
  prepare(
    operation: Operation,
    open: OpenTopics,
    acceptedAtMs: number,
    headers?: OutgoingRecord["headers"],
    tagIn?: (partition: number) => KeyTag,
  ): PlacedRecord | Failure {
    const { store, merger } = this.#parts;
    if (operation.returnDocument) return invalid("A logged operation cannot have `return_document`.");
    const failure = operation.action === "merge" ? merger.check(operation.program) : undefined;
    if (failure) return failure;
    const key = Buffer.from(operation.address.uri, "latin1");
    const value = encodeRecordValue(operation, store.rules.dialect, acceptedAtMs, tagIn !== undefined);
    const partition = partitionOf(key, open.writes.partitions);
    const record = { partition, key, value, headers: tagIn ? keyTagHeaders(tagIn(partition)) : headers };
    return this.#fitted(record, open);
  }

  /** As `prepare`, for a record that runs a configured program as it is when the record is read. */
  prepareNamed(
    operation: Operation,
    open: OpenTopics,
    acceptedAtMs: number,
    headers: OutgoingRecord["headers"],
  ): PlacedRecord | Failure {
    const key = Buffer.from(operation.address.uri, "latin1");
    const value = encodeNamedOperation(operation, this.#parts.store.rules.dialect, acceptedAtMs);
    return this.#fitted({ partition: partitionOf(key, open.writes.partitions), key, value, headers }, open);
  }

  #fitted(record: PlacedRecord, open: OpenTopics): PlacedRecord | Failure {
    const bytes = recordBytes(record);
    const limit = Math.min(this.#parts.settings.maxRecordBytes, open.writes.maxRecordBytes);
    if (bytes <= limit) return record;
    return tooLarge(
      `The operation's record would be ${bytes} bytes, and the Log takes ${limit}. ` +
        "Write it with WAIT_UNTIL_APPLIED, or make it smaller.",
    );
  }

  async #accept(operations: readonly Operation[], keyed: Keyed | undefined): Promise<Result[]> {
    const { store, topics, counters, clock } = this.#parts;
    const open = topics.known ?? (await topics.open());
    if (open instanceof Failure) return operations.map(() => failed(topics.outage(open)));
    const acceptedAtMs = Math.floor(clock.nowMs());
    const prefixes: string[] = [];
    const prefixOf = (partition: number): string =>
      (prefixes[partition] ??= receiptPrefix({
        store: store.name,
        log: open.digest,
        partition,
        acceptedAtMs,
        lettersFrom: open.letterEnds[partition % open.letters.partitions] ?? 0,
      }));
    const records = operations.map((operation, at) => {
      const tagIn =
        keyed &&
        ((partition: number): KeyTag => ({
          binding: keyed.key.name,
          index: keyed.indexes[at] as number,
          receiptPrefix: prefixOf(partition),
        }));
      return this.prepare(operation, open, acceptedAtMs, undefined, tagIn);
    });
    const outcomes = await publish(topics, topics.writes, records);
    return outcomes.map((outcome, index) => {
      if (outcome instanceof Failure) return failed(outcome);
      counters.accepted++;
      return {
        status: "ACCEPTED",
        receipt: `${prefixOf((records[index] as PlacedRecord).partition)}${outcome}`,
      };
    });
  }
}

/** Every record of a Merge holds the whole program. */
function weigh(operations: readonly Operation[]): number {
  let bytes = 0;
  for (const operation of operations) {
    bytes += operationBytes(operation) + (operation.action === "merge" ? operation.program.source.length : 0);
  }
  return bytes;
}
