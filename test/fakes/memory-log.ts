import { AssignedPartition } from "../../src/mailboxes/assigned-partition.js";
import {
  checkTopicSpec,
  LOG_CLOSED,
  missingPartition,
  missingTopic,
  NO_MEMBERSHIP,
  nothingAppended,
  PARTITION_REVOKED,
  stillJoining,
} from "../../src/mailboxes/log-failures.js";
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
} from "../../src/mailboxes/log.js";
import { recordBytes, recordTooLarge } from "../../src/mailboxes/record-size.js";
import type { Clock, Environment } from "../../src/model/environment.js";
import { Failure, unavailable } from "../../src/model/failure.js";
import { type GroupSeat, MemoryCluster, type MemoryPartition, type MemoryTopic } from "./memory-cluster.js";

export { MemoryCluster };

export interface LogCall {
  readonly kind:
    "ensureTopic" | "describe" | "append" | "read" | "watermarks" | "committed" | "commit" | "fetch";
  readonly topic: string;
  readonly partition?: number;
}

export interface LogFault {
  /** Before the call reaches the cluster. */
  readonly delayMs?: number;
  readonly replyDelayMs?: number;
  /** `refused` is known to have had no effect. The caller cannot tell the two losses apart. */
  readonly fate?: "refused" | "request-lost" | "reply-lost";
}

const INJECTED = unavailable("the cluster did not answer");
const FETCH_RETRY_MS = 50;

function later(clock: Clock, delayMs: number | undefined): Promise<void> {
  return new Promise((resolve) => (delayMs ? clock.after(delayMs, resolve) : clock.defer(resolve)));
}

/**
 * One node's client of a `MemoryCluster`. Requests travel on the cluster's clock, so they land even when their node
 * has crashed. Replies and deliveries travel on the node's, so stopping that clock freezes the node.
 */
export class MemoryLog implements Log {
  /** Asked once for each call and each fetch. */
  faults: ((call: LogCall) => LogFault | undefined) | undefined;
  readonly members = new Set<MemoryMember>();
  readonly #lastAppends = new Map<string, Promise<unknown>>();
  #state: "open" | "closed" | "crashed" = "open";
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
    const send = async (): Promise<AppendOutcome> => {
      const call = { kind: "append", topic, partition } as const;
      const fault = this.faults?.(call) ?? {};
      const outcome = await this.call(call, () => this.#store(topic, partition, records), fault);
      if (!(outcome instanceof Failure)) return outcome;
      const lost = outcome === INJECTED && fault.fate !== "refused";
      return { offsets: [], failure: outcome, uncertain: lost ? records.length : 0 };
    };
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
    if (this.#state !== "open") return NO_MEMBERSHIP;
    this.members.add(member);
    this.cluster.fetchers.add(member);
    this.cluster.seat(member);
    return member;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#lastAppends.values()]);
    await Promise.all([...this.members].map((member) => member.leave()));
    this.#state = "closed";
  }

  /** The session times out unnoticed: others get this node's partitions, while it still receives their records. */
  expel(): void {
    for (const member of this.members) this.cluster.unseat(member);
  }

  /** An expelled node finds out: its assignments abort, and it joins again. */
  rejoin(): void {
    for (const member of this.members) this.cluster.seat(member);
  }

  /** Nothing more is answered or delivered. Its groups find out after the session timeout. */
  crash(sessionTimeoutMs = 0): void {
    this.#state = "crashed";
    for (const member of this.members) this.cluster.fetchers.delete(member);
    this.cluster.environment.clock.after(sessionTimeoutMs, () => this.expel());
  }

  get crashed(): boolean {
    return this.#state === "crashed";
  }

  nextEpoch(): number {
    return ++this.#epoch;
  }

  batchRecords(): number {
    return Math.max(1, this.cluster.options.batchRecords?.() ?? 500);
  }

  /** One round trip. */
  async call<T>(call: LogCall, effect: () => T, fault = this.faults?.(call) ?? {}): Promise<T | Failure> {
    if (this.#state === "closed") return LOG_CLOSED;
    if (this.crashed) return new Promise(() => {});
    await later(this.cluster.environment.clock, fault.delayMs);
    const reply = fault.fate === "refused" || fault.fate === "request-lost" ? INJECTED : effect();
    await later(this.environment.clock, fault.replyDelayMs);
    if (this.crashed) return new Promise(() => {});
    return fault.fate ? INJECTED : reply;
  }

  #byPartition<T>(call: LogCall, describe: (found: MemoryPartition, partition: number) => T) {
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

class MemoryMember implements Membership, GroupSeat {
  failure: Failure | undefined;
  readonly #log: MemoryLog;
  readonly #onAssigned: (assignment: Assignment) => void;
  /** Each assignment, with the function that makes it fetch. */
  readonly #held = new Map<AssignedPartition, () => void>();
  #latestGeneration = 0;

  constructor(
    log: MemoryLog,
    readonly group: string,
    readonly topic: string,
    onAssigned: (assignment: Assignment) => void,
  ) {
    this.#log = log;
    this.#onAssigned = onAssigned;
    this.failure = stillJoining(group);
  }

  leave(): Promise<void> {
    this.#log.members.delete(this);
    this.#log.cluster.fetchers.delete(this);
    this.#revokeAll();
    this.#log.cluster.unseat(this);
    return Promise.resolve();
  }

  revoke(): void {
    this.#onNode(() => this.#revokeAll());
  }

  assign(generation: number, topic: MemoryTopic | undefined, partitions: number[]): void {
    this.#latestGeneration = generation;
    this.#onNode(() => {
      if (generation !== this.#latestGeneration) return;
      this.#revokeAll();
      this.failure = topic ? undefined : missingTopic(this.topic);
      for (const partition of partitions) this.#take(generation, topic!.partitions[partition]!, partition);
    });
  }

  recordsArrived(): void {
    this.#onNode(() => this.#held.forEach((wake) => wake()));
  }

  #onNode(action: () => void): void {
    this.#log.environment.clock.defer(() => {
      if (!this.#log.crashed && this.#log.members.has(this)) action();
    });
  }

  #revokeAll(): void {
    for (const assigned of this.#held.keys()) assigned.revoke();
    this.#held.clear();
  }

  #take(generation: number, source: MemoryPartition, partition: number): void {
    const { cluster, environment } = this.#log;
    const { group, topic } = this;
    let fetching = false;
    const fetch = async (): Promise<void> => {
      fetching = true;
      for (let from = assigned.wanted; from && from.offset !== source.end; from = assigned.wanted) {
        const { offset } = from;
        const reply = await this.#log.call({ kind: "fetch", topic, partition }, () =>
          offset < source.start || offset > source.end
            ? { start: source.start, end: source.end }
            : source.read(offset, Infinity, this.#log.batchRecords()),
        );
        if (reply instanceof Failure) await later(environment.clock, FETCH_RETRY_MS);
        else if ("records" in reply) assigned.deliver(from, reply);
        else assigned.outOfRange(from, reply);
      }
      fetching = false;
    };
    const wake = (): void => void (fetching || fetch());
    const commit = (offset: number) =>
      this.#log.call({ kind: "commit", topic, partition }, () => {
        if (!cluster.isCurrent(this, generation)) return PARTITION_REVOKED;
        cluster.setCommittedOffset(group, topic, partition, offset);
        cluster.onCommit?.(group, topic, partition, offset);
        return undefined;
      });
    const assigned = new AssignedPartition(partition, this.#log.nextEpoch(), { wake, commit });
    this.#held.set(assigned, wake);
    this.#onAssigned(assigned);
  }
}
