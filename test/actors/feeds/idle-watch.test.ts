import { expect, it, onTestFinished, vi } from "vitest";
import { FeedJournal } from "../../../src/actors/feeds/feed-journal.js";
import { DEFAULT_FEED_SETTINGS } from "../../../src/actors/feeds/feed-settings.js";
import { Feed } from "../../../src/actors/feeds/feed.js";
import { LogRig, range } from "../log-rig.js";
import { lua, OUTAGE, upsert } from "../rig.js";

/** Feed `f<n>` follows the collection `c<n>`. */
function addFeeds(rig, { node, log, driver }, count) {
  const { environment } = rig;
  const journal = new FeedJournal(node.actor.store.rows, environment);
  const format = { keyEncoding: "string", valueEncoding: "json" };
  const feeds = range(count).map((n) => {
    const topic = { name: `f${n}`, partitions: 1, replicationFactor: 1 };
    const destination = { kind: "topic", log: driver, topic, format };
    const settings = {
      ...DEFAULT_FEED_SETTINGS,
      name: `f${n}`,
      path: `shop/c${n}`,
      destination,
      projection: {},
    };
    const parts = { store: node.actor, storeLog: log, journal, projector: lua, environment };
    return new Feed({ ...parts, settings, configuredPartitions: 4 });
  });
  node.actor.follow(journal);
  for (const feed of feeds) feed.start();
  return feeds;
}

async function idleFeeds(count) {
  const rig = new LogRig({ partitions: 4 });
  const [worker, engine] = [await rig.engine(), await rig.engine()];
  const feeds = addFeeds(rig, worker, count);
  addFeeds(rig, engine, count);
  worker.log.consume();
  await rig.clock.advance(40_000);
  return { rig, worker, engine, feeds };
}

it("100 idle feeds share one look at the Store, and each wakes within its delay of another process's write", async () => {
  const warned = vi.fn();
  process.on("warning", warned);
  onTestFinished(() => void process.off("warning", warned));
  const { rig, worker, engine, feeds } = await idleFeeds(100);
  let logCalls = 0;
  worker.driver.faults = () => void logCalls++;
  worker.node.calls.length = 0;
  await rig.clock.advance(30_000);
  // What is left for each feed is one call about its topic in 30 s.
  expect(worker.node.calls.length / 30).toBeLessThan(4);
  expect(logCalls / 30).toBeLessThan(5);
  expect(new Set(feeds.map((feed) => feed.report().state))).toEqual(new Set(["waiting"]));

  await engine.node.write(["c1/a", "c10/a", "c99/a"].map((key) => upsert(key, {})));
  await rig.clock.advance(DEFAULT_FEED_SETTINGS.delayMs + 100);
  expect(feeds.filter((feed) => feed.report().events > 0).map(({ name }) => name)).toEqual([
    "f1",
    "f10",
    "f99",
  ]);
  expect(warned).not.toHaveBeenCalled();
});

it("a quiet process comes to count the changes that another has left", async () => {
  const rig = new LogRig({ partitions: 4 });
  const [writer, quiet] = [await rig.engine(), await rig.engine()];
  addFeeds(rig, writer, 2);
  const feeds = addFeeds(rig, quiet, 2);
  await rig.clock.advance(40_000);
  await writer.node.write([upsert("c1/a", {})]);
  await rig.clock.advance(16_000);
  expect(feeds.map((feed) => feed.report().backlog)).toEqual([0, 1]);
});

it("a sleeping feed shows an outage of the Store, and goes on after it", async () => {
  const { rig, worker, engine, feeds } = await idleFeeds(1);
  worker.node.outage = OUTAGE;
  await rig.until(() => feeds[0].report().state === "blocked");
  await engine.node.write([upsert("c0/a", {})]);
  worker.node.outage = undefined;
  await rig.until(() => feeds[0].report().events === 1);
  expect(feeds[0].report().blockedBy).toBeUndefined();
});
