import { createHook } from "node:async_hooks";
import { afterAll, beforeEach, expect, it, onTestFinished } from "vitest";
import { freePort, LOOPBACK } from "../../../scripts/servers/ports.js";
import type { KafkaLogOptions } from "../../../src/mailboxes/kafka/kafka-options.js";
import { elapse } from "../../support/elapse.js";
import { testEnvironment } from "../../support/environment.js";
import { dropTopics, kafkaRequest, startKafkaProxy, stockKafka, withAdmin } from "../../support/kafka.js";
import { uniqueName } from "../../support/names.js";
import { describeOn, servers } from "../../support/servers.js";
import type { Hold } from "../../support/tcp-proxy.js";
import { createTopic, deleteTopic, openLog } from "./kafka-fixture.js";
import { must, numbered, put, readAll, Reader, records, valuesOf } from "../log-probes.js";

describeOn(["kafka"], "the Kafka Log under faults", () => {
  const { brokers, port } = servers.kafka;
  const prefix = uniqueName("faults");
  let topic: string;
  let group: string;
  beforeEach(() => {
    topic = uniqueName(prefix);
    group = uniqueName("group");
  });
  afterAll(() => dropTopics(brokers, prefix));

  /** `log` goes through the proxy, and `direct` does not. */
  async function setUp(options: Partial<KafkaLogOptions> = {}, partitions = 1) {
    await createTopic(brokers, topic, { partitions });
    const proxy = await startKafkaProxy(port);
    onTestFinished(() => proxy.close());
    const environment = testEnvironment();
    let skippedMs = 0;
    const clock = { ...environment.clock, elapsedMs: () => environment.clock.elapsedMs() + skippedMs };
    /** The Log doubts a topic that has been out of its sight for longer than a poll. */
    const outlastPoll = () => void (skippedMs += 1000);
    const log = await openLog({ brokers: [proxy.address], ...options }, { ...environment, clock });
    const direct = await openLog({ brokers });
    const stored = async () => valuesOf(await readAll(direct, topic));
    /** For a Log with a short time limit, which a loaded machine may pass. */
    const putSoon = (value: string) =>
      expect.poll(async () => (await log.append(topic, 0, records(value))).offsets).toHaveLength(1);
    return { proxy, log, direct, stored, putSoon, outlastPoll, logged: environment.logged };
  }

  it.each(["cutReply", "cutRequest"] as const)(
    "stores A, B once each and in order despite %s",
    async (fault) => {
      const { proxy, log, stored } = await setUp();
      const cut = proxy[fault](kafkaRequest("Produce"));
      const a = put(log, topic, 0, "A");
      await cut;
      expect(await Promise.all([a, put(log, topic, 0, "B"), put(log, topic, 0, "C")])).toEqual([
        [0],
        [1],
        [2],
      ]);
      expect(await stored()).toEqual(["A", "B", "C"]);
    },
  );

  it("joins small appends into few requests", async () => {
    const { proxy, log } = await setUp();
    let requests = 0;
    proxy.onRequest = (chunk) => void (kafkaRequest("Produce")(chunk) && requests++);
    await Promise.all(numbered(500).map((value) => put(log, topic, 0, value)));
    expect(requests).toBe(1);
  });

  it("keeps a send that was given up as uncertain from landing behind later ones", async () => {
    const { proxy, log, stored, putSoon } = await setUp({ requestTimeoutMs: 1500 });
    await putSoon("first");
    const copies = [1, 2, 3].map(() => proxy.holdRequest("tardy"));
    expect(await log.append(topic, 0, records("tardy"))).toMatchObject({
      offsets: [],
      uncertain: 1,
      failure: { retryable: true },
    });
    await putSoon("next");
    for (const copy of copies) copy.release();
    await expect.poll(() => proxy.abandoned).toBe(0);
    await putSoon("last");
    expect(new Set(await stored())).toEqual(new Set(["first", "next", "last"]));
  });

  it("bounds every call and its queue while the broker is silent, and recovers", async () => {
    const { proxy, log, stored, putSoon } = await setUp({ requestTimeoutMs: 1000, maxQueuedBytes: 10_000 });
    const silence = proxy.holdAll();
    const waiting = log.append(topic, 0, records("x".repeat(9000)));
    expect(await log.append(topic, 0, records("x".repeat(2000)))).toMatchObject({
      uncertain: 0,
      failure: { code: "RESOURCE_EXHAUSTED", retryable: true },
    });
    const calls = await Promise.all([
      log.ensureTopic({ name: topic, partitions: 1, replicationFactor: 1 }),
      log.read(topic, 0, 0, 1000),
      log.watermarks(topic),
      log.committed(group, topic),
    ]);
    const down = { code: "UNAVAILABLE", retryable: true };
    expect(calls).toMatchObject(Array(4).fill(down));
    expect(await waiting).toMatchObject({ offsets: [], uncertain: 0, failure: down });
    const flood = await Promise.all(numbered(1100).map(() => log.describe(topic)));
    expect(flood.at(-1)).toMatchObject({ code: "RESOURCE_EXHAUSTED", retryable: true });
    silence.release();
    await putSoon("back");
    expect(new Set(await stored())).toEqual(new Set(["back"]));
  });

  it("opens while Kafka is down, says why it cannot work, logs that once, and starts by itself", async () => {
    const { proxy, log, direct, logged } = await setUp();
    await put(direct, topic, 0, "a");
    proxy.refuse();
    const reader = new Reader(log, group, topic);
    await expect.poll(() => reader.membership.failure?.message).toContain(proxy.address);
    for (let round = 0; round < 10; round++)
      expect(await log.describe(topic)).toMatchObject({ retryable: true });
    proxy.accept();
    const tap = (await reader.tap()).start(0);
    await expect.poll(() => tap.values).toEqual(["a"]);
    expect(reader.membership.failure).toBeUndefined();
    expect(logged.filter(({ level }) => level === "warn" || level === "error")).toHaveLength(1);
  });

  it("delivers no record that was damaged on its way, and fetches it again", async () => {
    const { proxy, log, direct } = await setUp();
    await put(direct, topic, 0, "pay 100");
    const readdress = proxy.onReply!;
    proxy.onReply = (chunk) => {
      readdress(chunk);
      const at = chunk.indexOf("pay 100");
      if (at >= 0) chunk.write("pay 900", at);
    };
    const reader = new Reader(log, group, topic);
    const tap = (await reader.tap()).start(0);
    await expect.poll(() => reader.membership.failure?.message).toMatch(/offset 0 .*checksum/);
    proxy.onReply = readdress;
    await expect.poll(() => tap.values).toEqual(["pay 100"]);
  });

  it("gives a record the broker's time where the topic asks for that", async () => {
    await createTopic(brokers, topic, { config: { "message.timestamp.type": "LogAppendTime" } });
    const producer = stockKafka(brokers).producer({ createPartitioner: () => () => 0 });
    await producer.connect();
    onTestFinished(() => producer.disconnect());
    const [sent] = await producer.send({ topic, messages: [{ value: "a", timestamp: "1000" }] });
    const [record] = await readAll(await openLog({ brokers }), topic);
    expect(record?.timestampMs).toBe(Number(sent?.logAppendTime));
  });

  it("passes over a seed that is down", async () => {
    await createTopic(brokers, topic);
    const log = await openLog({ brokers: [`${LOOPBACK}:${await freePort()}`, ...brokers] });
    expect(await put(log, topic, 0, "a")).toEqual([0]);
  });

  it("keeps its assignment and position when its connections are cut", async () => {
    const { proxy, log, direct } = await setUp();
    const reader = new Reader(log, group, topic);
    const tap = (await reader.tap()).start(0);
    for (const [index, value] of ["a", "b", "c"].entries()) {
      proxy.cutAll();
      await put(direct, topic, 0, value);
      await expect.poll(() => tap.nextOffset).toBe(index + 1);
      expect(await tap.assignment.commit(index + 1)).toBeUndefined();
    }
    expect([tap.values, reader.taps.length]).toEqual([["a", "b", "c"], 1]);
  });

  it("stays in its group through a pause longer than its session", async () => {
    const { proxy, log } = await setUp({ sessionTimeoutMs: 4000 });
    const tap = (await new Reader(log, group, topic).tap()).start(0);
    tap.assignment.pause();
    let heartbeats = 0;
    proxy.onRequest = (chunk) => void (kafkaRequest("Heartbeat")(chunk) && heartbeats++);
    await expect.poll(() => heartbeats).toBeGreaterThan(4);
    expect(await tap.assignment.commit(0)).toBeUndefined();
  });

  it("gives up its partitions when cut off, and its late commit moves nothing back", async () => {
    const { proxy, log, direct } = await setUp({ sessionTimeoutMs: 2000 });
    await put(direct, topic, 0, "a", "b", "c");
    const reader = new Reader(log, group, topic);
    const stale = await reader.tap();
    const hold = proxy.holdRequest(kafkaRequest("OffsetCommit"));
    const late = stale.assignment.commit(1);
    await hold.reached;
    const heir = new Reader(direct, group, topic);
    expect(await (await heir.tap()).assignment.commit(3)).toBeUndefined();
    await expect.poll(() => stale.assignment.signal.aborted).toBe(true);
    hold.release();
    expect(await late).toMatchObject({ code: "UNAVAILABLE" });
    expect(await direct.committed(group, topic)).toEqual([3]);
    await heir.membership.leave();
    await reader.tap();
  });

  it("heartbeats while a fetch is slow", async () => {
    const { proxy, log } = await setUp({ sessionTimeoutMs: 4000 });
    const poll = proxy.holdRequest(kafkaRequest("Fetch"));
    const tap = (await new Reader(log, group, topic).tap()).start(0);
    await poll.reached;
    let heartbeats = 0;
    proxy.onRequest = (chunk) => void (kafkaRequest("Heartbeat")(chunk) && heartbeats++);
    await expect.poll(() => heartbeats).toBeGreaterThan(4);
    poll.release();
    expect(await tap.assignment.commit(0)).toBeUndefined();
  });

  it("never sends a commit again under a later generation", async () => {
    const { proxy, log, direct } = await setUp({ sessionTimeoutMs: 10_000 }, 2);
    await put(direct, topic, 0, "a", "b");
    const reader = new Reader(log, group, topic);
    const stale = await reader.tap();
    // Every try is lost, until the member has joined again.
    let losing = true;
    const lose = (): void =>
      void proxy.cutRequest((chunk) => losing && kafkaRequest("OffsetCommit")(chunk)).then(lose);
    lose();
    const commits = (async () => {
      while (!stale.assignment.signal.aborted) await stale.assignment.commit(1);
    })();
    const other = new Reader(direct, group, topic);
    await expect.poll(() => stale.assignment.signal.aborted).toBe(true);
    await commits;
    await other.membership.leave();
    const fresh = await reader.tap();
    losing = false;
    expect(await stale.assignment.commit(1)).toMatchObject({ code: "UNAVAILABLE" });
    await expect.poll(async () => (await reader.tap(1)).assignment.commit(0)).toBeUndefined();
    expect(fresh.assignment.epoch).toBeGreaterThan(stale.assignment.epoch);
    expect(await direct.committed(group, topic)).toEqual([undefined, 0]);
  });

  it("keeps its polls short while a partition is paused, so that a resumed one need not wait", async () => {
    const { proxy, log, direct } = await setUp({}, 2);
    await put(direct, topic, 1, "waiting");
    const reader = new Reader(log, group, topic);
    const paused = (await reader.tap(1)).start(0);
    paused.assignment.pause();
    const waitsMs: number[] = [];
    const MAX_WAIT_AT = 14 + "sluice".length + 4;
    proxy.onRequest = (chunk) =>
      void (kafkaRequest("Fetch")(chunk) && waitsMs.push(chunk.readInt32BE(MAX_WAIT_AT)));
    (await reader.tap(0)).start(0);
    await expect.poll(() => waitsMs.at(-1)).toBe(100);
    waitsMs.length = 0;
    await expect.poll(() => waitsMs.length).toBeGreaterThan(2);
    expect(new Set(waitsMs)).toEqual(new Set([100]));
    paused.assignment.resume();
    await expect.poll(() => paused.values).toEqual(["waiting"]);
    await expect.poll(() => waitsMs.at(-1)).toBe(500);
  });

  it("drops the half of a reply that came before its connection fell silent", async () => {
    const { proxy, log, direct } = await setUp({ requestTimeoutMs: 4000 });
    const values = numbered(500, 1500);
    await put(direct, topic, 0, ...values);
    let silence: Hold | undefined;
    let bytes = 0;
    const { onReply } = proxy;
    proxy.onReply = (chunk) => {
      onReply?.(chunk);
      if ((bytes += chunk.length) > 200_000) silence ??= proxy.holdAll();
    };
    await expect.poll(() => log.read(topic, 0, 0, 1 << 20).then(() => silence)).toBeDefined();
    silence!.release();
    await expect.poll(() => readAll(log, topic).then(valuesOf, () => [])).toEqual(values);
  });

  it("sets few timers and sends few requests when idle", async () => {
    const { proxy, log } = await setUp({}, 4);
    const reader = new Reader(log, group, topic);
    (await reader.tap(0)).start(0);
    await put(log, topic, 0, "a");
    for (const partition of [1, 2, 3]) (await reader.tap(partition)).start(0);
    async function ratesOverASecond() {
      let requests = 0;
      let timers = 0;
      proxy.onRequest = () => void requests++;
      const hook = createHook({ init: (_, type) => void (type === "Timeout" && timers++) }).enable();
      const started = performance.now();
      await elapse(1000);
      hook.disable();
      const seconds = (performance.now() - started) / 1000;
      return { requests: requests / seconds, timers: timers / seconds };
    }
    // It is busier at first, while it joins the group and looks up the topic's fingerprint.
    await expect.poll(ratesOverASecond).toSatisfy(({ requests, timers }) => requests < 10 && timers < 30);
  });

  it("never applies a position or a late commit to a topic that was made again", async () => {
    const { proxy, log, direct, outlastPoll } = await setUp();
    await put(log, topic, 0, "old 0", "old 1");
    const reader = new Reader(log, group, topic);
    const old = (await reader.tap()).start(0);
    await expect.poll(() => old.nextOffset).toBe(2);

    const silence = proxy.holdAll();
    const late = old.assignment.commit(2);
    await deleteTopic(brokers, topic);
    await createTopic(brokers, topic);
    await put(direct, topic, 0, "new 0", "new 1", "new 2");
    outlastPoll();
    silence.release();
    await late;

    await expect.poll(() => old.assignment.signal.aborted).toBe(true);
    expect(old.values).toEqual(["old 0", "old 1"]);
    expect(await put(log, topic, 0, "new 3")).toEqual([3]);
    // As the partition consumer does. If the old assignment has not voided the late commit, this one must.
    const next = await reader.tap();
    const [offset] = await must(log.committed(group, topic));
    if (offset !== undefined) next.start(offset);
    await expect.poll(() => log.committed(group, topic)).toEqual([undefined]);
    expect(next.values).toEqual([]);
    const fresh = (await reader.tap()).start(0);
    await expect.poll(() => fresh.values).toEqual(["new 0", "new 1", "new 2", "new 3"]);
  });

  it.each(["was made again", "is the same"])(
    "tells by the last holder's fingerprint that the topic %s",
    async (fate) => {
      const { log } = await setUp();
      await put(log, topic, 0, "old 0", "old 1");
      const first = new Reader(log, group, topic);
      const old = (await first.tap()).start(0);
      await expect.poll(() => old.nextOffset).toBe(2);
      expect(await old.assignment.commit(2)).toBeUndefined();
      await first.membership.leave();
      if (fate === "was made again") {
        const [stored] = await withAdmin(brokers, (admin) =>
          admin.fetchOffsets({ groupId: group, topics: [topic] }),
        );
        await deleteTopic(brokers, topic);
        await createTopic(brokers, topic);
        await put(log, topic, 0, "new 0", "new 1");
        // The same commit lands on the new topic, and its sender is gone.
        const sender = stockKafka(brokers).consumer({ groupId: group, maxWaitTimeInMs: 100 });
        await sender.connect();
        await sender.subscribe({ topics: [topic] });
        await sender.run({ autoCommit: false, eachBatch: () => Promise.resolve() });
        await sender.commitOffsets(stored!.partitions.map((each) => ({ topic, ...each })));
        await sender.disconnect();
      }
      await put(log, topic, 0, "last");
      expect(await log.committed(group, topic)).toEqual([2]);

      const heir = (await new Reader(log, group, topic).tap()).start(2);
      await expect.poll(() => heir.values.length > 0 || heir.assignment.signal.aborted).toBe(true);
      const same = fate === "is the same";
      expect(heir.values).toEqual(same ? ["last"] : []);
      await expect.poll(() => log.committed(group, topic)).toEqual([same ? 2 : undefined]);
    },
  );

  it("delivers nothing of a topic that was made again during a pause", async () => {
    const { log, outlastPoll } = await setUp();
    await put(log, topic, 0, "old 0", "old 1");
    const old = (await new Reader(log, group, topic).tap()).start(0);
    old.onBatch = () => old.assignment.pause();
    await expect.poll(() => old.nextOffset).toBe(2);
    await deleteTopic(brokers, topic);
    await createTopic(brokers, topic);
    await put(log, topic, 0, "new 0", "new 1", "new 2");
    outlastPoll();
    old.assignment.resume();
    await expect.poll(() => old.assignment.signal.aborted).toBe(true);
    expect(old.values).toEqual(["old 0", "old 1"]);
  });

  it("reports a topic deleted under it, and takes up partitions that are added", async () => {
    const { log } = await setUp({ sessionTimeoutMs: 3000 });
    const reader = new Reader(log, group, topic);
    (await reader.tap()).start(0);
    await deleteTopic(brokers, topic);
    await expect.poll(() => reader.membership.failure?.code).toBe("NOT_FOUND");
    expect(reader.held).toEqual([]);
    await createTopic(brokers, topic);
    await reader.tap();
    await withAdmin(brokers, (admin) => admin.createPartitions({ topicPartitions: [{ topic, count: 2 }] }));
    await reader.tap(1);
    expect(await put(log, topic, 1, "a")).toEqual([0]);
  });

  it("takes an offset that an operator has set", async () => {
    const { log } = await setUp();
    await put(log, topic, 0, "a", "b");
    await withAdmin(brokers, (admin) =>
      admin.setOffsets({ groupId: group, topic, partitions: [{ partition: 0, offset: "1" }] }),
    );
    expect(await log.committed(group, topic)).toEqual([1]);
  });

  it("names the setting that the broker refuses", async () => {
    const { log } = await setUp({ sessionTimeoutMs: 100 });
    const reader = new Reader(log, group, topic);
    await expect.poll(() => reader.membership.failure?.message).toContain("session_timeout");
    expect(await log.ensureTopic({ name: `${topic}-3`, partitions: 1, replicationFactor: 3 })).toMatchObject({
      message: expect.stringContaining("replication_factor"),
    });
  });
});
