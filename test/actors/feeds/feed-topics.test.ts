import { deserialize } from "bson";
import { expect, it, onTestFinished } from "vitest";
import { launchKafka } from "../../../scripts/servers/kafka.js";
import { partitionOf } from "../../../src/model/records/partitioner.js";
import { ADD, add, metric, serve, upsert, uriOf } from "../../http/harness.js";
import { createCertificates } from "../../support/certificates.js";
import { kafkaRequest, startKafkaProxy } from "../../support/kafka.js";
import { describeOn, servers } from "../../support/servers.js";
import {
  applied,
  EMBEDDED,
  feedOf,
  flush,
  kafkaTopics,
  lettersOf,
  mongoDatabase,
  published,
  searchIndex,
} from "../stream-rig.js";

const FROM = "sink://local/shop/items";
const remove = (key) => ({ uri: uriOf(key), action: "delete" });

/** An embedded Store whose feed `out` publishes to Kafka. */
function serveFeed(kafka, feed, more = {}) {
  const out = {
    from: FROM,
    brokers: servers.kafka.brokers,
    topic: kafka.name("out"),
    delay: "50ms",
    ...feed,
  };
  return serve({ stores: { local: EMBEDDED }, feeds: { out }, ...more });
}

async function brokerProxy() {
  const proxy = await startKafkaProxy(servers.kafka.port);
  onTestFinished(() => proxy.close());
  return proxy;
}

describeOn(["kafka"], "a feed to a topic", () => {
  it("emits the latest state, and null for a delete, on a topic that it creates", async () => {
    const kafka = await kafkaTopics();
    const sluice = await serveFeed(kafka, { partitions: 3 });
    await applied(sluice, [upsert("a", { n: 1 }), upsert("b c", { n: 2 }), add("a")]);
    await applied(sluice, [{ uri: "sink://local/shop/other/s:x", action: "upsert", document: {} }]);
    await expect.poll(() => kafka.latest("out")).toEqual({ a: { n: 2 }, "b c": { n: 2 } });
    await applied(sluice, [remove("a")]);
    await expect.poll(() => kafka.latest("out")).toEqual({ a: null, "b c": { n: 2 } });
    await published(sluice, "out");

    expect(await kafka.log.describe(kafka.name("out"))).toMatchObject({ partitions: 3 });
    expect((await sluice.get("/v1/actors?kind=feed")).body.actors).toMatchObject([
      { kind: "feed", name: "out", from: FROM, partitions: [0, 1], last_published_at: expect.any(String) },
    ]);
    const events = (await kafka.events("out")).length;
    expect(await metric(sluice, 'sluice_feed_events_total{store="local",feed="out"}')).toBe(events);
  });

  it("keeps to where and watch, and injects each field", async () => {
    const kafka = await kafkaTopics();
    const sluice = await serveFeed(kafka, {
      where: "doc.balance ~= 0",
      select: { customer: "doc.customer", cents: "doc.balance * 100", at: "doc.at", id: "key" },
      watch: ["cents"],
      inject: { customer: "key", cents: "value.Balance.Cents", at: "header.updated", id: "value.id" },
      key_encoding: "int64",
      partitions: 1,
    });
    const steps = [
      { customer: 7, balance: 0, at: "never matched" },
      { customer: 7, balance: 5, at: "entered" },
      { customer: 7, balance: 5, at: "unwatched" },
      { customer: 7, balance: 6, at: "watched" },
      { customer: 8, balance: 6, at: "moved" },
      { customer: 8, balance: 0, at: "left" },
      { customer: 8, balance: 0, at: "still out" },
    ];
    for (const step of steps) {
      await applied(sluice, [upsert("a", step)]);
      await published(sluice, "out");
    }
    const seen = (await kafka.events("out")).map(({ key, value, headers }) => [
      key.readBigInt64BE(),
      value?.toString(),
      headers.updated?.toString(),
    ]);
    expect(seen).toEqual([
      [7n, '{"Balance":{"Cents":500},"id":"a"}', "entered"],
      [7n, '{"Balance":{"Cents":600},"id":"a"}', "watched"],
      [7n, undefined, undefined],
      [8n, '{"Balance":{"Cents":600},"id":"a"}', "moved"],
      [8n, undefined, undefined],
    ]);
  });

  it("dead-letters a document that fails or is too large, goes on with the others, and replays", async () => {
    const kafka = await kafkaTopics();
    const sluice = await serveFeed(kafka, { select: { twice: "doc.n * 2", text: "doc.text" } });
    await applied(sluice, [
      upsert("good", { n: 1 }),
      upsert("wrong", { n: "x" }),
      upsert("huge", { n: 1, text: "x".repeat(2_000_000) }),
    ]);
    await published(sluice, "out");
    expect(await kafka.latest("out")).toEqual({ good: { twice: 2 } });
    const letters = (await lettersOf(sluice)).sort((a, b) => a.uri.localeCompare(b.uri));
    expect(letters).toMatchObject([
      { origin: "feed", name: "out", uri: uriOf("huge"), failure: { code: "RESOURCE_EXHAUSTED" } },
      {
        origin: "feed",
        name: "out",
        uri: uriOf("wrong"),
        failure: { message: expect.stringContaining("twice") },
      },
    ]);
    expect(await feedOf(sluice, "out")).toMatchObject({
      dead_letters: 2,
      blocked_by: null,
      last_refused: { uri: expect.stringMatching(/huge|wrong/) },
    });

    await applied(sluice, [upsert("wrong", { n: 4 })]);
    await published(sluice, "out");
    const replay = await sluice.post("/v1/dead-letters/local/replay", { positions: [letters[1].position] });
    expect(replay.body).toMatchObject({ replayed: 1 });
    const mended = async () => (await kafka.events("out")).filter(({ key }) => String(key) === "wrong");
    await expect
      .poll(async () => (await mended()).map(({ value }) => String(value)))
      .toEqual(['{"twice":8}', '{"twice":8}']);
  });

  it("with its brokers down, holds writes back at max_outstanding, and then loses nothing", async () => {
    const kafka = await kafkaTopics();
    const proxy = await brokerProxy();
    proxy.refuse();
    const sluice = await serveFeed(kafka, {
      brokers: [proxy.address],
      request_timeout: "2s",
      max_outstanding: 10,
    });
    const keys = Array.from({ length: 10 }, (_, index) => `k${index}`);
    await applied(
      sluice,
      keys.map((key) => upsert(key, { n: 1 })),
    );

    const refused = await sluice.write([add("k0")]);
    expect(refused).toMatchObject({ status: 429, headers: { "retry-after": "1" } });
    expect(refused.body.detail).toMatch(/feed out .* max_outstanding is 10/);
    await applied(sluice, [{ uri: "sink://local/shop/other/s:x", action: "upsert", document: {} }]);
    // Another producer's record is on the Log whether or not Sluice would accept it.
    const { topics } = sluice.services.stores.get("local").log;
    const value = JSON.stringify({ action: "merge", source: ADD, document: { n: 1 } });
    await topics.log.append(topics.writes, 0, [{ key: Buffer.from(uriOf("k1")), value: Buffer.from(value) }]);
    const blockers = async () =>
      (await sluice.get("/v1/actors/partitions")).body.partitions.map((p) => p.blocked_by?.waits_for);
    await expect.poll(blockers).toContain("feed");
    await expect
      .poll(() => feedOf(sluice, "out"))
      .toMatchObject({ state: "blocked", backlog: 10, blocked_by: { retryable: true } });
    expect(await metric(sluice, 'sluice_feed_blocked{store="local",feed="out"}')).toBe(1);
    expect(await sluice.read(uriOf("k1"))).toMatchObject([{ document: { n: 1 } }]);

    proxy.accept();
    await flush(sluice);
    const expected = Object.fromEntries(keys.map((key) => [key, { n: key === "k1" ? 2 : 1 }]));
    await expect.poll(() => kafka.latest("out")).toEqual(expected);
    await expect.poll(() => feedOf(sluice, "out")).toMatchObject({ blocked_by: null, backlog: 0 });
    expect(await lettersOf(sluice)).toEqual([]);
  });

  it("with the Log down, notes changes, says what blocks it, and publishes them afterwards", async () => {
    const kafka = await kafkaTopics();
    const proxy = await brokerProxy();
    proxy.refuse();
    const log = kafka.storeLog("log", { brokers: [proxy.address] });
    const sluice = await serve({
      stores: { local: { ...EMBEDDED, log } },
      feeds: { out: { from: FROM, topic: kafka.name("out"), delay: "50ms" } },
    });
    await applied(sluice, [add("a"), add("b")]);
    expect(await feedOf(sluice, "out")).toMatchObject({
      state: "passive",
      blocked_by: { code: "UNAVAILABLE" },
    });
    proxy.accept();
    await expect.poll(() => kafka.latest("out")).toEqual({ a: { n: 1 }, b: { n: 1 } });
  });

  it("does not hold up a shutdown while its brokers hang", async () => {
    const kafka = await kafkaTopics();
    const proxy = await brokerProxy();
    const sluice = await serveFeed(kafka, { brokers: [proxy.address], request_timeout: "60s" });
    await applied(sluice, [add("a")]);
    await published(sluice, "out");
    const produce = proxy.holdRequest(kafkaRequest("Produce"));
    await applied(sluice, [add("a")]);
    await produce.reached;
    expect(await sluice.stop()).toBe(true);
  });

  it("publishes to other brokers than the Log's, over TLS and SASL, where a source reads it", async () => {
    const certificates = createCertificates();
    onTestFinished(() => certificates.remove());
    const user = { username: "sluice", password: "a-very-secret-word" };
    const other = await launchKafka({ tls: certificates, sasl: user });
    onTestFinished(() => other.stop());
    const kafka = await kafkaTopics();
    const secured = {
      brokers: other.saslTlsBrokers,
      tls: { ca_file: certificates.caFile },
      sasl: { mechanism: "scram-sha-256", ...user },
      topic: kafka.name("out"),
    };
    const sluice = await serve({
      stores: { local: { ...EMBEDDED, log: kafka.storeLog() } },
      feeds: { out: { from: FROM, delay: "50ms", ...secured } },
      sources: { back: { uri: "sink://local/shop/back/s:{key}", ...secured } },
    });
    await applied(sluice, [add("a")]);
    await expect
      .poll(() => sluice.read("sink://local/shop/back/s:a"))
      .toMatchObject([{ document: { n: 1 } }]);
    expect(await kafka.log.describe(kafka.name("out"))).toMatchObject({ code: "NOT_FOUND" });
  });
});

describeOn(["kafka", "mongodb8"], "a feed from MongoDB", () => {
  it("gives a hot key one event in each delay, over two workers and an engine", async () => {
    const [kafka, mongo] = [await kafkaTopics(), mongoDatabase()];
    const delayMs = 500;
    const from = `sink://main/${mongo.name}/prices`;
    const config = {
      stores: { main: { storage: mongo.storage, log: kafka.storeLog() } },
      feeds: { out: { from, topic: kafka.name("out"), delay: `${delayMs}ms`, select: ["n"] } },
    };
    const [engine, ...workers] = await Promise.all(
      ["engine", "worker", "worker"].map((role) => serve(config, { role })),
    );
    const peers = { engines: [engine.url], workers: workers.map(({ url }) => url) };
    const gateway = await serve({ stores: { main: peers } }, { role: "gateway" });
    const held = async () =>
      (await feedOf(gateway, "out")).processes.map(({ partitions }) => partitions.length);
    await expect.poll(held).toEqual([0, 1, 1]);

    const candidates = Array.from({ length: 100 }, (_, index) => `k${index}`);
    const keys = [0, 1].map((wanted) =>
      candidates.find((key) => partitionOf(`${from}/s:${key}`, 2) === wanted),
    );
    const ticks = keys.map((key) => ({ ...add(key), uri: `${from}/s:${key}` }));
    const timesOf = async (wanted) =>
      (await kafka.events("out"))
        .filter(({ key }) => String(key) === wanted)
        .map(({ timestampMs }) => timestampMs);
    let n = 0;
    for (; n < 40 || (await timesOf(keys[0])).length < 4; n += 2) {
      await Promise.all([
        applied(engine, ticks),
        engine.write(ticks, { completion_mode: "RETURN_AFTER_ACCEPTED" }),
      ]);
    }
    await expect.poll(() => kafka.latest("out")).toEqual(Object.fromEntries(keys.map((key) => [key, { n }])));
    for (const key of keys) {
      const times = await timesOf(key);
      const gaps = times.slice(1).map((time, index) => time - times[index]);
      expect(Math.min(...gaps)).toBeGreaterThanOrEqual(delayMs - 20);
    }
    const joined = await feedOf(gateway, "out");
    expect(joined.partitions).toEqual([0, 1]);
    expect(joined.processes.map(({ events }) => events > 0)).toEqual([false, true, true]);
    expect((await gateway.get("/v1/actors?kind=feed")).body.actors).toHaveLength(3);
    expect((await gateway.post("/v1/feeds/out/backfill")).body).toEqual({
      listed: 2,
      skipped: 0,
      done: true,
    });
    expect((await gateway.post("/v1/feeds/absent/backfill")).status).toBe(404);
  });

  it("writes every key and value encoding", async () => {
    const [kafka, mongo] = [await kafkaTopics(), mongoDatabase()];
    const from = `sink://main/${mongo.name}/items`;
    const feed = (name, more) => [name, { from, topic: kafka.name(name), delay: "50ms", ...more }];
    const sluice = await serve({
      stores: { main: { storage: mongo.storage, log: kafka.storeLog() } },
      feeds: Object.fromEntries([
        feed("json"),
        feed("extjson", { key_encoding: "json", value_encoding: "extjson" }),
        feed("bson", { key_encoding: "bytes", value_encoding: "bson" }),
      ]),
    });
    const [id, at] = ["0123456789abcdef01234567", "2026-01-02T03:04:05Z"];
    const document = { at: { $date: at }, big: { $numberLong: "9007199254740993" } };
    await applied(sluice, [{ uri: `${from}/oid:${id}`, action: "upsert", document }]);
    for (const name of ["json", "extjson", "bson"]) await published(sluice, name);
    const [[json], [extjson], [bson]] = await Promise.all(["json", "extjson", "bson"].map(kafka.events));
    expect([json.key, json.value].map(String)).toEqual([id, `{"at":"${at}","big":9007199254740993}`]);
    expect([extjson.key, extjson.value].map(String)).toEqual([
      `"${id}"`,
      `{"_id":{"$oid":"${id}"},"at":{"$date":"${at}"},"big":9007199254740993}`,
    ]);
    expect(bson.key.toString("hex")).toBe(id);
    expect(deserialize(bson.value, { useBigInt64: true })).toMatchObject({
      at: new Date(at),
      big: 9007199254740993n,
    });
  });
});

describeOn(["kafka", "opensearch"], "a feed from a search Store", () => {
  it("emits changes and deletes, and backfills what was there", async () => {
    const [kafka, index] = [await kafkaTopics(), searchIndex("opensearch")];
    await index.call("PUT", `/${index.name}/_doc/old?refresh=true`, { n: 9 });
    const from = `sink://main/${index.name}`;
    const sluice = await serve({
      stores: { main: { storage: index.storage, log: kafka.storeLog() } },
      feeds: { out: { from, topic: kafka.name("out"), delay: "100ms", watch: ["n"] } },
    });
    const tick = (key) => ({ ...add(key), uri: `${from}/s:${key}` });
    await applied(sluice, [tick("a"), tick("b")]);
    await sluice.write([tick("a"), { uri: `${from}/s:b`, action: "delete" }], {
      completion_mode: "RETURN_AFTER_ACCEPTED",
    });
    await expect.poll(() => kafka.latest("out")).toEqual({ a: { n: 2 }, b: null });
    expect((await sluice.post("/v1/feeds/out/backfill")).body).toMatchObject({ done: true });
    await expect.poll(() => kafka.latest("out")).toEqual({ a: { n: 2 }, b: null, old: { n: 9 } });
  });
});
