import { expect, test } from "vitest";
import { parseConfig } from "../../../src/config/load.js";
import { EMBEDDED, folderWith, kafkaTopics, lettersOf } from "../../actors/stream-rig.js";
import { stall } from "../../http/harness.js";
import { describeOn } from "../../support/servers.js";
import { runSluice } from "../../support/sluice-process.js";
import { gatewayTo, keptStore, ORDERS, poll, withOrders } from "./rig.js";

const ONE_PARTITION = { local: { ...EMBEDDED, log: { driver: "embedded", partitions: 1 } } };
const at = (second) => new Date(1_700_000_000_000 + second * 1000).toISOString();
/** Out of order, as producers' timestamps may be. */
const TIMED = [
  [10, 1],
  [30, 2],
  [15, 4],
  [40, 8],
];
const timed = TIMED.map(([second, n]) => ({ timestamp: at(second), value: { n } }));

test.each([
  ["earliest", 31],
  [at(20), 30],
  ["latest", 16],
])("a new group with start: %s", async (start, total) => {
  const settings = { stores: { local: keptStore() }, sources: { orders: { ...ORDERS, start } } };
  const engine = await withOrders(settings, { role: "engine" });
  await engine.order("a", ...timed);
  await engine.stop();
  const first = await withOrders(settings);
  await first.control("pause");
  await first.order("a", 16);
  await first.stop();
  const second = await withOrders(settings);
  await second.control("resume");
  await second.caughtUp();
  expect(await second.total("a")).toBe(total);
});

test("a start that does not parse is refused", () => {
  const yaml = JSON.stringify({ sources: { orders: { ...ORDERS, start: "2030-01-31 09:00" } } });
  expect(() => parseConfig(yaml, "sluice.yaml")).toThrow(
    /sources\.orders\.start must be earliest, latest, or/,
  );
});

test("a seek does what its plan says, and marks make a rewind harmless unless it is to apply again", async () => {
  const sluice = await withOrders({ stores: ONE_PARTITION });
  const seek = async (order) => (await sluice.control("seek", order)).body;
  await sluice.control("pause");
  await sluice.order("a", ...timed);
  const partitions = [{ partition: 0, from: 0, to: 1, skips: 1, repeats: 0 }];
  expect(await seek({ to: at(20) })).toEqual({
    name: "orders",
    moved: false,
    applies_again: false,
    partitions,
  });
  expect((await sluice.source()).lag).toBe(4);
  expect(await seek({ to: at(20), confirm: true })).toMatchObject({ moved: true, partitions });
  await poll(sluice.source).toMatchObject({ state: "paused", lag: 3 });
  await sluice.control("resume");
  await sluice.caughtUp();
  expect(await sluice.total("a")).toBe(14);

  expect(await seek({ to: "earliest", confirm: true })).toMatchObject({ partitions: [{ repeats: 4 }] });
  await sluice.order("a", 100);
  await poll(() => sluice.total("a")).toBe(114);
  await seek({ to: 3, again: true, confirm: true });
  await poll(() => sluice.total("a")).toBe(222);
});

test("a seek that cannot be made names the cause and changes nothing", async () => {
  const sluice = await withOrders();
  await sluice.order("a", 1);
  await sluice.caughtUp();
  for (const [order, cause] of [
    [{ to: "yesterday" }, /RFC 3339/],
    [{ to: 0 }, /--partition/],
    [{ to: 9, partition: 1 }, /Offset 9 is outside partition 1/],
    [{ to: { 0: 0, 1: 9 } }, /Offset 9 is outside/],
    [{ to: "latest", partition: 2 }, /no partition 2/],
    [{ to: 0, partition: 2 }, /no partition 2/],
  ]) {
    const { status, body } = await sluice.control("seek", { ...order, confirm: true });
    expect([status, body.detail]).toEqual([400, expect.stringMatching(cause)]);
  }
  const { rows } = sluice.services.stores.get("local").actor.store;
  expect(await rows.list("partitions", "#switches/", undefined, 1)).toEqual([]);
});

test("a rebuild refuses a path that is not empty, and fills an empty one with each record once", async () => {
  const sluice = await withOrders();
  await sluice.order("a", 1, 2, { value: { n: {} } });
  await sluice.order("b", 4);
  await sluice.caughtUp();
  const refused = await sluice.control("rebuild");
  expect([refused.status, refused.body.detail]).toEqual([
    409,
    expect.stringMatching(/local\/totals is not empty/),
  ]);
  expect((await sluice.source()).state).toBe("running");

  for (const key of ["a", "b"]) await sluice.send("DELETE", `/v1/documents/local/totals/s:${key}`);
  const { release } = stall(sluice);
  expect((await sluice.control("rebuild")).body).toEqual({
    name: "orders",
    paths: ["sink://local/totals"],
    offsets: 4,
    dismissed_letters: 1,
  });
  expect((await sluice.source()).rebuild).toEqual({ done: 0, total: 4 });
  release();
  await poll(sluice.source).toMatchObject({ rebuild: null, lag: 0 });
  expect([await sluice.total("a"), await sluice.total("b")]).toEqual([3, 4]);
  expect((await lettersOf(sluice)).map(({ status }) => status)).toEqual(["dismissed", "open"]);
});

test("a record that is in flight when a rebuild is asked for refuses it, and the source runs on", async () => {
  const sluice = await withOrders();
  const { reached, release } = stall(sluice);
  await sluice.order("a", 1);
  await reached;
  const rebuilt = sluice.control("rebuild");
  await poll(sluice.source).toMatchObject({ state: "pausing" });
  release();
  expect((await rebuilt).status).toBe(409);
  await sluice.order("a", 2);
  await poll(() => sluice.total("a")).toBe(3);
});

test("a rebuild puts stream time back, so a timer waits for the records before it", async () => {
  const programs = folderWith({
    "add.lua": `return function(c, i, ctx) ctx.set_timer("t", ${Date.parse(at(20))}, "close", {}) return { n = 1 } end`,
    "close.lua": "return function(c) return { n = 2 } end",
  });
  const orders = { ...ORDERS, time: "{value.at}", idle: "1h" };
  const sluice = await withOrders({ stores: ONE_PARTITION, programs, sources: { orders } });
  const { times } = sluice.services.stores.get("local").log.effects;
  await sluice.order("a", { value: { at: at(10) } });
  await poll(() => sluice.total("a")).toBe(1);
  await times.raise("orders", Date.parse(at(99)));
  await poll(() => sluice.total("a")).toBe(2);
  await sluice.send("DELETE", "/v1/documents/local/totals/s:a");
  expect((await sluice.control("rebuild")).status).toBe(200);
  // As a sweep from before the rebuild would.
  await times.raise("orders", Date.parse(at(99)));
  expect((await sluice.post("/v1/flush", { store: "local", deep: true })).status).toBe(200);
  expect(await sluice.total("a")).toBe(1);
  expect(await times.read("orders")).toBeLessThanOrEqual(Date.parse(at(10)));
});

test("the commands work through a gateway: a seek asks first, and a rebuild follows a reload into a new path", async () => {
  const sources = { orders: ORDERS };
  const sluice = await withOrders({ stores: ONE_PARTITION, sources });
  const { url } = await gatewayTo(sluice);
  const run = (words, input?) => runSluice(["source", ...words.split(" "), "--url", url], { input });
  await sluice.control("pause");
  await sluice.order("a", 1, 2);
  expect(await run("seek orders --to latest", "")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("skips 2 offsets"),
  });
  expect((await sluice.source()).lag).toBe(2);
  expect((await run("seek orders --to latest", "y\n")).code).toBe(0);
  await poll(sluice.source).toMatchObject({ lag: 0 });

  sources.orders = { ...ORDERS, uri: "sink://local/{key}/s:total" };
  await sluice.post("/v1/reload");
  expect((await sluice.control("rebuild")).body.detail).toMatch(/--path/);
  expect((await run("rebuild orders --path sink://local/a")).stdout).toBe(
    "Rebuilt sink://local/a from 2 offsets.\n",
  );
  expect((await sluice.get("/v1/documents/local/a/s:total")).body).toEqual({ n: 3 });
});

describeOn(["kafka"], "on Kafka", () => {
  test("a source starts at a time, is moved to another, and is rebuilt", async () => {
    const kafka = await kafkaTopics();
    await kafka.create("in", 2);
    const records = TIMED.map(([second, n]) => ({
      key: Buffer.from("a"),
      value: Buffer.from(JSON.stringify({ n })),
      timeMs: Date.parse(at(second)),
    }));
    // With these timestamps the broker's retention would soon remove them.
    const shiftMs = Date.now() - Date.parse(at(60));
    const lately = (second) => new Date(Date.parse(at(second)) + shiftMs).toISOString();
    await kafka.log.append(
      kafka.name("in"),
      0,
      records.map((each) => ({ ...each, timeMs: each.timeMs + shiftMs })),
    );
    const sluice = await withOrders({
      sources: { orders: { ...ORDERS, ...kafka.reader("in"), start: lately(35) } },
    });
    await poll(() => sluice.total("a")).toBe(8);
    await sluice.control("seek", { to: lately(20), again: true, confirm: true });
    await poll(() => sluice.total("a")).toBe(22);
    await sluice.control("pause");
    await sluice.send("DELETE", "/v1/documents/local/totals/s:a");
    expect((await sluice.control("rebuild")).body.offsets).toBe(4);
    await poll(sluice.source).toMatchObject({ rebuild: null, lag: 0 });
    expect(await sluice.total("a")).toBe(15);
  });
});
