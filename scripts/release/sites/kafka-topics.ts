import { isUtf8 } from "node:buffer";
import { randomUUID } from "node:crypto";
import kafkajs from "kafkajs";
import { stockKafka, withAdmin } from "../../../test/support/kafka.js";
import { waitFor } from "../../servers/wait-for.js";

type Brokers = readonly string[];

/** Its bytes are text, so that a person can read the fixture. */
export interface TextRecord {
  readonly key: string | null;
  readonly value: string | null;
  readonly headers?: Record<string, string>;
  readonly timestamp?: string;
}

export interface SavedKafka {
  readonly clusterId: string;
  /** By topic, then by partition. A record's index is its offset. */
  readonly topics: Record<string, TextRecord[][]>;
  /** By group. Sluice keeps a fingerprint of the topic in each commit's `metadata`. */
  readonly commits: Record<string, kafkajs.TopicPartitionOffsetAndMetadata[]>;
}

const BRIEF_POLLS = { maxWaitTimeInMs: 50 };

function textOf(bytes: Buffer): string {
  if (!isUtf8(bytes)) throw new Error("A record is not UTF-8, so text cannot hold it");
  return bytes.toString();
}

export async function readTopics(brokers: Brokers, topics: string[]): Promise<SavedKafka["topics"]> {
  const found: SavedKafka["topics"] = {};
  let unread = 0;
  await withAdmin(brokers, async (admin) => {
    for (const topic of topics) {
      const ends = await admin.fetchTopicOffsets(topic);
      found[topic] = ends.map(() => []);
      for (const { high } of ends) unread += Number(high);
    }
  });
  const consumer = stockKafka(brokers).consumer({ groupId: randomUUID(), ...BRIEF_POLLS });
  await consumer.subscribe({ topics, fromBeginning: true });
  await consumer.run({
    autoCommit: false,
    eachMessage: async ({ topic, partition, message: { offset, key, value, headers = {}, timestamp } }) => {
      found[topic]![partition]![Number(offset)] = {
        key: key && textOf(key),
        value: value && textOf(value),
        headers: Object.fromEntries(
          Object.entries(headers).map(([name, bytes]) => [name, textOf(bytes as Buffer)]),
        ),
        timestamp,
      };
      unread--;
    },
  });
  await waitFor("the topics' records", () => unread <= 0).finally(() => consumer.disconnect());
  return found;
}

/** `partitions` has the records for each partition of the topic. */
export async function appendRecords(
  brokers: Brokers,
  topic: string,
  partitions: TextRecord[][],
): Promise<void> {
  const messages = partitions.flatMap((records, partition) =>
    records.map((record) => ({ ...record, partition })),
  );
  const producer = stockKafka(brokers).producer({
    idempotent: true,
    createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
  });
  await producer.connect();
  await producer.send({ topic, messages }).finally(() => producer.disconnect());
}

export async function saveKafka(brokers: Brokers): Promise<SavedKafka> {
  return withAdmin(brokers, async (admin) => {
    const { clusterId } = await admin.describeCluster();
    const commits: SavedKafka["commits"] = {};
    for (const { groupId } of (await admin.listGroups()).groups) {
      commits[groupId] = (await admin.fetchOffsets({ groupId })).flatMap(({ topic, partitions }) =>
        partitions.map((commit) => ({ topic, ...commit })),
      );
    }
    const names = (await admin.listTopics()).filter((topic) => !topic.startsWith("__")).sort();
    return { clusterId, commits, topics: await readTopics(brokers, names) };
  });
}

/** Into an empty cluster, where each record gets the offset that it had. */
export async function restoreKafka(brokers: Brokers, { topics, commits }: SavedKafka): Promise<void> {
  const saved = Object.entries(topics);
  await withAdmin(brokers, (admin) =>
    admin.createTopics({ topics: saved.map(([topic, { length }]) => ({ topic, numPartitions: length })) }),
  );
  await Promise.all(saved.map(([topic, partitions]) => appendRecords(brokers, topic, partitions)));
  await Promise.all(
    Object.entries(commits).map(async ([groupId, offsets]) => {
      // Of kafkajs's clients, only a member of the group can commit with metadata.
      const member = stockKafka(brokers).consumer({ groupId, ...BRIEF_POLLS });
      await member.subscribe({ topics: [...new Set(offsets.map(({ topic }) => topic))] });
      await member.run({ autoCommit: false, eachBatch: async () => undefined });
      await member.commitOffsets(offsets).finally(() => member.disconnect());
    }),
  );
}
