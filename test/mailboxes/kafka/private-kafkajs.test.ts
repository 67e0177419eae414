import { createRequire } from "node:module";
import kafkajs from "kafkajs";
import { afterAll, expect, it, onTestFinished } from "vitest";
import { dropTopics, stockKafka } from "../../support/kafka.js";
import { uniqueName } from "../../support/names.js";
import { describeOn, servers } from "../../support/servers.js";
import { must } from "../log-probes.js";
import { createTopic, openLog } from "./kafka-fixture.js";

it("leaves the codecs and the consumer group of stock kafkajs as they were", () => {
  expect(kafkajs.CompressionCodecs[kafkajs.CompressionTypes.Snappy]).toThrow(/not implemented/);
  const { prototype } = createRequire(import.meta.url)("kafkajs/src/consumer/consumerGroup.js");
  expect(prototype.connect.name).toBe("connect");
});

describeOn(["kafka"], "a stock kafkajs consumer beside the Kafka Log", () => {
  const { brokers } = servers.kafka;
  const topic = uniqueName("stock");
  afterAll(() => dropTopics(brokers, topic));

  it("gets each record of a batch as a message of its own", async () => {
    await createTopic(brokers, topic);
    const log = await openLog({ brokers });
    await log.append(
      topic,
      0,
      ["a", "b", "c"].map((value) => ({ key: null, value: Buffer.from(value) })),
    );
    expect((await must(log.read(topic, 0, 0, 1000))).records).toHaveLength(3);

    const consumer = stockKafka(brokers).consumer({ groupId: uniqueName("group"), maxWaitTimeInMs: 100 });
    onTestFinished(() => consumer.disconnect());
    const seen: string[] = [];
    await consumer.subscribe({ topic, fromBeginning: true });
    await consumer.run({
      eachMessage: async ({ message }) => void seen.push(`${message.offset}:${message.value}`),
    });
    await expect.poll(() => seen).toEqual(["0:a", "1:b", "2:c"]);
  });
});
