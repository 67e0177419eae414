import type { PackedRecords } from "../../mailboxes/packed-records.js";
import type { Address } from "../../model/address.js";
import type { Failure } from "../../model/failure.js";
import type { Operation } from "../../model/operation.js";
import type { Decoded } from "./decoded.js";

/** What a router makes of one record. */
export type Yield =
  /** The record goes on to the decoder. */
  | { readonly kind: "passes" }
  | Extract<Decoded, { kind: "nothing" | "bad" }>
  /** That stretch of the batch's operations. An operation's **rank** is its place in it. */
  | {
      readonly kind: "operations";
      readonly from: number;
      readonly to: number;
      readonly observedAtMs: number;
      readonly movesNoClock: boolean | undefined;
    };

export interface RoutedBatch {
  /** For the first of the records that were offered, and at least one. */
  readonly yields: readonly Yield[];
  readonly operations: {
    /** What they weigh in memory. */
    readonly bytes: number;
    addressAt(index: number): Address;
    /** Valid for the Store. Its document keeps the whole batch alive. */
    at(index: number): Operation;
  };
}

export interface RouteRequest {
  readonly records: PackedRecords;
  readonly from: number;
  readonly to: number;
  readonly partition: number;
  /** Each record has this many times Lua's time limit. */
  readonly timeLimits: number;
  /** Asked when the batch's turn has come. */
  mayStart(): boolean;
  /** Called in each turn of the event loop in which Lua works on the batch. */
  readonly onTurn?: (() => void) | undefined;
}

/** Runs a source's Lua over its records. */
export interface Router {
  /** A failure is an outage, after which the same records are offered again. Undefined when it might not start. */
  route(request: RouteRequest): Promise<RoutedBatch | Failure | undefined>;
}
