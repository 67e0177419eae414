import type { LogRecord } from "../../mailboxes/log.js";
import type { Provenance } from "../../model/records/dead-letter.js";
import type { Cause } from "../../model/effects.js";
import type { Failure } from "../../model/failure.js";
import type { Operation } from "../../model/operation.js";
import type { LoggedOperation, Once, Refusal, Tenure } from "../ports/store-port.js";
import type { Lineage } from "../topics/consumed-topic.js";
import type { Holder, Page } from "./page.js";

/** Where a record lies, and since when it is in flight. */
export interface Taken {
  readonly page: Page;
  readonly offset: number;
  readonly rank: number | undefined;
  readonly takenAtMs: number;
  /** What it keeps alive beside its page. */
  readonly bytes: number;
}

/** A record that has been taken and is not yet resolved, and that is in no series. */
export class RecordInFlight implements Holder {
  readonly page: Page;
  /** Set once it is on its page. */
  entry = -1;
  readonly offset: number;
  readonly rank: number | undefined;
  /** With a rank: the operation, which is what its dead letter holds. */
  routed: { readonly operation: Operation; readonly observedAtMs: number } | undefined = undefined;
  readonly bytes: number;
  readonly takenAtMs: number;
  readonly uri: string | undefined;
  readonly once: Once | undefined;
  readonly replayOf: Provenance | undefined;
  waitsFor: Holder["waitsFor"];
  heldBy: Failure | undefined = undefined;

  constructor(taken: Taken, waitsFor: Holder["waitsFor"], uri?: string, lineage?: Lineage) {
    this.page = taken.page;
    this.offset = taken.offset;
    this.rank = taken.rank;
    this.bytes = taken.bytes;
    this.takenAtMs = taken.takenAtMs;
    this.waitsFor = waitsFor;
    this.uri = uri;
    this.once = lineage?.once;
    this.replayOf = lineage?.replayOf;
  }

  /** For the dead letter that it may become. */
  get record(): LogRecord {
    return this.page.recordOf(this.entry);
  }

  hold(failure: Failure): void {
    this.heldBy = failure;
  }
}

export interface SettlingTenure extends Tenure {
  readonly fold: boolean;
  settled(entry: OperationInFlight, failure: Failure | undefined): void;
}

export interface Admitted {
  readonly operation: Operation | Refusal;
  readonly observedAtMs: number;
  readonly lineage?: Lineage | undefined;
  readonly cause?: Cause | undefined;
}

/** Such a record that the store-batch actor has been handed. */
export class OperationInFlight extends RecordInFlight implements LoggedOperation {
  readonly tenure: SettlingTenure;
  readonly operation: Operation | Refusal;
  readonly observedAtMs: number;
  readonly cause: Cause | undefined;
  settled = false;

  constructor(tenure: SettlingTenure, taken: Taken, { operation, observedAtMs, lineage, cause }: Admitted) {
    super(taken, "store", operation.address.uri, lineage);
    this.tenure = tenure;
    this.operation = operation;
    this.observedAtMs = observedAtMs;
    this.cause = cause;
    if (taken.rank !== undefined && operation.action !== "refuse") this.routed = { operation, observedAtMs };
  }

  get alone(): boolean {
    return !this.tenure.fold;
  }

  settle(failure: Failure | undefined): void {
    this.tenure.settled(this, failure);
  }
}
