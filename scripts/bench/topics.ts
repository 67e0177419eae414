import kafkajs, { type Admin, type Message } from "kafkajs";
import { launchBacklogWriter } from "../servers/backlog-writer.js";
import { servers } from "../servers/shared-servers.js";
import { waitFor } from "../servers/wait-for.js";
import { RUN_NAME } from "./dataset.js";
import { range } from "./traffic.js";

export const PARTITIONS = 4;
const SEND_RECORDS = 10_000;
export const SLOW_MS = 600_000;

const { brokers } = servers.kafka;
const kafka = new kafkajs.Kafka({ brokers, logLevel: kafkajs.logLevel.NOTHING, retry: { retries: 10 } });
let made = 0;
/** Starts with the first backlog, and lives until the benchmark exits. */
let writer: ReturnType<typeof launchBacklogWriter> | undefined;

/** A new topic. Disposing of it deletes every topic whose name starts with its own, dead letters included. */
export class Topic implements AsyncDisposable {
  readonly name = `${RUN_NAME}-${String(++made).padStart(4, "0")}`;
  readonly #admin: Admin = kafka.admin();
  /** For each partition, the offset after its last record of the latest backlog. */
  #ends: readonly number[] = [];

  static async create(): Promise<Topic> {
    const topic = new Topic();
    await topic.#admin.connect();
    await topic.#admin.createTopics({
      topics: [{ topic: topic.name, numPartitions: PARTITIONS }],
      waitForLeaders: false,
    });
    await waitFor("the topic's leaders", () => topic.#admin.fetchTopicOffsets(topic.name));
    return topic;
  }

  /** The keys of a config that reads it. Its group has its own name. */
  get reader() {
    return { brokers, topic: this.name, group: this.name };
  }

  get log() {
    return { driver: "kafka", ...this.reader, partitions: PARTITIONS };
  }

  /**
   * Writes a backlog in one transaction, and returns the call that commits it. A consumer that is running and
   * warm then meets all of it at once, so that neither its start-up nor the producer's work is timed.
   * Every partition ends with the record `last`, if there is one.
   */
  async stage(
    count: number,
    recordAt: (index: number) => Message,
    last?: Message,
  ): Promise<() => Promise<unknown>> {
    const { begin } = await (writer ??= launchBacklogWriter());
    const transaction = await begin(this.name, {
      "bootstrap.servers": brokers.join(","),
      "transactional.id": `${this.name}-${++made}`,
      "transaction.timeout.ms": SLOW_MS,
      "batch.size": 128 * 1024,
      "linger.ms": 100,
    });
    for (let first = 0; first < count; first += SEND_RECORDS) {
      await transaction.send(
        range(Math.min(SEND_RECORDS, count - first)).map((index) => recordAt(first + index)),
      );
    }
    if (last) await transaction.send(range(PARTITIONS).map((partition) => ({ partition, ...last })));
    this.#ends = await transaction.flush();
    return () => transaction.commit();
  }

  /** Resolves once the group has committed all that was staged. */
  async untilCommitted(groupId: string, hopeless: () => string | undefined): Promise<void> {
    const isDone = async (): Promise<boolean> => {
      const [committed] = await this.#admin.fetchOffsets({ groupId, topics: [this.name] });
      return committed!.partitions.every(
        ({ partition, offset }) => Math.max(Number(offset), 0) >= this.#ends[partition]!,
      );
    };
    await waitFor(`${groupId} to drain ${this.name}`, isDone, { timeoutMs: SLOW_MS, hopeless });
  }

  async untilMembers(groupId: string, count: number): Promise<void> {
    await waitFor(`${count} members in ${groupId}`, async () => {
      const [group] = (await this.#admin.describeGroups([groupId])).groups;
      return group?.state === "Stable" && group.members.length === count;
    });
  }

  async size(): Promise<number> {
    const offsets = await this.#admin.fetchTopicOffsets(this.name);
    return offsets.reduce((total, { high }) => total + Number(high), 0);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    const topics = (await this.#admin.listTopics()).filter((name) => name.startsWith(this.name));
    await this.#admin.deleteTopics({ topics, timeout: 60_000 });
    await this.#admin.disconnect();
  }
}
