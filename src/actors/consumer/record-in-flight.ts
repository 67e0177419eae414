import type { LogRecord } from "../../mailboxes/log.js";
import type { Provenance } from "../../model/records/dead-letter.js";
import { DeferredUpsert } from "../../model/records/deferred-upsert.js";
import type { Failure } from "../../model/failure.js";
import type { Operation } from "../../model/operation.js";
import type { LoggedOperation, Once, Refusal, Tenure } from "../ports/store-port.js";
import type { Lineage } from "../topics/consumed-topic.js";
import { detached } from "./detached-record.js";
import type { Tracked } from "./offset-tracker.js";

/** A record that has been taken and is not yet resolved. */
export class RecordInFlight implements Tracked<RecordInFlight> {
  earlier: RecordInFlight | undefined = undefined;
  later: RecordInFlight | undefined = undefined;
  /** Kept for the dead letter that it may become. */
  record: LogRecord;
  readonly offset: number;
  readonly bytes: number;
  readonly takenAtMs: number;
  readonly once: Once | undefined;
  readonly replayOf: Provenance | undefined;
  waitsFor: "store" | "dead_letter" | "marker";
  /** The temporary failure that last held it back. */
  heldBy: Failure | undefined = undefined;

  constructor(
    record: LogRecord,
    bytes: number,
    takenAtMs: number,
    waitsFor: RecordInFlight["waitsFor"],
    lineage?: Lineage,
  ) {
    this.record = record;
    this.offset = record.offset;
    this.bytes = bytes;
    this.takenAtMs = takenAtMs;
    this.waitsFor = waitsFor;
    this.once = lineage?.once;
    this.replayOf = lineage?.replayOf;
  }

  get uri(): string | undefined {
    return undefined;
  }

  /** Lets go of the reply that it was fetched in. */
  detach(): void {
    this.record = detached(this.record);
  }

  hold(failure: Failure): void {
    this.heldBy = failure;
  }
}

export interface SettlingTenure extends Tenure {
  readonly fold: boolean;
  settled(entry: OperationInFlight, failure: Failure | undefined): void;
}

/** A record that the store-batch actor has been handed. */
export class OperationInFlight extends RecordInFlight implements LoggedOperation {
  readonly tenure: SettlingTenure;
  readonly operation: Operation | Refusal;
  readonly observedAtMs: number;
  settled = false;

  constructor(
    tenure: SettlingTenure,
    record: LogRecord,
    bytes: number,
    takenAtMs: number,
    decoded: { operation: Operation | Refusal; observedAtMs: number; lineage?: Lineage | undefined },
  ) {
    super(record, bytes, takenAtMs, "store", decoded.lineage);
    this.tenure = tenure;
    this.operation = decoded.operation;
    this.observedAtMs = decoded.observedAtMs;
  }

  override get uri(): string {
    return this.operation.address.uri;
  }

  override detach(): void {
    super.detach();
    const { value } = this.record;
    if (value && this.operation instanceof DeferredUpsert) this.operation.moveTo(value);
  }

  get alone(): boolean {
    return !this.tenure.fold;
  }

  settle(failure: Failure | undefined): void {
    this.tenure.settled(this, failure);
  }
}
