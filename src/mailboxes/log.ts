import type { Failure } from "../model/failure.js";
import type { PackedRecords } from "./packed-records.js";

export type { LogRecord } from "./packed-records.js";

export interface OutgoingRecord {
  readonly key: Buffer | null;
  readonly value: Buffer | null;
  readonly headers?: Readonly<Record<string, Buffer | string>> | undefined;
  /** The record's timestamp, where that is not the time of the append. */
  readonly timeMs?: number | undefined;
}

/** Committed records in offset order. Offsets have gaps, so `nextOffset` says how far the batch reaches. */
export interface RecordBatch {
  readonly records: PackedRecords;
  readonly nextOffset: number;
}

export interface AppendOutcome {
  /** The offsets of the first records, which are durable. */
  readonly offsets: readonly number[];
  /** Why the others are not. It is not retryable when the first of them is at fault, by its size. */
  readonly failure?: Failure | undefined;
  /** How many of the others, from their start, may be in the Log all the same. The rest were never sent. */
  readonly uncertain: number;
}

export interface TopicSpec {
  readonly name: string;
  readonly partitions: number;
  /** Undefined leaves it to the broker. */
  readonly replicationFactor: number | undefined;
  /** No record stands in for an earlier one of its key, so appends are refused while the topic is seen to be compacted. */
  readonly keepsEveryRecord?: boolean;
  /** People read it too. So a Log that removes what is consumed leaves that until it expires, or its room is needed. */
  readonly keepsConsumed?: boolean;
}

export interface TopicInfo {
  /** Names the cluster, or the embedded Log's folder, for as long as it keeps its data. */
  readonly cluster: string;
  readonly partitions: number;
  /** The most that one record's key, value and headers may add up to. */
  readonly maxRecordBytes: number;
  /** Undefined when records are kept for good. */
  readonly retentionMs: number | undefined;
}

/** The first offset still held, and the one after the last that a consumer may read. */
export interface Watermarks {
  readonly start: number;
  readonly end: number;
}

/** One partition, ours for one epoch. It delivers nothing until `start`. */
export interface Assignment {
  readonly partition: number;
  /** Rises with each assignment in this process. */
  readonly epoch: number;
  /** Aborts when the partition is taken away. From then on nothing is delivered and no commit is sent. */
  readonly signal: AbortSignal;
  /** Delivers from that offset on. It may be called again to move. */
  start(offset: number, receiver: Receiver): void;
  /** At most one more batch arrives after a pause. The member stays in its group however long that lasts. */
  pause(): void;
  resume(): void;
  /** Stores the group's next offset to read. */
  commit(offset: number): Promise<Failure | undefined>;
}

export interface Receiver {
  batch(batch: RecordBatch): void;
  /** The position is outside the watermarks. Delivery has stopped; nothing was skipped and nothing committed. */
  outOfRange(position: number, watermarks: Watermarks): void;
}

export interface Membership {
  /** Why this member is not consuming. The driver keeps trying by itself. */
  readonly failure: Failure | undefined;
  /** Aborts the assignments and leaves the group. Commit first. */
  leave(): Promise<void>;
}

/** Durable, partitioned topics. No call rejects, and each ends within the driver's own time limit. */
export interface Log {
  /** Creates the topic when it is missing, and never alters one that exists. */
  ensureTopic(spec: TopicSpec): Promise<TopicInfo | Failure>;
  /** A missing topic is NOT_FOUND. */
  describe(topic: string): Promise<TopicInfo | Failure>;
  /**
   * Appends in order, after the records of every earlier call for that partition, and waits for all in-sync
   * replicas. The driver joins small calls and splits large ones. It never stores a record twice.
   */
  append(topic: string, partition: number, records: readonly OutgoingRecord[]): Promise<AppendOutcome>;
  /** Why appends to the topic are being turned away, though the Log can be reached. It waits for nothing. */
  refusal?(topic: string): Failure | undefined;
  /** Reads outside any group, from the first record held at or after `offset`. At the end the batch is empty. */
  read(topic: string, partition: number, offset: number, maxBytes: number): Promise<RecordBatch | Failure>;
  /** By partition. */
  watermarks(topic: string): Promise<Watermarks[] | Failure>;
  /** By partition, the first offset with that timestamp or a later one, or else the end. Only where there is an index. */
  offsetsByTime?(topic: string, timeMs: number): Promise<number[] | Failure>;
  /** By partition; undefined where the group has committed nothing. */
  committed(group: string, topic: string): Promise<(number | undefined)[] | Failure>;
  /** A partition's earlier assignment in this process is aborted before it is assigned again. */
  join(group: string, topic: string, onAssigned: (assignment: Assignment) => void): Membership;
  close(): Promise<void>;
}
