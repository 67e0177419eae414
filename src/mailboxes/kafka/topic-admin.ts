import type { Admin, PartitionMetadata } from "kafkajs";
import { type Failure, unavailable } from "../../model/failure.js";
import type { LogRecord, RecordBatch, TopicInfo, TopicSpec, Watermarks } from "../log.js";
import { PackedRecords } from "../packed-records.js";
import { BATCH_FRAMING_BYTES, RECORD_FRAMING_BYTES } from "../record-size.js";
import type { KafkaCalls } from "./kafka-calls.js";
import { KafkaClient, type KafkaContext } from "./kafka-client.js";
import { errorType, FailureError, NotYetError } from "./kafka-errors.js";
import { batchOf, type FetchedPartition, type FetchReply, recordIn } from "./kafkajs-records.js";
import { kafkajs } from "./private-kafkajs.js";

const BROKER_DEFAULTS = {
  "max.message.bytes": "1048588",
  "retention.ms": "604800000",
  "cleanup.policy": "delete",
  "min.insync.replicas": "1",
};

const BROKERS_CHOICE = -1;
/** A cluster's own default may be to compact. */
const NEVER_COMPACTED = [{ name: "cleanup.policy", value: "delete" }];

/** A broker that throttles answers a fetch with no records, although it has some. */
const THROTTLED = "the broker throttles this client";

/** A group's offset, negative where it has none, and the text that was stored with it. */
export interface Commit {
  readonly offset: number;
  readonly note: string | null;
}

/** What the Log asks about one topic outside any group, through a kafkajs admin. */
export class TopicAdmin {
  readonly #context: KafkaContext;
  readonly #calls: KafkaCalls;
  readonly #client: KafkaClient<Admin>;
  readonly #creators = new Set<KafkaClient<Admin>>();
  #keepsEveryRecord = false;
  #compacted = false;
  #warnedOfReplicas = false;

  constructor(context: KafkaContext, calls: KafkaCalls, topic: string) {
    this.#context = context;
    this.#calls = calls;
    this.#client = new KafkaClient(context, topic, (kafka) => kafka.admin());
  }

  /** Goes by the latest look at the topic. */
  get refusal(): Failure | undefined {
    if (!this.#keepsEveryRecord || !this.#compacted) return undefined;
    return unavailable(
      `topic ${this.#client.topic} is compacted, so Kafka would drop all but the last record of each document: ` +
        "set its cleanup.policy to delete",
    );
  }

  /** Asks first, so that an existing topic needs no right to create one. */
  ensure(spec: TopicSpec): Promise<TopicInfo | Failure> {
    this.#keepsEveryRecord ||= spec.keepsEveryRecord === true;
    return this.#calls.run(this.#client, async () => {
      const partitions = await this.#client.freshPartitions().catch(async (error: unknown) => {
        if (!(error instanceof FailureError)) throw error;
        await this.#create(spec);
        throw new NotYetError(`topic ${spec.name} is still being created`);
      });
      // A new topic is listed before its leaders have taken it up.
      if (partitions.every(({ leader }) => leader >= 0)) await this.#watermarks();
      return this.#describe({ appendedTo: true });
    });
  }

  describe(): Promise<TopicInfo | Failure> {
    return this.#calls.run(this.#client, () => this.#describe());
  }

  /** The end stops short of transactions that are still open. */
  watermarks(): Promise<Watermarks[] | Failure> {
    return this.#calls.run(this.#client, () => this.#watermarks());
  }

  offsetsByTime(timeMs: number): Promise<number[] | Failure> {
    const { role: admin, topic } = this.#client;
    return this.#calls.run(this.#client, async () => {
      await this.#client.partitions();
      return byPartition(await admin.fetchTopicOffsetsByTimestamp(topic, timeMs)).map(({ offset }) =>
        Number(offset),
      );
    });
  }

  /** By partition. */
  commits(groupId: string): Promise<Commit[] | Failure> {
    const { role: admin, topic } = this.#client;
    return this.#calls.run(this.#client, async () => {
      await this.#client.partitions();
      const [found] = await admin.fetchOffsets({ groupId, topics: [topic] });
      return byPartition(found?.partitions).map(({ offset, metadata }) => ({
        offset: Number(offset),
        note: metadata,
      }));
    });
  }

  read(partition: number, offset: number, maxBytes: number): Promise<RecordBatch | Failure> {
    let from = offset;
    return this.#calls.run(this.#client, async () => {
      // It goes on past aborted records and markers, so that only the end is empty.
      for (;;) {
        const fetched = await this.#fetch(partition, from, maxBytes);
        if (!fetched) {
          const start = (await this.#watermarks())[partition]?.start ?? 0;
          if (from >= start) return { records: PackedRecords.NONE, nextOffset: from };
          from = start;
          continue;
        }
        const batch = batchOf(fetched.messages, this.#client.topic, partition, from);
        if (batch.records.length > 0 || batch.nextOffset >= Number(fetched.lastStableOffset)) return batch;
        if (batch.nextOffset === from) throw new NotYetError(THROTTLED);
        from = batch.nextOffset;
      }
    });
  }

  /** What stands at one offset: "removed" by retention or compaction, or "unwritten" when the partition ends before. */
  recordAt(partition: number, offset: number): Promise<LogRecord | "removed" | "unwritten" | Failure> {
    return this.#calls.run(this.#client, async () => {
      const fetched = await this.#fetch(partition, offset, 1);
      const found = fetched && recordIn(fetched.messages, this.#client.topic, partition, offset);
      if (found) return found;
      const range = (await this.#watermarks())[partition];
      if (!range || offset >= range.end) return "unwritten";
      if (offset < range.start) return "removed";
      throw new NotYetError(THROTTLED);
    });
  }

  get clusterId(): string {
    return this.#client.clusterId;
  }

  close(): void {
    for (const client of [this.#client, ...this.#creators]) client.destroy();
  }

  /** With an admin of its own: one that has known the topic cannot load metadata while it is missing. */
  async #create({ name: topic, partitions, replicationFactor = BROKERS_CHOICE }: TopicSpec): Promise<void> {
    const { settings, environment } = this.#context;
    const creator = new KafkaClient(this.#context, topic, (kafka) => kafka.admin());
    this.#creators.add(creator);
    try {
      await creator.connect();
      const created = await creator.role.createTopics({
        topics: [{ topic, numPartitions: partitions, replicationFactor, configEntries: NEVER_COMPACTED }],
        timeout: Math.ceil(settings.requestTimeoutMs / 2),
        waitForLeaders: false,
      });
      if (created) environment.logger.info({ topic, partitions }, "created a Kafka topic");
    } finally {
      creator.destroy();
      this.#creators.delete(creator);
    }
  }

  async #describe({ appendedTo = false } = {}): Promise<TopicInfo> {
    const partitions = await this.#client.freshPartitions();
    const config = { ...BROKER_DEFAULTS, ...(await this.#config()) };
    const retentionMs = Number(config["retention.ms"]);
    this.#compacted = config["cleanup.policy"].includes("compact");
    if (appendedTo) this.#checkReplicas(partitions, Number(config["min.insync.replicas"]));
    return {
      cluster: this.clusterId,
      partitions: partitions.length,
      maxRecordBytes: Number(config["max.message.bytes"]) - BATCH_FRAMING_BYTES - RECORD_FRAMING_BYTES,
      retentionMs: retentionMs >= 0 && config["cleanup.policy"].includes("delete") ? retentionMs : undefined,
    };
  }

  /** Depending on its version, a broker then refuses every append, or acknowledges it with fewer copies than were asked. */
  #checkReplicas(partitions: readonly PartitionMetadata[], minInSync: number): void {
    const replicas = Math.min(...partitions.map((partition) => partition.replicas.length));
    if (replicas >= minInSync || this.#warnedOfReplicas) return;
    this.#warnedOfReplicas = true;
    this.#context.environment.logger.warn(
      { topic: this.#client.topic, replicas, min_insync_replicas: minInSync },
      "a Kafka topic has fewer replicas than its min.insync.replicas: add replicas to it",
    );
  }

  async #config(): Promise<Record<string, string>> {
    const { role: admin, topic } = this.#client;
    const resource = {
      type: kafkajs.ConfigResourceTypes.TOPIC,
      name: topic,
      configNames: Object.keys(BROKER_DEFAULTS),
    };
    try {
      const { resources } = await admin.describeConfigs({ resources: [resource], includeSynonyms: false });
      const entries = resources.flatMap(({ configEntries }) => configEntries);
      return Object.fromEntries(entries.map(({ configName, configValue }) => [configName, configValue]));
    } catch (error) {
      if (errorType(error) !== "TOPIC_AUTHORIZATION_FAILED") throw error;
      this.#context.environment.logger.debug(
        { topic },
        "no DescribeConfigs ACL, so Kafka's defaults are assumed",
      );
      return {};
    }
  }

  async #watermarks(): Promise<Watermarks[]> {
    await this.#client.partitions();
    const offsets = await this.#client.role.fetchTopicOffsets(this.#client.topic);
    return byPartition(offsets).map(({ low, high }) => ({ start: Number(low), end: Number(high) }));
  }

  /** kafkajs consumes only in a group, so this asks its Broker. Undefined when the offset is out of range. */
  async #fetch(partition: number, offset: number, maxBytes: number): Promise<FetchedPartition | undefined> {
    const { cluster, topic } = this.#client;
    const { leader } = await this.#client.partition(partition);
    const broker = await cluster.findBroker({ nodeId: String(leader) });
    const topics = [{ topic, partitions: [{ partition, fetchOffset: String(offset), maxBytes }] }];
    try {
      const { responses } = (await broker.fetch({ maxWaitTime: 0, maxBytes, topics })) as FetchReply;
      const fetched = responses[0]?.partitions[0];
      if (!fetched) throw new NotYetError(THROTTLED);
      return fetched;
    } catch (error) {
      if (errorType(error) === "OFFSET_OUT_OF_RANGE") return undefined;
      throw error;
    }
  }
}

function byPartition<T extends { partition: number }>(list: readonly T[] = []): T[] {
  const sorted = list.toSorted((a, b) => a.partition - b.partition);
  if (sorted.length === 0 || sorted.some(({ partition }, index) => partition !== index)) {
    throw new NotYetError("the broker's answer leaves out a partition");
  }
  return sorted;
}
