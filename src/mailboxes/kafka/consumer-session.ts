import type { Consumer } from "kafkajs";
import { sleep } from "../../model/environment.js";
import { backoffMs } from "../../model/retry.js";
import { type Failure, unavailable } from "../../model/failure.js";
import { PARTITION_REVOKED } from "../log-failures.js";
import { KafkaClient } from "./kafka-client.js";
import { errorType, FailureError, failureOf, isPassing, isUnanswered, NotYetError } from "./kafka-errors.js";
import { type ConsumerGroup, hookGroup } from "./kafkajs-internals.js";
import type { FetchedBatch } from "./kafkajs-records.js";
import { partitionDealer } from "./partition-dealer.js";
import { type FetcherOwner, PartitionFetcher } from "./partition-fetcher.js";
import type { Subscription } from "./subscription.js";
import { NoteLookups } from "./commit-note.js";

const PARTITION_BYTES = 1024 * 1024;
const FETCH_BYTES = 4 * PARTITION_BYTES;
/** A poll ends when a record arrives. But a partition that resumes must wait it out, so a pause shortens it. */
const WAIT_MS = { flowing: 500, longPaused: 100, justPaused: 10 } as const;
const JUST_PAUSED_MS = 1000;
/** Heartbeats also bring the news of a rebalance. */
const MAX_HEARTBEAT_INTERVAL_MS = 1000;
/** Added partitions are noticed this soon. */
const METADATA_AGE_MS = 5000;
const CONCURRENT_BATCHES = 16;
const MAX_LEAVE_MS = 2000;
const QUIET_FETCH_FAILURES = 3;
const JOIN_ENDED = new Set<unknown>(["REBALANCE_IN_PROGRESS", "ILLEGAL_GENERATION", "UNKNOWN_MEMBER_ID"]);

export interface SessionListener {
  joined(): void;
  /** The coordinator has answered a heartbeat. */
  heard(): void;
  /** It has not answered one. */
  unheard(failure: Failure): void;
  ended(cause: unknown): void;
}

/** The life of one kafkajs consumer, through its rebalances, until it crashes, is cut off, or is ended. */
export class ConsumerSession {
  readonly #subscription: Subscription;
  readonly #listener: SessionListener;
  readonly #client: KafkaClient<Consumer>;
  readonly #heartbeatMs: number;
  readonly #ending = new AbortController();
  readonly #fetchers = new Map<number, PartitionFetcher>();
  #group: ConsumerGroup | undefined;
  /** From a join until the next one starts. */
  #join: AbortController | undefined;
  #partitionsAtJoin = 0;
  #heardAtMs = 0;
  #fetchFailures = 0;
  #fetchFailure: Failure | undefined;

  constructor(subscription: Subscription, listener: SessionListener) {
    const { settings, group, topic } = subscription;
    this.#subscription = subscription;
    this.#listener = listener;
    this.#heartbeatMs = Math.min(MAX_HEARTBEAT_INTERVAL_MS, settings.sessionTimeoutMs / 4);
    this.#client = new KafkaClient(subscription, topic, (kafka) =>
      kafka.consumer({
        groupId: group,
        partitionAssigners: [() => partitionDealer(topic, () => this.#joining())],
        sessionTimeout: settings.sessionTimeoutMs,
        rebalanceTimeout: settings.sessionTimeoutMs,
        heartbeatInterval: this.#heartbeatMs,
        metadataMaxAge: METADATA_AGE_MS,
        maxBytesPerPartition: PARTITION_BYTES,
        maxBytes: FETCH_BYTES,
        allowAutoTopicCreation: false,
        retry: {
          retries: 8,
          initialRetryTime: 20,
          maxRetryTime: 500,
          restartOnFailure: () => Promise.resolve(false),
        },
      }),
    );
    hookGroup(this.#client.cluster, {
      started: (inner) => (this.#group = inner),
      waitMs: () => this.#waitMs(),
      fetched: ({ partition, rawMessages }) => {
        this.#fetchFailures = 0;
        this.#fetchers.get(partition)?.seen(rawMessages.length === 0);
      },
      fetchFailed: (error) => this.#fetchFailed(error),
      heartbeatFailed: (error) => {
        if (this.#ending.signal.aborted) return false;
        if (isUnanswered(error)) listener.unheard(failureOf(error, topic));
        return isUnanswered(error) || isPassing(error);
      },
    });
  }

  get failure(): Failure | undefined {
    if (this.#fetchFailures > QUIET_FETCH_FAILURES) return this.#fetchFailure;
    for (const { failure } of this.#fetchers.values()) if (failure) return failure;
    return undefined;
  }

  /** Resolves once the consumer has left its group and closed its sockets. */
  async run(): Promise<void> {
    const { settings, environment } = this.#subscription;
    const { role: consumer } = this.#client;
    const { signal } = this.#ending;
    const ended = new Promise((resolve) => signal.addEventListener("abort", resolve));
    const started = this.#start().catch((error: unknown) => this.end(error));
    await ended;
    // Leaving is a courtesy, which spares the others a wait for the session to time out.
    const left = new AbortController();
    void started
      .then(() => consumer.disconnect())
      .catch(() => undefined)
      .finally(() => left.abort());
    if (this.#group)
      await sleep(environment.clock, Math.min(MAX_LEAVE_MS, settings.requestTimeoutMs), left.signal);
    this.#client.destroy();
  }

  end(cause?: unknown): void {
    if (this.#ending.signal.aborted) return;
    this.#ending.abort();
    this.#revoke();
    this.#listener.ended(cause);
  }

  /** Takes what a look at the group's offsets found, by partition. */
  sawCommitted(offsets: readonly (number | undefined)[]): void {
    for (const [partition, fetcher] of this.#fetchers)
      if (offsets[partition] === undefined) fetcher.offsetVanished();
  }

  async #start(): Promise<void> {
    const { topic } = this.#subscription;
    const { role: consumer } = this.#client;
    const { GROUP_JOIN, REBALANCING, HEARTBEAT, STOP, CRASH } = consumer.events;
    consumer.on(GROUP_JOIN, ({ payload }) => this.#joined(payload.memberAssignment[topic] ?? []));
    consumer.on(REBALANCING, () => this.#revoke());
    consumer.on(HEARTBEAT, () => this.#heard());
    consumer.on(STOP, () => this.#revoke());
    consumer.on(CRASH, ({ payload }) => this.end(payload.error));
    await this.#client.freshPartitions();
    await consumer.subscribe({ topics: [topic], fromBeginning: true });
    if (this.#ending.signal.aborted) return;
    await consumer.run({
      autoCommit: false,
      eachBatchAutoResolve: false,
      partitionsConsumedConcurrently: CONCURRENT_BATCHES,
      eachBatch: async (payload) =>
        this.#fetchers
          .get(payload.batch.partition)
          ?.take(payload.batch as FetchedBatch, (offset) => payload.resolveOffset(offset)),
    });
  }

  /** Some joins raise no REBALANCING, but every one asks the assigner. */
  #joining(): number {
    this.#revoke();
    return (this.#partitionsAtJoin = this.#partitionCount);
  }

  get #partitionCount(): number {
    return this.#client.cluster.findTopicPartitionMetadata(this.#subscription.topic).length;
  }

  #joined(partitions: number[]): void {
    const { environment, group, topic, onAssigned } = this.#subscription;
    const { role: consumer } = this.#client;
    const inner = this.#group;
    this.#revoke();
    if (this.#ending.signal.aborted || !inner) return;
    if (partitions.length > 0) consumer.pause([{ topic, partitions }]);
    const { signal } = (this.#join = new AbortController());
    const owner = this.#ownerFor(inner, signal);
    environment.logger.info({ group, topic, partitions }, "joined a Kafka group");
    this.#listener.joined();
    void this.#keepHeartbeating(inner, signal);
    for (const partition of partitions) {
      if (signal.aborted) return;
      const fetcher = new PartitionFetcher(this.#subscription, owner, partition);
      this.#fetchers.set(partition, fetcher);
      onAssigned(fetcher.assigned);
    }
  }

  /** What the fetchers of one join share. Their commits go out under that join, or not at all. */
  #ownerFor({ offsetManager }: ConsumerGroup, join: AbortSignal): FetcherOwner {
    const { environment, admin, group, topic } = this.#subscription;
    return {
      consumer: this.#client.role,
      lookups: new NoteLookups(admin, group),
      commit: (partition, offset, metadata, wanted = join) => {
        const topics = [{ topic, partitions: [{ partition, offset: String(offset), metadata }] }];
        return this.#commit(() => offsetManager.commitOffsets({ topics }), wanted);
      },
      remade: (partition) => {
        environment.logger.error(
          { group, topic, partition },
          "a Kafka topic was made again, or has lost records",
        );
        this.end(new NotYetError("the partitions must be dealt again"));
      },
    };
  }

  #revoke(): void {
    const fetchers = [...this.#fetchers.values()];
    this.#fetchers.clear();
    this.#join?.abort();
    for (const fetcher of fetchers) fetcher.assigned.revoke();
  }

  #heard(): void {
    this.#heardAtMs = this.#subscription.environment.clock.elapsedMs();
    if (!this.#ending.signal.aborted) this.#listener.heard();
  }

  /** kafkajs heartbeats only between fetches. A failure here is dropped: its own next heartbeat meets it, and acts. */
  async #keepHeartbeating(group: ConsumerGroup, signal: AbortSignal): Promise<void> {
    const { environment, settings } = this.#subscription;
    const { clock } = environment;
    this.#heardAtMs = clock.elapsedMs();
    for (;;) {
      await sleep(clock, this.#heartbeatMs, signal);
      if (signal.aborted) return;
      // Unheard for a whole session, the member has lost its partitions, whether or not anyone can tell it so.
      if (clock.elapsedMs() - this.#heardAtMs > settings.sessionTimeoutMs) {
        return this.end(
          new FailureError(unavailable("Kafka has answered no heartbeat for a whole session_timeout")),
        );
      }
      // kafkajs misses partitions that came during its join, and those that went with a topic that was made again.
      if (this.#partitionCount !== this.#partitionsAtJoin)
        return this.end(new NotYetError("the partitions have changed"));
      group.heartbeat({ interval: this.#heartbeatMs }).catch(() => undefined);
    }
  }

  /** `consumer.commitOffsets` would retry under a later join, and reports success while it stops. */
  #commit(send: () => Promise<void>, wanted: AbortSignal): Promise<Failure | undefined> {
    return this.#subscription.calls.run(this.#client, async () => {
      if (wanted.aborted) return PARTITION_REVOKED;
      try {
        return void (await send());
      } catch (error) {
        if (wanted.aborted || JOIN_ENDED.has(errorType(error))) return PARTITION_REVOKED;
        throw error;
      }
    });
  }

  #waitMs(): number {
    const nowMs = this.#subscription.environment.clock.elapsedMs();
    let waitMs: number = WAIT_MS.flowing;
    for (const { pausedAtMs } of this.#fetchers.values()) {
      if (pausedAtMs === undefined) continue;
      if (nowMs - pausedAtMs < JUST_PAUSED_MS) return WAIT_MS.justPaused;
      waitMs = WAIT_MS.longPaused;
    }
    return waitMs;
  }

  /** It never throws, so that one broker's trouble neither stops the fetches from the others nor starts a rebalance. */
  async #fetchFailed(error: Error & { partition?: number }): Promise<void> {
    const { environment, topic } = this.#subscription;
    const atFault = this.#fetchers.get(error.partition ?? -1);
    if (atFault && errorType(error) === "OFFSET_OUT_OF_RANGE") return void atFault.outOfRange();
    for (const fetcher of this.#fetchers.values()) fetcher.doubt();
    this.#fetchFailure = failureOf(error, topic);
    const waitMs = backoffMs(environment.random, ++this.#fetchFailures, { maxMs: WAIT_MS.flowing });
    await this.#client
      .freshPartitions()
      .catch((cause: unknown) => cause instanceof FailureError && this.end(cause));
    await sleep(environment.clock, waitMs);
  }
}
