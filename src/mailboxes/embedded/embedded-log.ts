import { mkdirSync } from "node:fs";
import type { Environment } from "../../model/environment.js";
import { Failure, unavailable } from "../../model/failure.js";
import { checkTopicSpec, NO_MEMBERSHIP, nothingAppended, unreadableBatch } from "../log-failures.js";
import type {
  AppendOutcome,
  Assignment,
  Log,
  Membership,
  OutgoingRecord,
  RecordBatch,
  TopicInfo,
  TopicSpec,
  Watermarks,
} from "../log.js";
import { PackedRecords } from "../packed-records.js";
import { encodeBatch } from "../record-batch.js";
import { recordBytes, recordTooLarge } from "../record-size.js";
import { type FolderLock, lockFolder } from "./folder-lock.js";
import { type GroupHost, LocalGroup } from "./local-group.js";
import { LogFile, type TopicState } from "./log-file.js";
import { TopicTable } from "./topic-table.js";

export interface EmbeddedLogOptions {
  /** A folder, made when it is missing. */
  readonly path: string;
  /** Appends to a topic that holds this much are refused for now. */
  readonly maxTopicBytes: number;
  /** How long a topic that no group reads, such as the dead letters, keeps its records. */
  readonly retentionMs: number;
}

/** As on a Kafka broker with its default settings, so that what works here works there. */
const MAX_RECORD_BYTES = 1024 * 1024;
/** A batch is read and removed whole. */
const BATCH_BYTES = 128 * 1024;
const MAX_SWEEP_INTERVAL_MS = 10_000;

export async function openEmbeddedLog(
  options: EmbeddedLogOptions,
  environment: Environment,
): Promise<Log | Failure> {
  let lock: FolderLock | Failure | undefined;
  let failure: Failure;
  try {
    mkdirSync(options.path, { recursive: true });
    lock = await lockFolder(options.path);
    if (lock instanceof Failure) return lock;
    const file = await LogFile.open(options.path, environment.random);
    if (file instanceof LogFile) return new EmbeddedLog(file, lock, options, environment);
    failure = file;
  } catch (error) {
    failure = unavailable(`cannot open the embedded Log at ${options.path}: ${(error as Error).message}`);
  }
  if (!(lock instanceof Failure)) await lock?.release();
  return failure;
}

class EmbeddedLog implements Log {
  readonly #file: LogFile;
  readonly #lock: FolderLock;
  readonly #table: TopicTable;
  readonly #host: GroupHost;
  readonly #retentionMs: number;
  readonly #groups: LocalGroup[] = [];
  #cancelSweep: () => void;
  #closing: Promise<void> | undefined;

  constructor(file: LogFile, lock: FolderLock, options: EmbeddedLogOptions, { clock }: Environment) {
    let epoch = 0;
    this.#file = file;
    this.#lock = lock;
    this.#table = new TopicTable(file, options.path, options.maxTopicBytes);
    this.#host = { clock, table: this.#table, nextEpoch: () => ++epoch, read: this.#read.bind(this) };
    this.#retentionMs = options.retentionMs;
    this.#cancelSweep = this.#scheduleSweep();
  }

  async ensureTopic(spec: TopicSpec): Promise<TopicInfo | Failure> {
    if (spec.keepsConsumed) this.#table.keepingConsumed.add(spec.name);
    const missing = this.#table.get(spec.name) instanceof Failure;
    const failure =
      checkTopicSpec(spec) ?? (missing ? await this.#table.create(spec.name, spec.partitions) : null);
    return failure ?? this.describe(spec.name);
  }

  describe(topic: string): Promise<TopicInfo | Failure> {
    return this.#inspect(topic, ({ partitions, groups }) => ({
      cluster: this.#file.id,
      partitions: partitions.length,
      maxRecordBytes: MAX_RECORD_BYTES,
      retentionMs: groups.length > 0 ? undefined : this.#retentionMs,
    }));
  }

  async append(topic: string, partition: number, records: readonly OutgoingRecord[]): Promise<AppendOutcome> {
    const state = this.#table.partition(topic, partition);
    if (state instanceof Failure) return nothingAppended(state);
    const { batches, count, failure } = this.#encode(topic, records);
    const first = count === 0 ? 0 : await this.#table.append(topic, partition, batches);
    if (first instanceof Failure) return nothingAppended(first);
    for (const group of this.#groups) if (group.topic === topic) group.wake();
    return { offsets: Array.from({ length: count }, (_, index) => first + index), failure, uncertain: 0 };
  }

  refusal(): Failure | undefined {
    return this.#table.diskFailure;
  }

  read(topic: string, partition: number, offset: number, maxBytes: number): Promise<RecordBatch | Failure> {
    return Promise.resolve(this.#read(topic, partition, offset, maxBytes));
  }

  watermarks(topic: string): Promise<Watermarks[] | Failure> {
    return this.#inspect(topic, ({ partitions }) => partitions.map(({ start, end }) => ({ start, end })));
  }

  committed(group: string, topic: string): Promise<(number | undefined)[] | Failure> {
    return this.#inspect(topic, ({ partitions, groups }) => {
      const offsets = groups.find(({ name }) => name === group)?.committed;
      return partitions.map((_, partition) => offsets?.[partition] ?? undefined);
    });
  }

  join(name: string, topic: string, onAssigned: (assignment: Assignment) => void): Membership {
    if (this.#closing) return NO_MEMBERSHIP;
    let group = this.#groups.find((each) => each.name === name && each.topic === topic);
    if (!group) this.#groups.push((group = new LocalGroup(this.#host, name, topic)));
    return group.join(onAssigned);
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  async #close(): Promise<void> {
    this.#cancelSweep();
    await Promise.all([...this.#groups.map((group) => group.close()), this.#table.close()]);
    await this.#file.close();
    await this.#lock.release();
  }

  #inspect<T>(topic: string, view: (state: TopicState) => T): Promise<T | Failure> {
    const state = this.#table.get(topic);
    return Promise.resolve(state instanceof Failure ? state : view(state));
  }

  /** Encodes the records before the first that is too large. */
  #encode(topic: string, records: readonly OutgoingRecord[]) {
    const nowMs = this.#host.clock.nowMs();
    const batches: Buffer[] = [];
    let failure: Failure | undefined;
    let start = 0;
    let count = 0;
    let bytes = 0;
    for (const record of records) {
      const size = recordBytes(record);
      if (size > MAX_RECORD_BYTES) {
        failure = recordTooLarge(topic, size, MAX_RECORD_BYTES);
        break;
      }
      count++;
      if ((bytes += size) < BATCH_BYTES) continue;
      batches.push(encodeBatch(records.slice(start, count), nowMs));
      start = count;
      bytes = 0;
    }
    if (start < count) batches.push(encodeBatch(records.slice(start, count), nowMs));
    return { batches, count, failure };
  }

  #read(topic: string, partition: number, offset: number, maxBytes: number): RecordBatch | Failure {
    const state = this.#table.partition(topic, partition);
    if (state instanceof Failure) return state;
    const parts: PackedRecords[] = [];
    let nextOffset = Math.max(offset, state.start);
    let bytes = 0;
    try {
      for (const batch of this.#file.batches(topic, partition, nextOffset)) {
        if (batch.nextOffset > state.end) break;
        parts.push(batch.unpack());
        bytes += batch.bytes.length;
        nextOffset = batch.nextOffset;
        if (bytes >= maxBytes) break;
      }
    } catch (error) {
      if (parts.length === 0) return unreadableBatch(topic, partition, nextOffset, error);
    }
    return { records: PackedRecords.join(parts, offset), nextOffset };
  }

  #scheduleSweep(): () => void {
    const { clock } = this.#host;
    return clock.after(Math.min(MAX_SWEEP_INTERVAL_MS, this.#retentionMs), () => {
      this.#cancelSweep = this.#scheduleSweep();
      void this.#table.sweep(clock.nowMs() - this.#retentionMs);
    });
  }
}
