import { setMaxListeners } from "node:events";
import { backoffMs, sleep } from "../../model/environment.js";
import type { Failure } from "../../model/failure.js";
import { AssignedPartition } from "../assigned-partition.js";
import { PARTITION_REVOKED, stillJoining } from "../log-failures.js";
import type { Assignment, Membership } from "../log.js";
import { type BrokerConnection, ConnectionSet } from "./broker-connection.js";
import type { KafkaCluster } from "./kafka-cluster.js";
import { errorType, FailureError, failureOf, isPassing } from "./kafka-errors.js";
import { dealPartitions, dealtPartitions, groupProtocol, shapeOf } from "./partition-dealer.js";
import { PartitionFetcher, type TopicView } from "./partition-fetcher.js";
import { commitNote } from "./topic-admin.js";
import type { TopicMetadata } from "./topic-metadata.js";

/** Heartbeats also bring the news of a rebalance. */
const MAX_HEARTBEAT_INTERVAL_MS = 1000;
const HEARTBEATS_PER_TOPIC_CHECK = 5;
const MAX_LEAVE_MS = 2000;
const QUIET_FAILURES = 5;
const GENERATION_ENDED = new Set<unknown>([
  "REBALANCE_IN_PROGRESS",
  "ILLEGAL_GENERATION",
  "UNKNOWN_MEMBER_ID",
]);

export interface Subscription {
  readonly group: string;
  readonly topic: string;
  readonly onAssigned: (assignment: Assignment) => void;
  nextEpoch(): number;
  onLeft(): void;
}

/** The time from one join to the next. Ending it takes back every partition. */
class Generation implements TopicView {
  readonly #end = new AbortController();
  readonly #cluster: KafkaCluster;
  readonly signal = this.#end.signal;
  #refreshing: Promise<void> | undefined;

  constructor(
    cluster: KafkaCluster,
    public topic: TopicMetadata,
    readonly seat: { groupId: string; memberId: string; groupGenerationId: number },
  ) {
    this.#cluster = cluster;
    setMaxListeners(0, this.signal);
  }

  refresh(): Promise<void> {
    return (this.#refreshing ??= this.#cluster
      .freshTopic(this.topic.name)
      .then(
        (topic) => (shapeOf(topic) === shapeOf(this.topic) ? void (this.topic = topic) : this.end()),
        (error) => void (failureOf(error, this.topic.name).code === "NOT_FOUND" && this.end()),
      )
      .finally(() => (this.#refreshing = undefined)));
  }

  end(): void {
    this.#end.abort();
  }
}

/** One member of a consumer group. It heartbeats whatever its partitions do, and joins again after any failure. */
export class GroupMember implements Membership {
  readonly #cluster: KafkaCluster;
  readonly #subscription: Subscription;
  /** A join holds its connection until the whole group has come. */
  readonly #connections: ConnectionSet;
  readonly #leaving = new AbortController();
  #memberId = "";
  #generation: Generation | undefined;
  #fetcher: PartitionFetcher | undefined;
  #failure: Failure | undefined;
  #reported: string | undefined;
  #left: Promise<void> | undefined;

  constructor(cluster: KafkaCluster, subscription: Subscription) {
    this.#cluster = cluster;
    this.#subscription = subscription;
    this.#connections = new ConnectionSet(cluster.settings, cluster.environment);
    this.#failure = stillJoining(subscription.group);
    void this.#run();
  }

  get failure(): Failure | undefined {
    return this.#failure ?? this.#fetcher?.failure;
  }

  leave(): Promise<void> {
    return (this.#left ??= this.#leave());
  }

  async #run(): Promise<void> {
    const { clock, random } = this.#cluster.environment;
    const { signal } = this.#leaving;
    for (let failures = 0; !signal.aborted;) {
      let generation: Generation;
      let partitions: number[];
      try {
        ({ generation, partitions } = await this.#join());
      } catch (error) {
        if (signal.aborted) return;
        if (errorType(error) === "UNKNOWN_MEMBER_ID") this.#memberId = "";
        const routine = isPassing(error) || GENERATION_ENDED.has(errorType(error));
        if (++failures > QUIET_FAILURES || !routine)
          this.#setFailure(failureOf(error, this.#subscription.topic));
        await sleep(clock, backoffMs(random, failures, 20, 1000), signal);
        continue;
      }
      if (signal.aborted) return;
      failures = 0;
      this.#take(generation, partitions);
      await this.#heartbeatThrough(generation);
    }
  }

  async #join(): Promise<{ generation: Generation; partitions: number[] }> {
    const { sessionTimeoutMs, requestTimeoutMs } = this.#cluster.settings;
    const groupId = this.#subscription.group;
    const topic = await this.#cluster.freshTopic(this.#subscription.topic);
    const waitMs = sessionTimeoutMs + requestTimeoutMs;
    const terms = {
      groupId,
      sessionTimeout: sessionTimeoutMs,
      rebalanceTimeout: sessionTimeoutMs,
      protocolType: "consumer",
      groupProtocols: [groupProtocol(topic)],
    };
    return this.#ask(async (coordinator) => {
      const join = () => coordinator.request("JoinGroup", { ...terms, memberId: this.#memberId }, waitMs);
      const { generationId, memberId, members } = await join().catch((error: { memberId?: string }) => {
        // A first join is refused with the id to use.
        if (!error.memberId) throw error as Error;
        this.#memberId = error.memberId;
        return join();
      });
      this.#memberId = memberId;
      const groupAssignment = dealPartitions(members);
      const synced = await coordinator.request(
        "SyncGroup",
        { groupId, generationId, memberId, groupAssignment },
        waitMs,
      );
      return {
        generation: new Generation(this.#cluster, topic, {
          groupId,
          memberId,
          groupGenerationId: generationId,
        }),
        partitions: dealtPartitions(synced.memberAssignment, topic.name),
      };
    });
  }

  #take(generation: Generation, partitions: readonly number[]): void {
    const { group, topic, onAssigned } = this.#subscription;
    const fetcher = new PartitionFetcher(this.#cluster, generation, generation.signal);
    this.#generation = generation;
    this.#fetcher = fetcher;
    this.#setFailure(undefined);
    this.#cluster.environment.logger.info({ group, topic, partitions }, "joined a Kafka group");
    for (const partition of partitions) {
      if (generation.signal.aborted) return;
      const assigned = new AssignedPartition(partition, this.#subscription.nextEpoch(), {
        wake: () => fetcher.wake(),
        commit: (offset) => this.#commit(generation, partition, offset),
      });
      generation.signal.addEventListener("abort", () => assigned.revoke());
      fetcher.add(assigned);
      onAssigned(assigned);
    }
  }

  async #heartbeatThrough(generation: Generation): Promise<void> {
    const { clock } = this.#cluster.environment;
    const { sessionTimeoutMs } = this.#cluster.settings;
    const intervalMs = Math.min(MAX_HEARTBEAT_INTERVAL_MS, sessionTimeoutMs / 4);
    // Unheard for a whole session, the member has lost its partitions, whether or not anyone can tell it so.
    const watchSession = () => clock.after(sessionTimeoutMs, () => generation.end());
    let cancelWatch = watchSession();
    for (let beat = 1; ; beat++) {
      await sleep(clock, intervalMs, generation.signal);
      if (generation.signal.aborted) break;
      if (beat % HEARTBEATS_PER_TOPIC_CHECK === 0) void generation.refresh();
      try {
        await this.#ask((coordinator) => coordinator.request("Heartbeat", generation.seat));
        cancelWatch();
        cancelWatch = watchSession();
        this.#setFailure(undefined);
      } catch (error) {
        if (GENERATION_ENDED.has(errorType(error))) generation.end();
        else if (!isPassing(error)) this.#setFailure(failureOf(error, this.#subscription.topic));
      }
    }
    cancelWatch();
  }

  /** The commit carries its own generation, so the broker refuses one from a partition's former holder. */
  #commit(generation: Generation, partition: number, offset: number): Promise<Failure | undefined> {
    const topic = generation.topic.name;
    const topics = [{ topic, partitions: [{ partition, offset, metadata: commitNote(generation.topic) }] }];
    return this.#cluster.call(topic, async () => {
      try {
        return await this.#ask(async (coordinator) => {
          if (generation.signal.aborted) throw new FailureError(PARTITION_REVOKED);
          return void (await coordinator.request("OffsetCommit", { ...generation.seat, topics }));
        });
      } catch (error) {
        if (errorType(error) === "UNKNOWN_TOPIC_OR_PARTITION") void generation.refresh();
        if (!GENERATION_ENDED.has(errorType(error))) throw error;
        generation.end();
        return PARTITION_REVOKED;
      }
    });
  }

  #ask<T>(ask: (coordinator: BrokerConnection) => Promise<T>): Promise<T> {
    return this.#cluster.withCoordinator(this.#subscription.group, this.#connections, ask);
  }

  /** Logs when trouble starts and when it ends, however long it lasts. */
  #setFailure(failure: Failure | undefined): void {
    if (this.#leaving.signal.aborted) return;
    this.#failure = failure;
    const { logger } = this.#cluster.environment;
    const { group, topic } = this.#subscription;
    const now = this.failure;
    if (now?.code === this.#reported) return;
    if (now) logger.warn({ group, topic, cause: now.message }, "cannot consume from Kafka; trying again");
    else logger.info({ group, topic }, "consuming from Kafka again");
    this.#reported = now?.code;
  }

  async #leave(): Promise<void> {
    const { connections, environment, settings } = this.#cluster;
    const member = { groupId: this.#subscription.group, memberId: this.#memberId };
    this.#leaving.abort();
    this.#generation?.end();
    if (member.memberId !== "") {
      // Only a courtesy, which spares the others a wait for the session to time out.
      const told = new AbortController();
      void this.#cluster
        .withCoordinator(member.groupId, connections, (coordinator) =>
          coordinator.request("LeaveGroup", member),
        )
        .catch(() => undefined)
        .finally(() => told.abort());
      await sleep(environment.clock, Math.min(MAX_LEAVE_MS, settings.requestTimeoutMs), told.signal);
    }
    this.#connections.close();
    this.#subscription.onLeft();
  }
}
