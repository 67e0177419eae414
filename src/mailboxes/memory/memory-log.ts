import type { Environment } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import {
  checkTopicSpec,
  LOG_CLOSED,
  missingPartition,
  missingTopic,
  NO_MEMBERSHIP,
  nothingAppended,
} from "../log-failures.js";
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
import { recordBytes, recordTooLarge } from "../record-size.js";
import type { MemoryCluster, MemoryPartition } from "./memory-cluster.js";
import { type LogCall, type MemberHost, MemoryMember } from "./memory-member.js";

/** One process's client of a `MemoryCluster`. Requests travel on the cluster's clock, and replies and deliveries on its own. */
export class MemoryLog implements Log, MemberHost {
  readonly members = new Set<MemoryMember>();
  readonly #lastAppends = new Map<string, Promise<unknown>>();
  protected closed = false;
  #epoch = 0;

  constructor(
    readonly cluster: MemoryCluster,
    readonly environment: Environment = cluster.environment,
  ) {}

  ensureTopic(spec: TopicSpec): Promise<TopicInfo | Failure> {
    return this.call({ kind: "ensureTopic", topic: spec.name }, () => {
      const failure = checkTopicSpec(spec);
      if (!failure) this.cluster.createTopic(spec.name, spec.partitions);
      return failure ?? this.#info(spec.name);
    });
  }

  describe(topic: string): Promise<TopicInfo | Failure> {
    return this.call({ kind: "describe", topic }, () => this.#info(topic));
  }

  append(topic: string, partition: number, records: readonly OutgoingRecord[]): Promise<AppendOutcome> {
    const send = (): Promise<AppendOutcome> =>
      this.send(
        { kind: "append", topic, partition },
        () => this.#store(topic, partition, records),
        records.length,
      );
    const name = `${topic}/${partition}`;
    const sent = this.#lastAppends.get(name)?.then(send) ?? send();
    this.#lastAppends.set(name, sent);
    return sent;
  }

  read(topic: string, partition: number, offset: number, maxBytes: number): Promise<RecordBatch | Failure> {
    return this.call({ kind: "read", topic, partition }, () => {
      const found = this.#partition(topic, partition);
      return found instanceof Failure ? found : found.read(offset, maxBytes, this.batchRecords());
    });
  }

  watermarks(topic: string): Promise<Watermarks[] | Failure> {
    return this.#byPartition({ kind: "watermarks", topic }, ({ start, end }) => ({ start, end }));
  }

  committed(group: string, topic: string): Promise<(number | undefined)[] | Failure> {
    return this.#byPartition({ kind: "committed", topic }, (_, partition) =>
      this.cluster.committedOffset(group, topic, partition),
    );
  }

  join(group: string, topic: string, onAssigned: (assignment: Assignment) => void): Membership {
    const member = new MemoryMember(this, group, topic, onAssigned);
    if (this.closed) return NO_MEMBERSHIP;
    this.members.add(member);
    this.cluster.fetchers.add(member);
    this.cluster.seat(member);
    return member;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#lastAppends.values()]);
    await Promise.all([...this.members].map((member) => member.leave()));
    this.closed = true;
  }

  reaches(member: MemoryMember): boolean {
    return this.members.has(member);
  }

  nextEpoch(): number {
    return ++this.#epoch;
  }

  batchRecords(): number {
    return Math.max(1, this.cluster.options.batchRecords?.() ?? 500);
  }

  /** One round trip. */
  async call<T>(_call: LogCall, effect: () => T): Promise<T | Failure> {
    if (this.closed) return LOG_CLOSED;
    await new Promise<void>((resolve) => this.cluster.environment.clock.defer(resolve));
    const reply = effect();
    await new Promise<void>((resolve) => this.environment.clock.defer(resolve));
    return reply;
  }

  /** The round trip of an append of so many records. */
  protected async send(call: LogCall, effect: () => AppendOutcome, _records: number): Promise<AppendOutcome> {
    const outcome = await this.call(call, effect);
    return outcome instanceof Failure ? nothingAppended(outcome) : outcome;
  }

  #byPartition<T>(
    call: LogCall,
    describe: (found: MemoryPartition, partition: number) => T,
  ): Promise<T[] | Failure> {
    const { topic } = call;
    return this.call(
      call,
      () => this.cluster.topics.get(topic)?.partitions.map(describe) ?? missingTopic(topic),
    );
  }

  #partition(topic: string, partition: number): MemoryPartition | Failure {
    const found = this.cluster.topics.get(topic);
    return found ? (found.partitions[partition] ?? missingPartition(topic, partition)) : missingTopic(topic);
  }

  #info(topic: string): TopicInfo | Failure {
    const { name = "memory", retentionMs } = this.cluster.options;
    const partitions = this.cluster.topics.get(topic)?.partitions.length;
    if (partitions === undefined) return missingTopic(topic);
    return { cluster: name, partitions, maxRecordBytes: this.#maxRecordBytes, retentionMs };
  }

  get #maxRecordBytes(): number {
    return this.cluster.options.maxRecordBytes ?? 1024 * 1024;
  }

  #store(topic: string, partition: number, records: readonly OutgoingRecord[]): AppendOutcome {
    const found = this.#partition(topic, partition);
    if (found instanceof Failure) return nothingAppended(found);
    const large = records.find((record) => recordBytes(record) > this.#maxRecordBytes);
    return {
      offsets: this.cluster.produce(
        topic,
        partition,
        large ? records.slice(0, records.indexOf(large)) : records,
      ),
      failure: large && recordTooLarge(topic, recordBytes(large), this.#maxRecordBytes),
      uncertain: 0,
    };
  }
}
