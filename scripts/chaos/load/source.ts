import { setTimeout as delay } from "node:timers/promises";
import kafkajs from "kafkajs";
import { stockKafka, withAdmin } from "../../../test/support/kafka.js";
import { waitFor } from "../../servers/wait-for.js";
import type { Backend } from "../servers/backend.js";
import { TOPICS } from "../servers/kafka-cluster.js";
import { PROGRAMS, STORE } from "./line.js";

/** The keys of the source's documents start with this, and those of no other document do. */
export const SOURCE_KEY_PREFIX = "source-";

const GROUP = "clicks";
const PARTITIONS = 2;
const RECORDS_PER_SEND = 3;
const SEND_EVERY_MS = 100;
const SENDS_PER_KEY = 50;

/** Each differs from the one before it in what becomes of a record. */
const DEFINITIONS = [
  { key: "here-{value.key}", program: "append" },
  { key: "there-{value.key}", program: "append" },
  { key: "here-{value.missing}", program: "append" },
  { key: "here-{value.key}", program: "append" },
  { key: "here-{value.key}", program: "poison" },
] as const;

/** The source and its program's file, as the configuration of that number has them. */
export function sourceAt(configuration: number, backend: Backend) {
  const { key, program } = DEFINITIONS.at(configuration % DEFINITIONS.length)!;
  const uri = `sink://${STORE}/${backend.pathOf("plain")}/s:${SOURCE_KEY_PREFIX}${key}`;
  return {
    source: { topic: TOPICS.source, group: GROUP, uri, action: "merge", program: "click" },
    files: { "programs/click.lua": PROGRAMS[program] },
  };
}

/** Fills the source's topic, as another program would. The topic itself says what arrived, so no send is recorded. */
export class SourceProducer implements AsyncDisposable {
  readonly #brokers: readonly string[];
  readonly #producer: kafkajs.Producer;
  #sending: Promise<void> | undefined;
  #stopped = false;

  private constructor(brokers: readonly string[]) {
    this.#brokers = brokers;
    this.#producer = stockKafka(brokers).producer({
      createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
    });
  }

  static async create(brokers: readonly string[]): Promise<SourceProducer> {
    const topic = { topic: TOPICS.source, numPartitions: PARTITIONS, replicationFactor: brokers.length };
    await withAdmin(brokers, (admin) => admin.createTopics({ topics: [topic], waitForLeaders: false }));
    const source = new SourceProducer(brokers);
    await source.#producer.connect();
    return source;
  }

  start(): void {
    this.#sending = this.#keepSending();
  }

  /** Resolves once Sluice has committed every record. */
  async finish(): Promise<void> {
    this.#stopped = true;
    await this.#sending;
    await withAdmin(this.#brokers, (admin) =>
      waitFor("the source to catch up", async () => {
        const ends = await admin.fetchTopicOffsets(TOPICS.source);
        const [committed] = await admin.fetchOffsets({ groupId: GROUP, topics: [TOPICS.source] });
        return ends.every(({ partition, high }) =>
          committed?.partitions.some((own) => own.partition === partition && own.offset === high),
        );
      }),
    );
  }

  async #keepSending(): Promise<void> {
    for (let send = 0; !this.#stopped; send++) {
      const key = Math.floor(send / SENDS_PER_KEY);
      const messages = Array.from({ length: RECORDS_PER_SEND }, (_, rank) => ({
        partition: send % PARTITIONS,
        value: JSON.stringify({ key, ids: [`click-${send}-${rank}`] }),
      }));
      await this.#producer.send({ topic: TOPICS.source, messages }).catch(() => undefined);
      await delay(SEND_EVERY_MS);
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#stopped = true;
    await this.#sending;
    await this.#producer.disconnect();
  }
}
