import { expect, test } from "vitest";
import { feedOf } from "../../actors/stream-rig.js";
import { stall, upsert } from "../../http/harness.js";
import { runSluice } from "../../support/sluice-process.js";
import { gatewayTo, keptStore, ORDERS, poll, withOrders } from "./rig.js";

const feeds = { items: { from: "sink://local/shop/items", topic: "items", delay: "10ms" } };
const eventsOf = async (sluice) => (await sluice.get("/v1/topics/local/items")).body.records;
const statesOf = async (sluice) =>
  (await sluice.get("/v1/actors/partitions")).body.partitions.flatMap(({ source, state }) =>
    source ? state : [],
  );

test("a pause of a source and of a feed holds across a restart, and a resume loses nothing", async () => {
  const settings = { stores: { local: keptStore() }, feeds };
  const first = await withOrders(settings);
  await first.order("a", 1);
  await poll(() => first.total("a")).toBe(1);
  const { body: paused } = await first.control("pause");
  expect(paused).toEqual({ name: "orders", state: "paused", paused_at: expect.any(String) });
  expect((await first.control("pause")).body).toEqual(paused);
  expect((await first.post("/v1/feeds/items/pause")).body.state).toBe("paused");
  await first.order("a", 2, 4);
  await first.write([upsert("x", { n: 1 })]);
  await first.stop();

  const second = await withOrders(settings);
  await second.write([upsert("x", { n: 2 })]);
  await poll(() => statesOf(second)).toEqual(["suspended", "suspended"]);
  await poll(() => feedOf(second, "items")).toMatchObject({
    state: "paused",
    partitions: [0, 1],
    backlog: 2,
  });
  expect(await second.source()).toMatchObject({ ...paused, lag: 2, trouble: null });
  expect([await second.total("a"), await eventsOf(second)]).toEqual([1, []]);
  expect((await second.get("/readyz")).status).toBe(200);

  expect((await second.control("resume")).body.state).toBe("running");
  await second.post("/v1/feeds/items/resume");
  await poll(() => second.total("a")).toBe(7);
  await poll(() => eventsOf(second)).toMatchObject([{ key: "x", value: { n: 2 } }]);
});

test("a source is pausing until its records in flight are applied and committed", async () => {
  const sluice = await withOrders();
  const { reached, release } = stall(sluice);
  await sluice.order("a", 1);
  await reached;
  const pausing = sluice.control("pause");
  await poll(() => statesOf(sluice).then((states) => states.sort())).toEqual(["draining", "suspended"]);
  expect(await sluice.source()).toMatchObject({ state: "pausing", lag: 1 });
  release();
  expect((await pausing).body.state).toBe("paused");
  expect([await sluice.total("a"), (await sluice.source()).lag]).toEqual([1, 0]);
});

test("a worker learns of a pause that another process stored", async () => {
  const sluice = await withOrders();
  await poll(() => statesOf(sluice)).toEqual(["running", "running"]);
  const value = JSON.stringify({ version: 1, edition: 1, paused_at_ms: 1 });
  const { rows } = sluice.services.stores.get("local").actor.store;
  await rows.write("partitions", [{ key: "#switches/source/orders", value, expect: "absent" }]);
  await poll(() => statesOf(sluice)).toEqual(["suspended", "suspended"]);
});

test("the commands work through a gateway, and tell the sources of one topic apart", async () => {
  const sources = { orders: ORDERS, copies: { topic: "orders", uri: "sink://local/copies/s:{key}" } };
  const { url } = await gatewayTo(await withOrders({ sources }));
  const run = (...words) => runSluice([...words, "--url", url]);
  expect((await run("source", "pause", "copies")).stdout).toBe("The source copies is paused.\n");
  const [listed, partitions] = await Promise.all([run("source", "list"), run("partition", "list")]);
  expect(listed.stdout).toMatch(/^orders +local +orders +running +2 +0 +-\ncopies +local +orders +paused /m);
  expect(partitions.stdout).toMatch(/orders +1 +suspended .* copies$/m);
});

test("an unknown name and a token without the scope are refused", async () => {
  const tokens = [
    { token: "admin", scopes: ["admin"] },
    { token: "writer", scopes: ["read", "write"] },
  ];
  const sluice = await withOrders({ http: { tokens } });
  const as = (token) => ({ authorization: `Bearer ${token}` });
  for (const kind of ["source", "feed"]) {
    expect(await sluice.post(`/v1/${kind}s/order/pause`, undefined, as("admin"))).toMatchObject({
      status: 404,
      body: { detail: expect.stringContaining(`no ${kind} "order"`) },
    });
  }
  expect((await sluice.post("/v1/sources/orders/pause", undefined, as("writer"))).status).toBe(403);
  expect((await sluice.get("/v1/sources", as("writer"))).body.sources[0].state).toBe("running");
});
