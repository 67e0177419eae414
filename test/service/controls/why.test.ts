import { expect, test, vi } from "vitest";
import { unavailable } from "../../../src/model/failure.js";
import { flush, folderWith } from "../../actors/stream-rig.js";
import { add, ADD, stall, upsert, uriOf } from "../../http/harness.js";
import { runSluice } from "../../support/sluice-process.js";
import { gatewayTo, ORDERS, poll, withOrders } from "./rig.js";

const TOTAL = "sink://local/totals/s:a";
const ask = (sluice, about) => sluice.get(`/v1/why?about=${encodeURIComponent(about)}`);
const why = async (sluice, about) => (await ask(sluice, about)).body;
const places = async (sluice, about) =>
  (await why(sluice, about)).findings.map(({ at, status }) => `${at} ${status}`);
const accept = async (sluice, operation) =>
  (await sluice.write([operation], { completion_mode: "RETURN_AFTER_ACCEPTED" })).body.results[0].receipt;

test("follows an accepted write through an outage of the Store", async () => {
  const sluice = await withOrders();
  const { store } = sluice.services.stores.get("local").actor;
  const failure = unavailable("The disk is away.");
  const outage = vi
    .spyOn(store, "load")
    .mockImplementation(async (addresses) => addresses.map(() => ({ kind: "unavailable", failure })));
  const receipt = await accept(sluice, add("a"));
  await poll(() => why(sluice, receipt)).toMatchObject({
    uri: uriOf("a"),
    status: "held",
    findings: [
      { at: "partition", what: expect.stringContaining("The disk is away."), advice: expect.any(String) },
      { at: "queue" },
    ],
  });
  expect(await places(sluice, uriOf("a"))).toEqual(expect.arrayContaining(["partition held", "store held"]));
  expect(await places(sluice, uriOf("other"))).toEqual(["store held"]);
  outage.mockRestore();
  await flush(sluice);
  expect([await places(sluice, receipt), await places(sluice, uriOf("a"))]).toEqual([
    ["receipt done"],
    ["document done"],
  ]);
});

test("finds a synchronous write in its queue, and a logged one that no worker reads", async () => {
  const sluice = await withOrders({}, { role: "engine" });
  const receipt = await accept(sluice, add("b"));
  expect((await why(sluice, receipt)).findings).toMatchObject([
    { status: "unknown", advice: expect.stringContaining("worker") },
  ]);
  const { reached, release } = stall(sluice);
  const written = sluice.write([add("a")]);
  await reached;
  expect(await places(sluice, uriOf("a"))).toContain("queue moving");
  release();
  await written;
});

test("names a write's dead letter, until it is dismissed", async () => {
  const sluice = await withOrders();
  const receipt = await accept(sluice, { ...add("a"), document: { n: {} } });
  await accept(sluice, { ...add("ab"), document: { n: {} } });
  await flush(sluice);
  const { findings } = await why(sluice, uriOf("a"));
  expect(findings).toMatchObject([{ at: "dead_letter", status: "failed" }, { at: "document" }]);
  expect(findings[0].advice).toContain(`sluice dlq replay local ${findings[0].name}`);
  expect(findings[0].advice).toContain("send the write again");
  expect(await places(sluice, receipt)).toEqual(["dead_letter failed", "receipt done"]);
  await sluice.post("/v1/dead-letters/local/dismiss", { all: true });
  expect(await places(sluice, receipt)).toEqual(["dead_letter done", "receipt done"]);
  expect(await places(sluice, uriOf("a"))).toEqual(["document done"]);
});

test("tells of a timer that waits for stream time, a blocked relay and a paused feed", async () => {
  const program = `return function(c, i, ctx)
    ctx.set_timer("close", ctx.time + 1000, "add", { n = 1 })
    ctx.expire(4102444800000)
    return i
  end`;
  const sluice = await withOrders({
    programs: folderWith({
      "add.lua": ADD,
      "open.lua": program,
      "tell.lua": "return function(c, i, ctx) ctx.emit('out', { value = i }) return i end",
    }),
    sources: { orders: { ...ORDERS, program: "open", time: "{value.at}", idle: "1h" } },
    feeds: { items: { from: "sink://local/shop/items", topic: "items" } },
    outputs: { out: { topic: "out" } },
  });
  await sluice.order("a", { value: { at: 1_700_000_000_000 } });
  await poll(() => places(sluice, TOTAL)).toEqual(["timer held", "timer scheduled", "document done"]);
  expect((await why(sluice, TOTAL)).findings[0].what).toMatch(/close .* stream time of orders.* idle/);

  await sluice.post("/v1/feeds/items/pause");
  const { log } = sluice.services.stores.get("local").log.topics;
  vi.spyOn(log, "append").mockResolvedValue({ offsets: [], uncertain: 0, failure: unavailable("No room.") });
  await sluice.write([{ ...upsert("x", { n: 1 }), action: "merge", program: "tell" }]);
  await poll(() => places(sluice, uriOf("x")).then((found) => found.sort())).toEqual([
    "document done",
    "feed held",
    "relay held",
  ]);
  vi.restoreAllMocks();
});

test("the command answers through a gateway, which refuses what is no address or receipt", async () => {
  const engine = await withOrders();
  const gateway = await gatewayTo(engine);
  await engine.control("pause");
  await engine.order("a", 1, 2);
  expect((await runSluice(["why", TOTAL, "--url", gateway.url])).stdout).toBe(
    `${TOTAL}: held up\n\n` +
      `held       The source orders, which may write it, is 2 records behind. It is paused. (${engine.url})\n` +
      "           To do: sluice source resume orders\n" +
      "done       The Store has no such document.\n",
  );
  expect(await places(gateway, uriOf("a"))).toEqual(["document done"]);
  const refused = await Promise.all(
    ["totals/a", "1~local", uriOf("a", "other")].map((about) => ask(gateway, about)),
  );
  expect(refused.map(({ status }) => status)).toEqual([400, 400, 404]);
});
