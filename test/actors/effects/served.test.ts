import { expect, it } from "vitest";
import { SluiceClient } from "../../../src/client/index.js";
import { unavailable } from "../../../src/model/failure.js";
import { serve, uriOf } from "../../http/harness.js";
import { describeOn } from "../../support/servers.js";
import { runSluice } from "../../support/sluice-process.js";
import { applied, EMBEDDED, folderWith, kafkaTopics, mongoDatabase, searchIndex } from "../stream-rig.js";

const PROGRAMS = {
  "order.lua": `return function(_, order, ctx)
    if order.n < 0 then ctx.refuse("negative", { n = order.n }) end
    ctx.send{ uri = order.total, program = "count", document = { n = order.n, at = order.at } }
    if order.ms then ctx.set_timer("remind", ctx.time + order.ms, "remind", { n = order.n }) end
    return { n = order.n }
  end`,
  "count.lua": "return function(c, i) return { n = (c and c.n or 0) + i.n, at = i.at } end",
  "remind.lua": `return function(_, i, ctx) ctx.emit("reminders", { key = ctx.key, value = i }) return sluice.DELETE end`,
};
const ordering = (uri, document) => ({ uri, action: "merge", program: "order", document });
const flush = async (sluice, store) => (await sluice.post("/v1/flush", { store, deep: true })).body;

it.each(["wasm", "fengari"])(
  "on %s, a Merge sends to another Store, and a refusal has its reason",
  async (engine) => {
    const sluice = await serve({
      stores: { local: EMBEDDED, far: EMBEDDED },
      programs: folderWith(PROGRAMS),
      lua: { engine },
    });
    const total = uriOf("total", "far");
    const orders = [2, -1, 3].map((n) => ordering(uriOf(`o${n}`), { n, total }));
    const refused = { status: "PRECONDITION_FAILED", failure: { reason: "negative", details: { n: -1 } } };
    for (const _ of ["first", "repeat"])
      expect((await sluice.write(orders, {}, { "idempotency-key": "k" })).body.results).toMatchObject([
        { status: "APPLIED" },
        refused,
        { status: "APPLIED" },
      ]);
    const client = new SluiceClient({ url: sluice.url });
    await client.flush("local", { deep: true }).finally(() => client.close());
    expect(await sluice.read(total)).toMatchObject([{ document: { n: 5 } }]);
  },
);

it("inspection shows a document's timers and undelivered messages, the relays and the stream time", async () => {
  const sluice = await serve({ stores: { local: EMBEDDED }, programs: folderWith(PROGRAMS) });
  const { log } = sluice.services.stores.get("local");
  const append = log.topics.log.append.bind(log.topics.log);
  const failure = unavailable("the disk is gone");
  log.topics.log.append = async () => ({ offsets: [], uncertain: 0, failure });
  await applied(sluice, [ordering(uriOf("a"), { n: 1, total: uriOf("total"), ms: 3_600_000 })]);
  const inspect = async () => (await sluice.get(`/v1/actors/address?uri=${uriOf("a")}`)).body;
  const timers = [{ name: "remind", program: "remind", source: null }];
  expect(await inspect()).toMatchObject({ timers, undelivered: [{ to: uriOf("total"), hops: 1 }] });
  const relays = async () => (await sluice.get("/v1/actors/relays")).body;
  await expect
    .poll(async () => (await relays()).relays.map(({ blocked_by }) => blocked_by?.message))
    .toContain("the disk is gone");
  const late = await sluice.post("/v1/flush", { store: "local", deep: true, timeout_ms: 200 });
  expect([late.status, late.body.detail]).toEqual([
    504,
    expect.stringContaining("the relays of Store local"),
  ]);
  expect((await runSluice(["relay", "list", "--url", sluice.url])).stdout).toMatch(
    /relay \d +blocked +the disk is gone/,
  );

  log.topics.log.append = append;
  await flush(sluice, "local");
  expect(await inspect()).toMatchObject({ timers, undelivered: [] });
  const clock = {
    source: null,
    time: expect.any(String),
    next_timer_at: (await inspect()).timers[0].at,
    held_by: null,
  };
  await expect
    .poll(async () => (await relays()).stores)
    .toMatchObject([{ pending: 0, stream_times: [clock] }]);
  expect((await sluice.get("/metrics")).text).toContain('sluice_messages_total{store="local"} 1');
});

describeOn(["kafka", "mongodb8", "opensearch"], "on Kafka", () => {
  it("MongoDB and search send to each other, and their timers emit", async () => {
    const [kafka, mongo, index] = [await kafkaTopics(), mongoDatabase(), searchIndex("opensearch")];
    const sluice = await serve({
      stores: {
        mongo: { storage: mongo.storage, log: kafka.storeLog("mongo") },
        search: { storage: index.storage, log: kafka.storeLog("search") },
      },
      outputs: { reminders: { topic: kafka.name("reminders"), partitions: 2 } },
      programs: folderWith(PROGRAMS),
    });
    const inMongo = (key) => `sink://mongo/${mongo.name}/items/s:${key}`;
    const inSearch = (key) => `sink://search/${index.name}/s:${key}`;
    const at = { $date: "2030-01-02T03:04:05Z" };
    await applied(sluice, [
      ...[1, 2, 3].map((n) => ordering(inMongo(`m${n}`), { n, at, total: inSearch("total"), ms: 0 })),
      ...[4, 5].map((n) => ordering(inSearch(`s${n}`), { n, total: inMongo("total"), ms: 0 })),
    ]);
    for (const store of ["mongo", "search"]) expect(await flush(sluice, store)).toMatchObject({ store });
    expect(await index.documents()).toEqual({ total: { n: 6, at: "2030-01-02T03:04:05Z" } });
    expect(
      await mongo.db
        .collection("items")
        .find({}, { projection: { __sink: 0 } })
        .toArray(),
    ).toEqual([{ _id: "total", n: 9 }]);
    expect(await kafka.latest("reminders")).toEqual({
      m1: { n: 1 },
      m2: { n: 2 },
      m3: { n: 3 },
      s4: { n: 4 },
      s5: { n: 5 },
    });
  });
});
