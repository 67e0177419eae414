import kafkajs, { type Admin, type Message } from "kafkajs";
import { servers } from "../servers/shared-servers.js";
import { waitFor } from "../servers/wait-for.js";
import { RUN_NAME } from "./dataset.js";
import { range } from "./traffic.js";

export const PARTITIONS = 4;
const SEND_RECORDS = 2000;
export const SLOW_MS = 600_000;

const { brokers } = servers.kafka;
const kafka = new kafkajs.Kafka({ brokers, logLevel: kafkajs.logLevel.NOTHING, retry: { retries: 10 } });
let made = 0;

/** A new topic. Disposing of it deletes every topic whose name starts with its own, dead letters included. */
export class Topic implements AsyncDisposable {
  readonly name = `${RUN_NAME}-${String(++made).padStart(4, "0")}`;
  readonly #admin: Admin = kafka.admin();
  /** For each partition, the offset after its last record. */
  readonly #ends = new Map<number, number>();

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
   * For `untilCommitted`, every partition must end with a record, `last`.
   */
  async stage(
    count: number,
    recordAt: (index: number) => Message,
    last?: Message,
  ): Promise<() => Promise<void>> {
    const producer = kafka.producer({
      transactionalId: `${this.name}-${++made}`,
      transactionTimeout: SLOW_MS,
      maxInFlightRequests: 1,
      idempotent: true,
      createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
    });
    await producer.connect();
    const transaction = await producer.transaction();
    const send = (messages: Message[]) => transaction.send({ topic: this.name, messages });
    for (let first = 0; first < count; first += SEND_RECORDS) {
      await send(range(Math.min(SEND_RECORDS, count - first)).map((index) => recordAt(first + index)));
    }
    if (last) {
      // The offsets API stops at an open transaction, so the ends come from a last record on each partition.
      const lasts = await send(range(PARTITIONS).map((partition) => ({ partition, ...last })));
      for (const { partition, baseOffset } of lasts) this.#ends.set(partition, Number(baseOffset) + 1);
    }
    return async () => {
      await transaction.commit();
      await producer.disconnect();
    };
  }

  /** Resolves once the group has committed all that was staged. */
  async untilCommitted(groupId: string, hopeless: () => string | undefined): Promise<void> {
    const isDone = async (): Promise<boolean> => {
      const [committed] = await this.#admin.fetchOffsets({ groupId, topics: [this.name] });
      return committed!.partitions.every(
        ({ partition, offset }) => Number(offset) >= this.#ends.get(partition)!,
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
