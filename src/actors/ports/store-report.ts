import type { Document } from "../../model/document.js";
import type { Timer } from "../../model/effects.js";
import type { Failure } from "../../model/failure.js";
import type { Sequence } from "../../model/operation.js";

export interface MarkReport {
  readonly source: string;
  readonly sequence: Sequence;
  readonly rank: number;
  readonly atMs: number;
  readonly failed: number;
}

export interface AddressReport {
  readonly uri: string;
  /** A state of the address chart, or `passive` when no actor is live. */
  readonly state: string;
  readonly mailbox: number;
  readonly operations: number;
  readonly commits: number;
  readonly conflicts: number;
  /** Operations a second, of late. */
  readonly rate: number;
  /** When it last ended a run. */
  readonly activeAtMs: number | undefined;
  /** Of the copy that it holds, in hex. */
  readonly revision: string | undefined;
  readonly marks: readonly MarkReport[];
  readonly lastFailure: Failure | undefined;
  readonly timers: readonly Timer[];
  readonly document: Document | undefined;
}

export type AddressOrder = "operations" | "rate" | "mailbox" | "commits" | "conflicts";

/** Totals since the process started. */
export const newCounters = () => ({
  operations: 0,
  commits: 0,
  conflicts: 0,
  verifications: 0,
  ghosts: 0,
  duplicates: 0,
  loadCalls: 0,
  loadedDocuments: 0,
  commitCalls: 0,
  committedDocuments: 0,
  retiredActors: 0,
});

export type StoreCounters = ReturnType<typeof newCounters>;

export interface StoreReport {
  readonly store: string;
  /** A state of the store-batch chart. */
  readonly state: string;
  readonly queue: {
    operations: number;
    bytes: number;
    maxOperations: number;
    maxBytes: number;
    logged: number;
  };
  readonly window: { size: number; max: number; inFlight: number; waiting: number };
  readonly actors: { live: number; busy: number; cachedBytes: number };
  readonly counters: Readonly<StoreCounters>;
  readonly lastFailure: Failure | undefined;
}
