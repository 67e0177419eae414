import kafkajs from "kafkajs";
import { errorOfCode, errorType } from "./kafka-errors.js";
import type { TopicInfo, TopicSpec, Watermarks } from "../log.js";
import { BATCH_FRAMING_BYTES, RECORD_FRAMING_BYTES } from "../record-batch.js";
import { type KafkaCluster, leaderOf } from "./kafka-cluster.js";
import { READ_COMMITTED } from "./fetch-request.js";
import { incarnationOf, type TopicMetadata } from "./topic-metadata.js";

const EARLIEST = -2;
const LATEST = -1;
const BROKER_DEFAULTS = {
  "max.message.bytes": "1048588",
  "retention.ms": "604800000",
  "cleanup.policy": "delete",
};

/** Asks first, so that an existing topic needs no right to create one. */
export async function ensureTopic(cluster: KafkaCluster, spec: TopicSpec): Promise<TopicInfo> {
  const { errorCode, controller, topic } = await cluster.metadata(spec.name);
  if (errorCode === 0) {
    // A new topic is listed before its leaders have taken it up.
    await watermarks(
      cluster,
      topic,
      [...topic.leaders.keys()].filter((partition) => topic.leaders[partition]),
    );
    return describeTopic(cluster, topic);
  }
  const error = errorOfCode(errorCode);
  if (errorType(error) === "UNKNOWN_TOPIC_OR_PARTITION" && controller) {
    const { name, partitions: numPartitions, replicationFactor } = spec;
    const timeout = Math.ceil(cluster.settings.requestTimeoutMs / 2);
    const connection = await cluster.connections.to(controller, "create");
    try {
      await connection.request("CreateTopics", {
        topics: [{ topic: name, numPartitions, replicationFactor }],
        timeout,
      });
      cluster.environment.logger.info({ topic: name, partitions: numPartitions }, "created a Kafka topic");
    } catch (refusal) {
      if (errorType(refusal) !== "TOPIC_ALREADY_EXISTS")
        throw (refusal as AggregateError).errors?.[0] ?? refusal;
    }
  }
  // The call's next try finds the topic.
  throw error;
}

export async function describeTopic(cluster: KafkaCluster, topic: TopicMetadata): Promise<TopicInfo> {
  const config = { ...BROKER_DEFAULTS, ...(await topicConfig(cluster, topic.name)) };
  const retentionMs = Number(config["retention.ms"]);
  return {
    cluster: topic.cluster,
    partitions: topic.leaders.length,
    maxRecordBytes: Number(config["max.message.bytes"]) - BATCH_FRAMING_BYTES - RECORD_FRAMING_BYTES,
    retentionMs: retentionMs >= 0 && config["cleanup.policy"].includes("delete") ? retentionMs : undefined,
  };
}

async function topicConfig(cluster: KafkaCluster, name: string): Promise<Record<string, string>> {
  const resource = {
    type: kafkajs.ConfigResourceTypes.TOPIC,
    name,
    configNames: Object.keys(BROKER_DEFAULTS),
  };
  try {
    const { resources } = await cluster.anyBroker((any) =>
      any.request("DescribeConfigs", { resources: [resource] }),
    );
    const entries = resources.flatMap(({ configEntries }) => configEntries);
    return Object.fromEntries(entries.map(({ configName, configValue }) => [configName, configValue]));
  } catch (error) {
    if (errorType(error) !== "TOPIC_AUTHORIZATION_FAILED") throw error;
    cluster.environment.logger.debug(
      { topic: name },
      "no DescribeConfigs ACL, so Kafka's defaults are assumed",
    );
    return {};
  }
}

/** In the order of `partitions`. The end stops short of transactions that are still open. */
export async function watermarks(
  cluster: KafkaCluster,
  topic: TopicMetadata,
  partitions: readonly number[] = [...topic.leaders.keys()],
): Promise<Watermarks[]> {
  const leaders = new Set(partitions.map((partition) => leaderOf(topic, partition)));
  const offsetsAt = async (timestamp: number): Promise<(partition: number) => number> => {
    const replies = [...leaders].map(async (leader) => {
      const led = partitions.filter((partition) => topic.leaders[partition] === leader);
      const topics = [{ topic: topic.name, partitions: led.map((partition) => ({ partition, timestamp })) }];
      const connection = await cluster.connections.to(leader, "control");
      const { responses } = await connection.request("ListOffsets", {
        isolationLevel: READ_COMMITTED,
        topics,
      });
      return responses.flatMap((response) => response.partitions);
    });
    const offsets = new Map((await Promise.all(replies)).flat().map((each) => [each.partition, each.offset]));
    return (partition) => {
      if (!offsets.has(partition)) throw new Error(`the broker's offsets leave out partition ${partition}`);
      return Number(offsets.get(partition));
    };
  };
  const [start, end] = await Promise.all([offsetsAt(EARLIEST), offsetsAt(LATEST)]);
  return partitions.map((partition) => ({ start: start(partition), end: end(partition) }));
}

/**
 * Stored beside each offset. A commit names its topic only by name, so one that is late can land on a topic that
 * was made again, and would skip its first records.
 */
export function commitNote(topic: TopicMetadata): string {
  return topic.id ? `sluice/1/${incarnationOf(topic)}` : "";
}

export async function committedOffsets(
  cluster: KafkaCluster,
  group: string,
  topic: TopicMetadata,
): Promise<(number | undefined)[]> {
  const topics = [{ topic: topic.name, partitions: topic.leaders.map((_, partition) => ({ partition })) }];
  const { responses } = await cluster.withCoordinator(group, cluster.connections, (coordinator) =>
    coordinator.request("OffsetFetch", { groupId: group, topics }),
  );
  const offsets: (number | undefined)[] = topic.leaders.map(() => undefined);
  for (const { partition, offset, metadata } of responses.flatMap((response) => response.partitions)) {
    // Offsets that a tool has set, or mirrored from another cluster, are taken as they are.
    const stale =
      topic.id && metadata?.startsWith(`sluice/1/${topic.cluster}/`) && metadata !== commitNote(topic);
    if (Number(offset) >= 0 && !stale) offsets[partition] = Number(offset);
  }
  return offsets;
}
