// No other program can reach an embedded Log, so Sluice itself appends to the topics that its sources read there, and
// shows those that it fills. Only the topics that the configuration names can be reached. It never names the Store's own
// Log or its dead letters, whose records a caller must not be able to forge or read.

import type { Log, LogRecord, TopicSpec, Watermarks } from "../../mailboxes/log.js";
import { Failure } from "../../model/failure.js";
import { markerHops } from "../../model/records/marker.js";
import { partitionOf } from "../../model/records/partitioner.js";
import type { SentRecord } from "../../model/wire/topic-records.js";
import { publish } from "./publish.js";

export interface LocalTopicSpec extends TopicSpec {
  /** A source reads it, so it takes records from callers. */
  readonly hasSource: boolean;
}

export interface RecordPlace {
  readonly partition: number;
  readonly offset: number;
}

export interface TopicPage {
  readonly records: readonly { readonly partition: number; readonly record: LogRecord }[];
  /** By partition, the offset to read next. */
  readonly next: readonly number[];
  /** Records that were removed before they could be read. */
  readonly missed: number;
  readonly caughtUp: boolean;
}

/** What is read from one partition for a page. A batch is read whole, so one that is larger goes over. */
const READ_BYTES = 256 * 1024;
const PARTITIONS_IN_A_PAGE = 8;

export class LocalTopic {
  constructor(
    readonly log: Log,
    readonly spec: LocalTopicSpec,
  ) {}

  /**
   * A key decides the partition, as in Kafka's Java client. Records with none all go to the first, and so keep their
   * order: one process consumes them all, and spreading them would gain nothing.
   */
  async append(records: readonly (SentRecord | Failure)[]): Promise<(RecordPlace | Failure)[] | Failure> {
    const info = await this.log.ensureTopic(this.spec);
    if (info instanceof Failure) return info;
    const placed = records.map((record) =>
      record instanceof Failure
        ? record
        : { ...record, partition: record.key ? partitionOf(record.key, info.partitions) : 0 },
    );
    const outcomes = await publish({ log: this.log, outage: (failure) => failure }, this.spec.name, placed);
    return outcomes.map((offset, at) =>
      offset instanceof Failure
        ? offset
        : { partition: (placed[at] as { partition: number }).partition, offset },
    );
  }

  /** Each partition's records in order, and among partitions the earliest first. Markers are left out. */
  async page(from: readonly number[] | "start" | "end", limit: number): Promise<TopicPage | Failure> {
    const watermarks = await this.log.watermarks(this.spec.name);
    if (watermarks instanceof Failure) return watermarks;
    const asked = watermarks.map((held, partition) =>
      typeof from === "string" ? held[from] : (from[partition] ?? 0),
    );
    const next = watermarks.map(({ start }, partition) => Math.max(start, asked[partition] ?? 0));
    const missed = sum(next) - sum(asked);
    const lanes = [];
    for (const partition of partitionsToRead(next, watermarks)) {
      const batch = await this.log.read(this.spec.name, partition, next[partition] ?? 0, READ_BYTES);
      if (batch instanceof Failure) return batch;
      lanes.push({ partition, unread: [...batch.records].reverse(), end: batch.nextOffset });
    }
    const records = [];
    while (records.length < limit) {
      const headMs = lanes.map(({ unread }) => unread.at(-1)?.timestampMs ?? Infinity);
      const lane = lanes[headMs.indexOf(Math.min(...headMs))];
      const record = lane?.unread.pop();
      if (!lane || !record) break;
      if (markerHops(record) === undefined) records.push({ partition: lane.partition, record });
    }
    for (const { partition, unread, end } of lanes) next[partition] = unread.at(-1)?.offset ?? end;
    return { records, next, missed, caughtUp: watermarks.every(({ end }, at) => (next[at] ?? 0) >= end) };
  }
}

/** The choice starts further round as the reader moves on, so that no partition waits for good behind busy ones. */
function partitionsToRead(next: readonly number[], watermarks: readonly Watermarks[]): number[] {
  const behind = watermarks.flatMap(({ end }, partition) => ((next[partition] ?? 0) < end ? partition : []));
  const first = behind.length > PARTITIONS_IN_A_PAGE ? sum(next) % behind.length : 0;
  return [...behind.slice(first), ...behind.slice(0, first)].slice(0, PARTITIONS_IN_A_PAGE);
}

const sum = (numbers: readonly number[]): number => numbers.reduce((total, each) => total + each, 0);
