import { expect, it } from "vitest";
import { add, serve, upsert, uriOf } from "../../http/harness.js";
import { elapse } from "../../support/elapse.js";
import { describeOn } from "../../support/servers.js";
import { runSluice } from "../../support/sluice-process.js";
import {
  applied,
  EMBEDDED,
  feedOf,
  flush,
  folderWith,
  kafkaTopics,
  lettersOf,
  mongoDatabase,
  published,
  searchIndex,
} from "../stream-rig.js";

const [ITEMS, COPIES] = ["sink://local/shop/items", "sink://copy/shop/items"];
const copies = async (sluice, keys, store = "copy") =>
  (await sluice.read(...keys.map((key) => uriOf(key, store)))).map(({ document }) => document);

it("keeps another Store in step on the embedded Log, through where, select and deletes", async () => {
  const sluice = await serve({
    stores: { local: EMBEDDED, copy: { storage: { driver: "embedded" } } },
    feeds: {
      out: { from: ITEMS, to: COPIES, delay: "50ms", where: "doc.n < 3", select: { m: "doc.n * 10" } },
    },
  });
  const keys = ["a", "b", "c"];
  await applied(
    sluice,
    keys.map((key) => upsert(key, { n: 1 })),
  );
  await expect.poll(() => copies(sluice, keys)).toEqual([{ m: 10 }, { m: 10 }, { m: 10 }]);
  await applied(sluice, [add("a"), upsert("b", { n: 3 }), { uri: uriOf("c"), action: "delete" }]);
  await expect.poll(() => copies(sluice, keys)).toEqual([{ m: 20 }, undefined, undefined]);
  const listed = await runSluice(["feed", "list", "--url", sluice.url]);
  expect(listed.stdout).toMatch(new RegExp(`out +${ITEMS} +${COPIES} +(waiting|publishing) `));
});

it("publishes after a restart what it had not, and backfills from where it was interrupted", async () => {
  const folder = folderWith({});
  const at = (name) => ({ driver: "embedded", path: `${folder}/${name}` });
  const stores = { local: { storage: at("local"), log: at("log") }, copy: { storage: at("copy") } };
  const feeds = (more) => ({ out: { from: ITEMS, to: COPIES, max_outstanding: 20, ...more } });
  const keys = Array.from({ length: 50 }, (_, index) => `k${index}`);
  const before = await serve({ stores });
  await applied(
    before,
    keys.map((key) => upsert(key, { key })),
  );
  await before.stop();

  const slow = await serve({ stores, feeds: feeds({ delay: "1h" }) });
  await applied(slow, [upsert("new", { key: "new" })]);
  expect((await slow.post("/v1/feeds/out/backfill")).body).toEqual({ listed: 20, skipped: 0, done: false });
  expect((await slow.post("/v1/feeds/out/backfill")).status).toBe(429);
  expect(await copies(slow, ["new"])).toEqual([undefined]);
  expect(await slow.stop()).toBe(true);

  const sluice = await serve({ stores, feeds: feeds({ delay: "300ms" }) });
  const run = await runSluice(["feed", "backfill", "out", "--url", sluice.url]);
  expect(run).toMatchObject({ code: 0, stdout: expect.stringContaining("Listed 51 documents.") });
  expect(run.stderr).toMatch(/^40 documents so far$/m);
  await expect.poll(() => copies(sluice, [...keys, "new"])).toEqual([...keys, "new"].map((key) => ({ key })));
  await published(sluice, "out");
  // The new document's own change, and each of the 51 once.
  expect((await feedOf(sluice, "out")).events).toBeLessThanOrEqual(52);
});

describeOn(["kafka", "mongodb8", "elasticsearch"], "a feed from MongoDB into Elasticsearch", () => {
  it("converts, deletes, waits out a blocked index, and replays what the mapping refused", async () => {
    const [kafka, mongo, index] = [await kafkaTopics(), mongoDatabase(), searchIndex("elasticsearch")];
    const mappings = {
      dynamic: "strict",
      properties: { n: { type: "long" }, at: { type: "date" }, ref: { type: "keyword" } },
    };
    await index.call("PUT", `/${index.name}`, { mappings });
    const from = `sink://main/${mongo.name}/items`;
    const config = {
      stores: { main: { storage: mongo.storage, log: kafka.storeLog() }, search: { storage: index.storage } },
      feeds: { out: { from, to: `sink://search/${index.name}`, delay: "100ms" } },
    };
    const [engine, worker] = await Promise.all(
      ["engine", "worker"].map((role) => serve(config, { role, stores: ["main"] })),
    );
    expect([...worker.services.stores.keys()]).toEqual(["main"]);
    const put = (key, document) => ({ uri: `${from}/s:${key}`, action: "upsert", document });
    const [at, ref] = ["2026-01-02T03:04:05Z", "0123456789abcdef01234567"];
    await applied(engine, [
      put("a", { at: { $date: at }, ref: { $oid: ref } }),
      put("b", { n: 1 }),
      put("odd", { extra: 1 }),
    ]);
    await expect.poll(() => index.documents()).toEqual({ a: { at, ref }, b: { n: 1 } });
    await expect
      .poll(() => lettersOf(engine, "main"))
      .toMatchObject([{ origin: "feed", uri: `${from}/s:odd` }]);

    await index.call("PUT", `/${index.name}/_settings`, { "index.blocks.write": true });
    await applied(engine, [{ uri: `${from}/s:a`, action: "delete" }, put("b", { n: 2 })]);
    await expect
      .poll(() => feedOf(worker, "out"))
      .toMatchObject({ blocked_by: { message: expect.stringContaining("block") } });
    await index.call("PUT", `/${index.name}/_settings`, { "index.blocks.write": false });
    await index.call("PUT", `/${index.name}/_mapping`, { properties: { extra: { type: "long" } } });
    expect((await engine.post("/v1/dead-letters/main/replay", { all: true })).body).toMatchObject({
      replayed: 1,
    });
    await expect.poll(() => index.documents()).toEqual({ b: { n: 2 }, odd: { extra: 1 } });
    expect(await lettersOf(engine, "main")).toHaveLength(1);
  });
});

describeOn(["kafka", "mongodb8"], "feeds in a chain", () => {
  it("go on from a Store that another worker serves, hurried by one flush", async () => {
    const [kafka, mongo] = [await kafkaTopics(), mongoDatabase()];
    const [first, second] = ["first", "second"].map((store) => `sink://${store}/${mongo.name}/${store}`);
    const slow = { delay: "1h", markers: true };
    const config = {
      stores: {
        first: { storage: mongo.storage, log: kafka.storeLog("first") },
        second: { storage: mongo.storage, log: kafka.storeLog("second", { partitions: 3 }) },
      },
      feeds: {
        copy: { from: first, to: second, ...slow },
        out: { from: second, topic: kafka.name("out"), ...slow },
      },
    };
    const [one, two] = await Promise.all(
      ["first", "second"].map((store) => serve(config, { stores: [store] })),
    );
    await expect.poll(() => feedOf(two, "out")).toMatchObject({ partitions: [0, 1, 2] });
    await applied(one, [{ ...add("a"), uri: `${first}/s:a` }]);
    await flush(one, "first");
    await expect.poll(() => kafka.latest("out")).toEqual({ a: { n: 1 } });
  });
});

describeOn(["kafka"], "flush markers", () => {
  const slow = { delay: "1h", markers: true };
  const allHeld = (sluice) =>
    expect
      .poll(async () => (await sluice.get("/v1/actors/partitions")).body.partitions.map(({ epoch }) => epoch))
      .not.toContain(null);

  it("carry a write through two stages with long delays, one for each partition", async () => {
    const kafka = await kafkaTopics();
    await kafka.create("middle", 3);
    const { brokers } = kafka.reader("middle");
    const sluice = await serve({
      stores: { local: EMBEDDED, next: EMBEDDED },
      bundle: { max_time: "1h" },
      sources: { middle: { ...kafka.reader("middle"), uri: "sink://next/shop/items/s:{key}" } },
      feeds: {
        first: { from: ITEMS, brokers, topic: kafka.name("middle"), ...slow },
        second: { from: "sink://next/shop/items", brokers, topic: kafka.name("out"), partitions: 5, ...slow },
        unmarked: { from: ITEMS, brokers, topic: kafka.name("unmarked"), delay: "1h" },
      },
    });
    await allHeld(sluice);
    const keys = Array.from({ length: 20 }, (_, index) => `k${index}`);
    await sluice.write(
      keys.map((key) => add(key)),
      { completion_mode: "RETURN_AFTER_ACCEPTED" },
    );
    await expect.poll(() => feedOf(sluice, "first")).toMatchObject({ backlog: 20, events: 0 });
    await flush(sluice);

    await expect
      .poll(() => kafka.latest("out"))
      .toEqual(Object.fromEntries(keys.map((key) => [key, { n: 1 }])));
    const marked = async (topic) => [
      ...new Set((await kafka.markers(topic)).map(({ partition }) => partition)),
    ];
    await expect.poll(() => marked("out")).toEqual([0, 1, 2, 3, 4]);
    expect(await marked("middle")).toEqual([0, 1, 2]);
    expect([await kafka.events("unmarked"), await marked("unmarked")]).toEqual([[], []]);
  });

  it("fall quiet in a loop", async () => {
    const kafka = await kafkaTopics();
    await kafka.create("loop", 2);
    const { brokers, topic } = kafka.reader("loop");
    const sluice = await serve({
      stores: { local: EMBEDDED },
      sources: { loop: { ...kafka.reader("loop"), uri: `${ITEMS}/s:{key}` } },
      feeds: { out: { from: ITEMS, brokers, topic, ...slow } },
    });
    await allHeld(sluice);
    await applied(sluice, [upsert("a", { n: 1 })]);
    await flush(sluice);

    const hops = async () =>
      (await kafka.markers("loop")).map(({ headers }) => Number(headers["sluice-flush"]));
    await expect.poll(hops).toContain(7);
    // A feed waits up to half a second for its partitions' markers, so a longer silence is the end.
    const quiet = async () => {
      const before = (await hops()).length;
      await kafka.drained("loop");
      await elapse(1000);
      return (await hops()).length === before;
    };
    await expect.poll(quiet).toBe(true);
    expect(Math.max(...(await hops()))).toBeLessThanOrEqual(8);
    // The event was written back as it was, which is no change.
    expect((await kafka.events("loop")).map(({ value }) => String(value))).toEqual(['{"n":1}']);
  });
});
