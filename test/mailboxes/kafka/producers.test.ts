import { spawn } from "node:child_process";
import { once } from "node:events";
import kafkajs from "kafkajs";
import { afterAll, beforeEach, expect, it, onTestFinished, vi } from "vitest";
import { PackedRecords } from "../../../src/mailboxes/packed-records.js";
import { kafkaJavaArgs, QUICK_JVM } from "../../../scripts/servers/kafka.js";
import { decompress } from "../../../src/mailboxes/kafka/decompress.js";
import { dropTopics, stockKafka } from "../../support/kafka.js";
import { uniqueName } from "../../support/names.js";
import { describeOn, servers } from "../../support/servers.js";
import { createTopic, openLog } from "./kafka-fixture.js";
import { must, numbered, put, readAll, Reader, records, valuesOf } from "../log-probes.js";

vi.mock("../../../src/mailboxes/kafka/decompress.js", { spy: true });

describeOn(["kafka"], "the Kafka Log with other programs' topics", () => {
  const { brokers } = servers.kafka;
  const prefix = uniqueName("producers");
  let topic: string;
  beforeEach(() => void (topic = uniqueName(prefix)));
  afterAll(() => dropTopics(brokers, prefix));

  async function stockProducer(config: kafkajs.ProducerConfig = {}) {
    const producer = stockKafka(brokers).producer({
      createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
      ...config,
    });
    await producer.connect();
    onTestFinished(() => producer.disconnect());
    return producer;
  }

  async function consume() {
    const log = await openLog({ brokers });
    const reader = new Reader(log, uniqueName("group"), topic);
    const tap = (await reader.tap()).start(0);
    const end = async () => (await must(log.watermarks(topic)))[0]!.end;
    return { log, reader, tap, end };
  }

  it.each([
    ["gzip", 1],
    ["snappy", 2],
    ["lz4", 3],
    ["zstd", 4],
  ])("reads %s batches from the Java producer", async (codec, id) => {
    await createTopic(brokers, topic);
    const values = numbered(3000).map((n) => `${n} é ${"ab".repeat(Number(n) % 700)}`);
    const settings = [`compression.type=${codec}`, "batch.size=500000", "linger.ms=200", "acks=all"];
    const java = spawn(
      "java",
      [
        ...(await kafkaJavaArgs("org.apache.kafka.tools.ConsoleProducer", [
          "-Dfile.encoding=UTF-8",
          ...QUICK_JVM,
        ])),
        ...["--bootstrap-server", brokers.join(), "--topic", topic, "--compression-codec", codec],
        ...settings.flatMap((setting) => ["--command-property", setting]),
      ],
      { stdio: ["pipe", "ignore", "inherit"] },
    );
    java.stdin.end(values.join("\n"));
    expect(await once(java, "exit")).toEqual([0, null]);

    vi.mocked(decompress).mockClear();
    const { log, tap } = await consume();
    await expect.poll(() => tap.nextOffset).toBe(values.length);
    expect(tap.values).toEqual(values);
    expect(new Set(vi.mocked(decompress).mock.calls.map(([used]) => used))).toEqual(new Set([id]));
    expect((await must(log.read(topic, 0, 1234, 1))).records.at(0)).toEqual(tap.records[1234]);
  });

  it("delivers a backlog that packs a thousandfold in portions, and stops at a pause", async () => {
    await createTopic(brokers, topic);
    const producer = await stockProducer();
    const messages = Array(100).fill({ value: Buffer.alloc(10_000) });
    for (let batch = 0; batch < 30; batch++) {
      await producer.send({ topic, messages, compression: kafkajs.CompressionTypes.GZIP });
    }
    const { tap } = await consume();
    tap.onBatch = () => tap.assignment.pause();
    await expect.poll(() => tap.batchSizes).toEqual([900]);
    tap.onBatch = undefined;
    tap.assignment.resume();
    await expect.poll(() => tap.records.length).toBe(3000);
    expect(Math.max(...tap.batchSizes)).toBe(900);
  });

  it("reports a batch that unpacks past its limit, and goes on when moved beyond it", async () => {
    await createTopic(brokers, topic);
    const { log, reader, tap } = await consume();
    await put(log, topic, 0, "before");
    const messages = [{ value: Buffer.alloc(65 * 1024 * 1024) }];
    await (await stockProducer()).send({ topic, messages, compression: kafkajs.CompressionTypes.GZIP });
    await put(log, topic, 0, "after");
    await expect.poll(() => reader.membership.failure?.message).toMatch(/batch at offset 1 .*67108864/);
    expect(tap.values).toEqual(["before"]);
    tap.start(2);
    await expect.poll(() => tap.values).toEqual(["before", "after"]);
    expect(reader.membership.failure).toBeUndefined();
  });

  it("skips aborted transactions, waits for open ones, and reaches the end past their markers", async () => {
    await createTopic(brokers, topic);
    const transactional = () => stockProducer({ transactionalId: uniqueName("tx"), idempotent: true });
    const [one, other] = [await transactional(), await transactional()];
    const begin = async (producer: kafkajs.Producer, value: string) => {
      const transaction = await producer.transaction();
      // An abort marker has this key too.
      await transaction.send({ topic, messages: [{ key: Buffer.alloc(4), value }, { value }] });
      return transaction;
    };
    const { log, tap, end } = await consume();
    const doomed = await begin(one, "aborted");
    await (await begin(other, "kept 1")).commit();
    expect(await end()).toBe(0);
    expect(await log.read(topic, 0, 0, 1000)).toEqual({ records: PackedRecords.NONE, nextOffset: 0 });
    await doomed.abort();
    await (await begin(one, "kept 2")).commit();
    await (await begin(one, "aborted")).abort();

    const kept = ["kept 1", "kept 1", "kept 2", "kept 2"];
    await expect.poll(end).toBe(12);
    await expect.poll(() => tap.nextOffset).toBe(12);
    expect(tap.values).toEqual(kept);
    for (const maxBytes of [1, 1 << 20])
      expect(valuesOf(await readAll(log, topic, 0, maxBytes))).toEqual(kept);
    expect(valuesOf((await must(log.read(topic, 0, 1, 1 << 20))).records)).toEqual(kept);
    expect(await log.read(topic, 0, 9, 1)).toEqual({ records: PackedRecords.NONE, nextOffset: 12 });
  });

  it("reads a compacted topic across its gaps, and refuses a record without a key alone", async () => {
    const config = { "cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0", "segment.ms": "1" };
    await createTopic(brokers, topic, { config });
    const writer = await openLog({ brokers });
    expect(await writer.describe(topic)).toMatchObject({ retentionMs: undefined });
    await writer.append(topic, 0, [
      { key: Buffer.from("lone"), value: Buffer.from("lone") },
      ...records("old"),
    ]);
    // Its own producer, whose last batch the cleaner keeps even when it has emptied it.
    await put(await openLog({ brokers }), topic, 0, "old", "old");
    const compacted = async () => {
      await put(writer, topic, 0, "new");
      return valuesOf(await readAll(writer, topic, 0, 1));
    };
    await expect.poll(compacted, { interval: 300 }).not.toContain("old");

    const { tap, end } = await consume();
    await expect.poll(() => tap.nextOffset).toBe(await end());
    expect(new Set(tap.values)).toEqual(new Set(["lone", "new"]));

    const outcomes = await Promise.all(
      [records("a"), [{ key: null, value: null }], records("b")].map((list) => writer.append(topic, 0, list)),
    );
    expect(outcomes.map(({ failure }) => failure?.code)).toEqual([undefined, "INVALID_ARGUMENT", undefined]);
  });

  it("keeps to a topic's own limits, and leaves its settings alone", async () => {
    await createTopic(brokers, topic, { config: { "max.message.bytes": "5000", "retention.ms": "3600000" } });
    const log = await openLog({ brokers });
    const info = await must(log.ensureTopic({ name: topic, partitions: 9, replicationFactor: 1 }));
    expect(info).toMatchObject({ partitions: 1, maxRecordBytes: 4912, retentionMs: 3_600_000 });
    const values = numbered(100, 1000);
    await put(log, topic, 0, ...values);
    expect(valuesOf(await readAll(log, topic))).toEqual(values);
  });

  it("takes the last of a repeated header, and the producer's times", async () => {
    await createTopic(brokers, topic);
    const messages = [
      { value: "a", timestamp: "1700000000000", headers: { name: ["first", "last"] } },
      { value: "b", timestamp: "1000000000000" },
    ];
    await (await stockProducer()).send({ topic, messages });
    expect(await readAll(await openLog({ brokers }), topic)).toMatchObject([
      { timestampMs: 1_700_000_000_000, headers: { name: Buffer.from("last") } },
      { timestampMs: 1_000_000_000_000 },
    ]);
  });
});
