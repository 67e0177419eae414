import type { Admin, Consumer, KafkaMessage } from "kafkajs";
import { stockKafka } from "../../test/support/kafka.js";
import { waitFor } from "../servers/wait-for.js";

export type Delivered = KafkaMessage & { readonly partition: number };

/** Reads whole topics with the stock client, and keeps up with them. */
export class TopicReader implements AsyncDisposable {
  readonly #admin: Admin;
  readonly #consumer: Consumer;
  /** By topic, partition and offset. No topic of the run has gaps. */
  readonly #records = new Map<string, Delivered[][]>();

  private constructor(brokers: readonly string[]) {
    const kafka = stockKafka(brokers);
    this.#admin = kafka.admin();
    this.#consumer = kafka.consumer({ groupId: "checker", maxWaitTimeInMs: 100 });
  }

  static async open(brokers: readonly string[], topics: string[]): Promise<TopicReader> {
    const reader = new TopicReader(brokers);
    for (const topic of topics) reader.#records.set(topic, []);
    await reader.#admin.connect();
    await reader.#consumer.connect();
    await reader.#consumer.subscribe({ topics, fromBeginning: true });
    await reader.#consumer.run({
      autoCommit: false,
      eachBatch: async ({ batch: { topic, partition, messages } }) => {
        const held = (reader.#records.get(topic)![partition] ??= []);
        for (const message of messages) held[Number(message.offset)] = { ...message, partition };
      },
    });
    return reader;
  }

  /** At least all that the topic held when this was called. */
  async read(topic: string): Promise<Delivered[]> {
    const partitions = this.#records.get(topic)!;
    const ends = await waitFor(`the ends of ${topic}`, () => this.#admin.fetchTopicOffsets(topic));
    await waitFor(`all of ${topic}`, () =>
      ends.every(({ partition, high }) => (partitions[partition]?.length ?? 0) >= Number(high)),
    );
    return partitions.flat();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all([this.#consumer.disconnect(), this.#admin.disconnect()]);
  }
}
