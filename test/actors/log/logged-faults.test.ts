import kafkajs from "kafkajs";
import { afterAll, beforeAll, it, type TestContext } from "vitest";
import { launchKafka } from "../../../scripts/servers/kafka.js";
import { waitFor } from "../../../scripts/servers/wait-for.js";
import { must, readAll } from "../../mailboxes/log-probes.js";
import { elapse } from "../../support/elapse.js";
import { kafkaRequest, startKafkaProxy, stockKafka, withAdmin } from "../../support/kafka.js";
import { describeOn, servers } from "../../support/servers.js";
import { TcpProxy } from "../../support/tcp-proxy.js";
import { Pipeline, Site } from "./pipeline.js";

const TIMEOUT_MS = 300_000;

describeOn(["kafka", "mongodb8"], "logged writes, with real workers, Kafka and MongoDB", () => {
  const site = new Site();
  const { brokers } = servers.kafka;
  const stores: string[] = [];
  beforeAll(() => site.start(stores));
  afterAll(() => site.stop());

  /** Each spends most of its time waiting on Kafka's timeouts, so they run side by side. */
  function scenario(title: string, body: (pipeline: Pipeline, context: TestContext) => Promise<void>): void {
    const store = `store${stores.length}`;
    stores.push(store);
    it.concurrent(title, (context) => body(new Pipeline(site, store, context), context), TIMEOUT_MS);
  }

  async function closing(context: TestContext, starting: Promise<TcpProxy>): Promise<TcpProxy> {
    const proxy = await starting;
    context.onTestFinished(() => proxy.close());
    return proxy;
  }

  const upTo = (count: number) => [...Array(count).keys()];

  scenario(
    "a Store that is down for longer than a session: no commit, dead letter or rebalance, then it catches up",
    async (p, t) => {
      const mongo = await closing(t, TcpProxy.start(servers.mongodb8.port));
      const kafka = await closing(t, startKafkaProxy(servers.kafka.port));
      const worker = await p.worker({
        mongoPort: mongo.port,
        brokers: [kafka.address],
        log: { session_timeout: "10s" },
      });
      await p.accept(p.merge("push", "a", { item: 0 }));
      await p.drained();

      let joins = 0;
      let heartbeats = 0;
      kafka.onRequest = (chunk) => {
        if (kafkaRequest("JoinGroup")(chunk)) joins++;
        if (kafkaRequest("Heartbeat")(chunk)) heartbeats++;
      };
      mongo.refuse();
      let sent = 1;
      // A worker sends a heartbeat each second, so these outlast its session. Longer outages run on the virtual clock.
      while (heartbeats < 15) {
        await p.accept(p.merge("push", "a", { item: sent++ }));
        const before = heartbeats;
        await waitFor("the next heartbeat", () => heartbeats > before);
        t.expect(await p.committed()).toBe(1);
      }
      await t.expect
        .poll(() => p.partition(worker))
        .toMatchObject({
          lag: sent - 1,
          blocked_by: { waits_for: "store", offset: 1, uri: p.uri("a"), failure: { retryable: true } },
        });
      mongo.accept();
      await p.drained();
      t.expect([await p.stored("a"), await p.deadLetters(), joins]).toEqual([{ list: upTo(sent) }, [], 0]);
    },
  );

  scenario("a worker killed between its commit and its offset's repeats nothing", async (p, { expect }) => {
    const worker = await p.worker({ holdsOffsets: true });
    const mergeThenDelete = (key: string) => [p.merge("add", key, { n: 1 }), p.operation("delete", key)];
    await p.accept(p.merge("push", "list", { item: "x" }), p.merge("add", "existed", { n: 1 }));
    await expect.poll(() => p.stored("existed")).toEqual({ n: 1 });
    await p.accept(...["put", "gone", "existed"].flatMap(mergeThenDelete));
    await expect.poll(() => p.partition(worker)).toMatchObject({ resolved_offset: 8 });
    await p.apply(p.operation("upsert", "put", { by: "http" }));
    await worker.kill("SIGKILL");
    expect(await p.committed()).toBe(0);

    await p.worker();
    await p.drained();
    const documents = await Promise.all(["list", "put", "gone", "existed"].map((key) => p.stored(key)));
    expect(documents).toEqual([{ list: ["x"] }, { by: "http" }, null, null]);
    expect(await p.deadLetters()).toEqual([]);
  });

  scenario("workers killed in mid-stream apply each record once, in order", async (p, { expect }) => {
    const keys = upTo(50).map((key) => `k${key}`);
    let rounds = 0;
    const round = () => {
      const item = rounds++;
      return p.accept(
        ...keys.flatMap((key) => [p.merge("push", key, { item }), p.merge("add", "hot", { n: 1 })]),
      );
    };
    for (let kills = 0; kills < 3; kills++) {
      const worker = await p.worker({ log: { session_timeout: "3s" } });
      const reached = rounds + 5;
      const caughtUp = async () => ((await p.stored("hot"))?.n as number) >= reached * keys.length;
      do await round();
      while (!(await caughtUp()));
      // The worker has only just been given one round when the next one comes.
      await round();
      await Promise.all([round(), worker.kill("SIGKILL")]);
    }
    await p.worker();
    await p.drained();
    expect(await p.stored("hot")).toEqual({ n: rounds * keys.length });
    for (const key of keys) expect(await p.stored(key)).toEqual({ list: upTo(rounds) });
    expect(await p.deadLetters()).toEqual([]);
  });

  for (const moment of ["its read has been answered", "its write is on the way"]) {
    scenario(`a worker frozen past its session when ${moment} has no second effect`, async (p, t) => {
      const mongo = await closing(t, TcpProxy.start(servers.mongodb8.port));
      const frozen = await p.worker({ mongoPort: mongo.port });
      await p.apply(p.operation("upsert", "counter", { n: 0 }));
      const isRead = (chunk: Buffer) => chunk.includes("\x02find\0") || chunk.includes("\x02aggregate\0");
      const hold = moment.includes("read")
        ? mongo.holdReply((chunk) => isRead(chunk) && chunk.includes("doomed") && chunk.includes("-internal"))
        : mongo.holdRequest((chunk) => !isRead(chunk) && chunk.includes("doomed"));
      await p.accept(p.merge("add", "doomed", { n: 1 }), p.merge("add", "counter", { n: 1 }));
      await hold.reached;
      frozen.signal("SIGSTOP");

      const heir = await p.worker();
      await p.accept(p.merge("add", "counter", { n: 10 }));
      await p.drained();
      t.expect(await p.stored("doomed")).toEqual({ n: 1 });
      await p.apply(p.operation("delete", "doomed"));
      await heir.kill("SIGTERM");

      hold.release();
      frozen.signal("SIGCONT");
      await p.accept(p.merge("add", "counter", { n: 100 }));
      const offsets: (number | undefined)[] = [];
      await waitFor(
        "the woken worker",
        async () => offsets.push(await p.committed()) && offsets.at(-1) === 4,
      );
      t.expect(offsets.filter((offset) => offset !== 3)).toEqual([4]);
      // A graceful stop finishes whatever the worker had begun before it froze.
      t.expect(await frozen.kill("SIGTERM")).toMatchObject({ code: 0 });
      t.expect([await p.stored("counter"), await p.stored("doomed")]).toEqual([{ n: 111 }, null]);
      t.expect(await p.deadLetters()).toEqual([]);
    });
  }

  for (const moment of ["before", "after"]) {
    scenario(
      `a Create that failed is never applied, with the worker killed ${moment} its dead letter`,
      async (p, t) => {
        const kafka = await closing(t, startKafkaProxy(servers.kafka.port));
        const worker = await p.worker({ holdsOffsets: true, brokers: [kafka.address] });
        await p.apply(p.operation("upsert", "a", { by: "http" }));
        const hold = kafka[moment === "before" ? "holdRequest" : "holdReply"](kafkaRequest("Produce"));
        const [accepted] = await p.accept(p.operation("create", "a", { by: "log" }));
        await hold.reached;
        await worker.kill("SIGKILL");
        t.expect(await p.deadLetters()).toHaveLength(moment === "before" ? 0 : 1);
        await p.apply(p.operation("delete", "a"));

        await p.worker();
        await p.drained();
        const failure = { code: "PRECONDITION_FAILED" };
        t.expect(await p.stored("a")).toBeNull();
        t.expect(await p.deadLetters()).toMatchObject([{ offset: 0, uri: p.uri("a"), failure }]);
        t.expect((await p.front.get(`/v1/receipts/${accepted!.receipt}`)).body).toMatchObject({
          status: "DEAD_LETTERED",
          failure,
        });
      },
    );
  }

  scenario(
    "a worker that is starved while it runs good scripts makes no dead letter",
    async (p, { expect }) => {
      const worker = await p.worker({ log: { session_timeout: "60s" } });
      let sent = 0;
      // Each stop is longer than a script may take by the clock, and most fall inside a script.
      for (let stops = 0; stops < 40; stops++) {
        worker.signal("SIGSTOP");
        await p.accept(...upTo(25).map(() => p.merge("slow", "a", { n: 1 })));
        sent += 25;
        await elapse(150);
        worker.signal("SIGCONT");
        await elapse(15);
      }
      await p.drained();
      expect([await p.stored("a"), await p.deadLetters()]).toEqual([{ n: sent }, []]);
    },
  );

  for (const state of ["runs", "is down"]) {
    scenario(
      `a topic made again while the worker ${state} stops loudly, and resumes anew`,
      async (p, { expect }) => {
        let worker = await p.worker();
        const ones = upTo(1000).map(() => p.merge("add", "a", { n: 1 }));
        for (let request = 0; request < 5; request++) await p.accept(...ones);
        await p.accept(p.merge("add", "a", { n: 1 }));
        await p.drained();
        expect(await p.committed()).toBe(5001);

        if (state === "is down") await worker.kill("SIGTERM");
        await withAdmin(brokers, (admin) => admin.deleteTopics({ topics: [p.topic], timeout: 60_000 }));
        const spec = { name: p.topic, partitions: 1, replicationFactor: 1 };
        await expect
          .poll(() => site.log.ensureTopic(spec).then(() => site.log.watermarks(p.topic)))
          .toEqual([{ start: 0, end: 0 }]);
        await p.accept(p.merge("add", "a", { n: 1_000_000 }));
        if (state === "is down") worker = await p.serve("worker");

        await expect
          .poll(() => p.partition(worker))
          .toMatchObject({ state: "stopped", stopped: { cause: "no_committed_offset" } });
        await expect.poll(() => worker.output).toContain("A partition has stopped");
        expect(await p.stored("a")).toEqual({ n: 5001 });
        const order = { store: p.store, topic: p.topic, partition: 0, new_generation: true };
        expect(await p.front.post("/v1/partitions/resume", order)).toMatchObject({ status: 200 });
        await p.drained();
        expect(await p.stored("a")).toEqual({ n: 1_005_001 });
      },
    );
  }

  scenario(
    "a dead letter too large for the broker becomes a reference, and a null value deletes",
    async (p, t) => {
      await p.worker();
      await p.apply(p.operation("upsert", "old", { n: 1 }));
      const key = Buffer.from(p.uri("old"));
      const { maxRecordBytes } = await must(site.log.describe(p.topic));
      const value = Buffer.alloc(maxRecordBytes - key.length, "?");
      const nulls = [1, 2].map(() => ({ key, value: null }));
      t.expect(await site.log.append(p.topic, 0, [{ key, value }, ...nulls])).toMatchObject({
        offsets: [0, 1, 2],
      });
      await p.drained();
      t.expect(await p.stored("old")).toBeNull();
      const letters = await p.deadLetters();
      t.expect(letters).toMatchObject([
        { offset: 0, reference: true, failure: { code: "INVALID_ARGUMENT" } },
      ]);
      const shown = await p.front.get(`/v1/dead-letters/${p.store}/${letters[0]!.position}`);
      t.expect(shown.text.includes(`"${value.toString()}"`)).toBe(true);
    },
  );

  scenario("aborted records are skipped, and the lag of a compacted topic reaches 0", async (p, t) => {
    const settings = { "cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0", "segment.ms": "1" };
    const configEntries = Object.entries(settings).map(([name, value]) => ({ name, value }));
    const resource = { type: kafkajs.ConfigResourceTypes.TOPIC, name: p.topic, configEntries };
    await p.accept(p.operation("upsert", "a", { n: -1 }));
    await withAdmin(brokers, (admin) => admin.alterConfigs({ validateOnly: false, resources: [resource] }));
    await waitFor(
      "compaction",
      async () =>
        (await p.accept(p.operation("upsert", "a", { n: 0 }))) &&
        (await readAll(site.log, p.topic))[0]!.offset > 0,
      { intervalMs: 500 },
    );

    const createPartitioner = kafkajs.Partitioners.DefaultPartitioner;
    const producer = stockKafka(brokers).producer({
      transactionalId: p.topic,
      idempotent: true,
      createPartitioner,
    });
    await producer.connect();
    t.onTestFinished(() => producer.disconnect());
    for (const [key, end] of [
      ["b", "abort"],
      ["c", "commit"],
      ["d", "abort"],
    ] as const) {
      const transaction = await producer.transaction();
      const value = JSON.stringify(p.operation("upsert", key, { n: 1 }));
      await transaction.send({ topic: p.topic, messages: [{ key: p.uri(key), value }] });
      await transaction[end]();
    }
    await p.worker();
    await p.drained();
    const documents = await Promise.all(["a", "b", "c", "d"].map((key) => p.stored(key)));
    t.expect([documents, await p.deadLetters()]).toEqual([[{ n: 0 }, null, { n: 1 }, null], []]);
  });

  scenario("with Kafka down, only asynchronous writes fail, and nothing accepted is lost", async (p, t) => {
    const kafka = await launchKafka();
    t.onTestFinished(() => kafka.stop());
    const broker = kafka.nodes[0]!.process;
    const route = { brokers: kafka.brokers, log: { request_timeout: "3s" } };
    const accepted: number[] = [];
    const unknown: number[] = [];
    let item = 0;
    const tryOne = async () => {
      const mine = item++;
      const [result] = await p.send("RETURN_AFTER_ACCEPTED", [p.merge("push", "a", { item: mine })]);
      if (result!.status === "ACCEPTED") accepted.push(mine);
      else if (result!.failure!.outcome_unknown) unknown.push(mine);
      return result!;
    };
    const refused = { status: "FAILED", failure: { code: "UNAVAILABLE", retryable: true } };

    p.front = await p.serve("engine", route);
    await waitFor("a backlog", async () => (await tryOne()) && accepted.length >= 20, { intervalMs: 0 });
    await Promise.all([tryOne(), broker.kill("SIGKILL")]);
    await tryOne(); // may still find its connection open, and so have an unknown outcome
    t.expect(await tryOne()).toMatchObject(refused);
    await p.apply(p.merge("add", "sync", { n: 1 }));

    await p.front.kill("SIGTERM");
    p.front = await p.serve("all", route);
    t.expect(await tryOne()).toMatchObject(refused);
    await p.apply(p.merge("add", "sync", { n: 1 }));

    await broker.start();
    await waitFor("acceptance", async () => (await tryOne()).status === "ACCEPTED");
    await p.drained();
    const list = (await p.stored("a"))!.list as number[];
    t.expect(list.filter((each) => !unknown.includes(each))).toEqual(accepted);
    t.expect([new Set(list).size, await p.stored("sync")]).toEqual([list.length, { n: 2 }]);
  });
});
