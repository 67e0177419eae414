import { type Environment, sleep } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import { AssignedPartition } from "../assigned-partition.js";
import { missingTopic, PARTITION_REVOKED, stillJoining } from "../log-failures.js";
import type { Assignment, Membership } from "../log.js";
import type { GroupSeat, MemoryCluster, MemoryPartition, MemoryTopic } from "./memory-cluster.js";

const FETCH_RETRY_MS = 50;

export interface LogCall {
  readonly kind:
    "ensureTopic" | "describe" | "append" | "read" | "watermarks" | "committed" | "commit" | "fetch";
  readonly topic: string;
  readonly partition?: number;
}

/** The Log through which a member talks to its cluster. */
export interface MemberHost {
  readonly cluster: MemoryCluster;
  readonly environment: Environment;
  readonly members: Set<MemoryMember>;
  /** Whether the member still hears from the cluster. */
  reaches(member: MemoryMember): boolean;
  nextEpoch(): number;
  batchRecords(): number;
  call<T>(call: LogCall, effect: () => T): Promise<T | Failure>;
}

export class MemoryMember implements Membership, GroupSeat {
  failure: Failure | undefined;
  readonly #log: MemberHost;
  readonly #onAssigned: (assignment: Assignment) => void;
  /** Each assignment, with the function that makes it fetch. */
  readonly #held = new Map<AssignedPartition, () => void>();
  #latestGeneration = 0;

  constructor(
    log: MemberHost,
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
      for (const partition of partitions) {
        const source = topic?.partitions[partition];
        if (source) this.#take(generation, source, partition);
      }
    });
  }

  recordsArrived(): void {
    this.#onNode(() => this.#held.forEach((wake) => wake()));
  }

  #onNode(action: () => void): void {
    this.#log.environment.clock.defer(() => {
      if (this.#log.reaches(this)) action();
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
        if (reply instanceof Failure) await sleep(environment.clock, FETCH_RETRY_MS);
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
