import { expect, it, vi } from "vitest";
import { FeedActor } from "../../../src/actors/feeds/feed-actor.js";
import { FeedBacklog } from "../../../src/actors/feeds/feed-backlog.js";
import { FeedRows, rowWrite } from "../../../src/actors/feeds/feed-rows.js";
import { publishPartition } from "../../../src/actors/feeds/partition-publisher.js";
import { PendingChanges } from "../../../src/actors/feeds/pending-changes.js";
import { PublisherTenure } from "../../../src/actors/feeds/publisher-tenure.js";
import { StoreTarget } from "../../../src/actors/feeds/store-target.js";
import { tooLarge, unavailable } from "../../../src/model/failure.js";
import { markerHops } from "../../../src/model/records/marker.js";
import { writeRows } from "../../../src/storage/row-table.js";
import { address, isCommit, Rig } from "../rig.js";
import { MemoryStore } from "../../fakes/memory-store.js";
import { serve, upsert, uriOf } from "../../http/harness.js";
import { testEnvironment } from "../../support/environment.js";
import { withAdmin } from "../../support/kafka.js";
import { describeOn, servers } from "../../support/servers.js";
import { applied, EMBEDDED, feedOf, flush, kafkaTopics, lettersOf, published } from "../stream-rig.js";

const from = "sink://local/shop/items";

/** One partition's publisher, whose passes hold 250 rows. */
function smallPublisher() {
  const environment = testEnvironment();
  const { clock } = environment;
  const stored = new MemoryStore().rows;
  const rows = new FeedRows(
    stored,
    { name: "out", store: "local", path: "shop/items" },
    () => 1,
    environment,
  );
  const tenure = new PublisherTenure(stored, "out", 0, new AbortController().signal, clock);
  const events = [];
  const deliver = async (keys) => {
    events.push(...keys.map(({ segment, quiet, formerKeys }) => [segment, quiet, [...(formerKeys ?? [])]]));
    return { events: keys.length, failures: keys.map(() => undefined) };
  };
  const parts = {
    rows,
    pending: new PendingChanges(rows, clock, 60_000, 250),
    backlog: new FeedBacklog(rows, clock, async () => true),
    target: { chunkKeys: 500, deliver },
    deadLetter: async () => undefined,
    onEvents: () => undefined,
  };
  return {
    events,
    rowsLeft: () => stored.peek("feeds").filter(({ key }) => key.startsWith("changes/")).length,
    commit: (atMs, keys, flags = {}) =>
      writeRows(stored, "feeds", rows.plan(keys, flags, atMs).map(rowWrite)),
    async period(beganAtMs) {
      while ((await publishPartition(tenure, parts, beganAtMs)).more);
    },
  };
}

it("gives a hot key one event in a period whose rows take several passes", async () => {
  const { commit, period, events, rowsLeft } = smallPublisher();
  await commit(1, ["s:backfilled"], { quiet: true });
  await commit(2, [["s:moved", "b2xk"]]);
  for (let atMs = 3; atMs < 900; atMs++) await commit(atMs, ["s:hot"]);
  await period(1000);
  expect(events.sort()).toEqual([
    ["s:backfilled", true, []],
    ["s:hot", false, []],
    ["s:moved", false, ["b2xk"]],
  ]);
  expect(rowsLeft()).toBe(0);
});

it("ends a period although writers keep adding rows", async () => {
  const { commit, period, events, rowsLeft } = smallPublisher();
  await commit(1, ["s:early"]);
  for (let atMs = 2; atMs < 1500; atMs++) await commit(atMs, ["s:hot"]);
  await period(300);
  expect(events.map(([segment]) => segment).sort()).toEqual(["s:early", "s:hot"]);
  expect(rowsLeft()).toBeGreaterThan(500);
});

it("copies fewer documents at once when they are large", async () => {
  const sluice = await serve({
    stores: {
      local: { ...EMBEDDED, log: { driver: "embedded", partitions: 1 } },
      copy: { storage: { driver: "embedded" } },
    },
    feeds: {
      out: { from, to: "sink://copy/shop/items", delay: "1h", markers: true, select: { text: "doc.text" } },
    },
  });
  const { actor } = sluice.services.stores.get("copy");
  const mirror = actor.mirror.bind(actor);
  let [running, most] = [0, 0];
  vi.spyOn(actor, "mirror").mockImplementation((...args) => {
    most = Math.max(most, ++running);
    return mirror(...args).finally(() => running--);
  });
  const text = "x".repeat(1024 * 1024);
  for (let index = 0; index < 36; index++) await applied(sluice, [upsert(`k${index}`, { text })]);
  await flush(sluice);
  await expect.poll(() => feedOf(sluice, "out")).toMatchObject({ events: 36 });
  expect(most).toBeLessThanOrEqual(16);
});

it("is blocked for as long as one key is left behind", async () => {
  const sluice = await serve({
    stores: { local: EMBEDDED, copy: { storage: { driver: "embedded" } } },
    feeds: { out: { from, to: "sink://copy/shop/items", delay: "1h", markers: true } },
  });
  const { actor } = sluice.services.stores.get("copy");
  const mirror = vi.spyOn(actor, "mirror").mockResolvedValue(unavailable("the copy is down"));
  await applied(sluice, [upsert("a", { n: 1 })]);
  await flush(sluice);
  await expect
    .poll(() => feedOf(sluice, "out"))
    .toMatchObject({ state: "blocked", blocked_by: { message: expect.stringContaining("copy is down") } });

  mirror.mockRestore();
  await flush(sluice);
  await expect
    .poll(() => feedOf(sluice, "out"))
    .toMatchObject({ state: "waiting", blocked_by: null, events: 1 });
});

it("keeps a row open for a copy whose insert may yet land, and for no other", async () => {
  const rig = new Rig();
  const node = rig.node();
  const stored = new MemoryStore().rows;
  const rows = new FeedRows(
    stored,
    { name: "out", store: "db", path: "shop/items" },
    () => 1,
    testEnvironment(),
  );
  const listed = () => stored.peek("feeds").map(({ value }) => JSON.parse(value));
  const view = { latest: async () => [rig.encode({ n: 1 })] };
  const target = new StoreTarget(view, rows, node.actor.rules.dialect, node.actor, "shop/items");
  let whileSending;
  node.on(isCommit(), ({ unknown }) => ((whileSending = listed()), unknown(unavailable("no answer"))));

  const copy = (key) => rig.settle(target.deliver([{ address: address(key) }]));
  expect([(await copy("late")).events, (await copy("sure")).events]).toEqual([0, 1]);
  const open = [{ version: 1, open: true, path: "shop/items", keys: ["s:late"] }];
  expect([whileSending, listed()]).toEqual([open, open]);
});

it("is no longer blocked once it has its tenure, however far off its period is", async () => {
  const { rows } = new MemoryStore();
  const get = vi.spyOn(rows, "get").mockResolvedValue(unavailable("the Store is down"));
  const actor = new FeedActor({
    journal: { idle: { remove() {} } },
    settings: { name: "out", delayMs: 3600_000 },
    environment: testEnvironment(),
    publisher: { rows: { rows } },
  });
  const stopping = new AbortController();
  actor.assigned(0, stopping.signal);
  actor.start();
  await expect.poll(() => actor.blockedBy?.message).toContain("the Store is down");

  get.mockRestore();
  await expect.poll(() => actor.state).toBe("waiting");
  expect(actor.blockedBy).toBeUndefined();
  stopping.abort();
  await actor.stop();
});

describeOn(["kafka"], "a feed to a topic", () => {
  const { brokers } = servers.kafka;

  it("dead-letters a document that is too large to be read, and goes on", async () => {
    const kafka = await kafkaTopics();
    const out = { from, brokers, topic: kafka.name("out"), delay: "1h", markers: true };
    const sluice = await serve({ stores: { local: EMBEDDED }, feeds: { out } });
    const keys = ["a", "b", "huge", "c", "d"];
    await applied(
      sluice,
      keys.map((key) => upsert(key, { n: 1 })),
    );
    const { store } = sluice.services.stores.get("local").actor;
    const load = store.load.bind(store);
    const rejected = { kind: "rejected", failure: tooLarge("the stored document is too large") };
    vi.spyOn(store, "load").mockImplementation(async (addresses) =>
      (await load(addresses)).map((outcome, at) =>
        addresses[at].uri === uriOf("huge") ? rejected : outcome,
      ),
    );
    await flush(sluice);
    await published(sluice, "out");
    expect(Object.keys(await kafka.latest("out")).sort()).toEqual(["a", "b", "c", "d"]);
    expect(await lettersOf(sluice)).toMatchObject([
      { uri: uriOf("huge"), failure: { message: expect.stringContaining("too large") } },
    ]);
  });

  it("sends its markers to a compacted topic too", async () => {
    const kafka = await kafkaTopics();
    const topic = kafka.name("out");
    const configEntries = [{ name: "cleanup.policy", value: "compact" }];
    await withAdmin(brokers, (admin) =>
      admin.createTopics({ topics: [{ topic, numPartitions: 1, configEntries }], waitForLeaders: false }),
    );
    await expect.poll(() => kafka.log.describe(topic)).toMatchObject({ partitions: 1 });
    const out = { from, brokers, topic, delay: "50ms", markers: true };
    const sluice = await serve({ stores: { local: EMBEDDED }, feeds: { out } });
    await applied(sluice, [upsert("a", { n: 1 })]);
    await expect.poll(async () => (await kafka.markers("out")).map(markerHops)).toEqual([0]);
    expect(await feedOf(sluice, "out")).toMatchObject({ events: 1, blocked_by: null });
  });
});
