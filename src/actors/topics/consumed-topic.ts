import type { Log, LogRecord } from "../../mailboxes/log.js";
import type { Address } from "../../model/address.js";
import type { Document } from "../../model/document.js";
import type { Failure } from "../../model/failure.js";
import type { Program } from "../../model/operation.js";
import type { Decoded } from "./decoded.js";
import type { Router } from "./router.js";

export type { Decoded, Lineage } from "./decoded.js";

export interface PartitionPlace {
  readonly partition: number;
  /** How many the topic has. */
  readonly partitions: number;
}

export interface RecordDecoder {
  /** It sees each record first, and only those that it passes are decoded. */
  readonly router?: Router | undefined;
  /** A promise costs a turn of the event loop, so give one only when there is something to wait for. */
  decode(record: LogRecord, place?: PartitionPlace): Decoded | Promise<Decoded>;
  /** `decode` never waits, and gives the same for a record each time. So an operation need not be kept. */
  readonly repeatable?: boolean;
  /**
   * Only on a decoder whose records with one key all go to one address, at their own time. It is the short way to the
   * document of a record whose key has been seen, if that is a Merge by the program or, with none, an Upsert. The
   * document holds only until the next call. Undefined leaves the record to `decode`.
   */
  readonly documentFor?:
    ((address: Address, program: Program | undefined, value: Buffer) => Document | undefined) | undefined;
}

export interface Marker extends PartitionPlace {
  /** How often it has been forwarded so far. */
  readonly hops: number;
}

/** How a source whose records can set timers keeps its stream time. */
export interface SourceTime {
  readonly latenessMs: number;
  /** Given exactly when records carry their own time: a partition stands at the wall clock only after so long with none. */
  readonly idleMs: number | undefined;
  /** All of a document's records come in one partition. */
  readonly keyed: boolean;
}

/** A topic whose records become operations on one Store: the Store's own Log, or a source. */
export interface ConsumedTopic {
  readonly origin: "log" | "source";
  /** Of the Store or the source. */
  readonly name: string;
  readonly log: Log;
  readonly topic: string;
  readonly group: string;
  /** Its group is meant to apply the whole topic, whichever others have read it into this Store. */
  readonly afresh?: boolean | undefined;
  readonly fold: boolean;
  readonly decoder: RecordDecoder;
  readonly time?: SourceTime | undefined;
  /** By partition, where a new group begins, if not at the start. */
  readonly firstOffsets?: (() => Promise<number[] | Failure>) | undefined;
  /** Every record before the marker is resolved. A failure holds the offset, and this is called again. */
  passMarker(marker: Marker): Promise<Failure | undefined>;
  /** This process holds the partition until the signal aborts. */
  assigned?(partition: number, signal: AbortSignal): void;
}
