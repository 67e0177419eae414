import type { Failure } from "../../model/failure.js";
import type { Stop } from "./partition-registry.js";

/** What keeps the committed offset from moving on. */
export interface Blocker {
  readonly waitsFor:
    "store" | "dead_letter" | "marker" | "decoder" | "feed" | "relay" | "window" | "commit" | "start";
  readonly offset?: number | undefined;
  readonly uri?: string | undefined;
  readonly waitedMs: number;
  /** Undefined while the wait is an ordinary one. */
  readonly failure?: Failure | undefined;
}

export interface Progress {
  readonly committedOffset: number | undefined;
  /** Every record below it is resolved. */
  readonly resolvedOffset?: number | undefined;
  /** Records taken since the partition last started. */
  readonly taken?: number | undefined;
  readonly inFlight: number;
  readonly inFlightBytes: number;
  readonly readAheadBytes: number;
  readonly blocker?: Blocker | undefined;
}

export interface PartitionReport extends Progress {
  readonly store: string;
  readonly origin: "log" | "source";
  readonly name: string;
  readonly topic: string;
  readonly group: string;
  readonly partition: number;
  /** A state of the partition chart or its supervisor, or `elsewhere` when this process does not hold the partition. */
  readonly state: string;
  readonly epoch?: number | undefined;
  readonly generation?: number | undefined;
  readonly endOffset: number | undefined;
  /** From the committed offset to the end. */
  readonly lag: number | undefined;
  readonly stop?: Stop | undefined;
}

/** Totals since the process started, over a Store's Log and its sources. */
export interface LogCounters {
  accepted: number;
  /** Redelivered records that a mark skipped count too. */
  applied: number;
  deadLetters: number;
  replayed: number;
  markers: number;
  /** Records of other producers that lay on another partition than their address hashes to. */
  misplaced: number;
}
