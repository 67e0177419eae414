import { describe, expect, test } from "vitest";
import { sleep } from "../../../src/model/environment.js";
import { overloaded } from "../../../src/model/failure.js";
import { LIKE_MONGODB } from "../../fakes/memory-store.js";
import { OUTAGE, Rig, add, address, brief, isCommit, isLoad, upsert } from "../rig.js";
import { takeBugs } from "../../support/environment.js";

const rigWith = (settings) => new Rig(LIKE_MONGODB, settings);
const many = (count, make) => Array.from({ length: count }, (_, index) => make(`k${index}`));

describe("batching", () => {
  test("gathers writes into bulk calls by collection, count and bytes", async () => {
    const rig = rigWith({ batchMaxOperations: 10, batchMaxBytes: 1000 });
    const node = rig.node();
    const large = { text: "x".repeat(400) };
    await node.write([
      ...many(25, (key) => upsert(key, {})),
      ...many(3, (key) => upsert(`large/${key}`, large)),
    ]);
    const sizes = (path) =>
      node.calls.filter((call) => call.writes[0].address.path === path).map((call) => call.writes.length);
    expect([sizes("shop/items"), sizes("shop/large")]).toEqual([
      [10, 10, 5],
      [2, 1],
    ]);
  });

  test("waits max_wait only while the Store is busy", async () => {
    const rig = rigWith({ batchMaxWaitMs: 50 });
    const node = rig.node();
    const timed = async (key) => {
      const startMs = rig.clock.elapsedMs();
      await node.write([upsert(key, {})]);
      return rig.clock.elapsedMs() - startMs;
    };
    expect(await timed("a")).toBe(1);
    const held = node.hold(isCommit());
    void node.send([upsert("b", {})]);
    await rig.until(() => held.reached);
    expect(await timed("c")).toBe(51);
  });

  test.each([
    ["refuses", (_, { refused }) => refused(overloaded("429"))],
    ["slows", (rig, { perform }) => sleep(rig.clock, 1500).then(perform)],
  ])("the window shrinks when the backend %s, and grows back", async (_, trouble) => {
    const rig = new Rig();
    const node = rig.node();
    node.on(isCommit(), (endings) => trouble(rig, endings));
    await node.write([upsert("a", {})]);
    expect(node.actor.report().window).toMatchObject({ size: 4, max: 8 });
    for (let calls = 0; calls < 30; calls++) await node.write([upsert("a", {})]);
    expect(node.actor.report().window.size).toBe(8);
  });
});

describe("bounds", () => {
  test("logged records wait in their mailboxes for room at the backend, and a caller goes ahead of them", async () => {
    const rig = rigWith({ batchMaxOperations: 5, maxCallsInFlight: 4 });
    const node = rig.node();
    const held = node.hold(isLoad);
    const settled = node.deliver(
      0,
      many(200, (key) => add(key, 1)),
    );
    await rig.until(() => held.reached);
    expect(node.actor.busiest("mailbox", 200).filter(({ state }) => state !== "idle")).toHaveLength(7);
    expect([await node.write([add("k199", 1)]), rig.stored("k199"), rig.stored("k150")]).toEqual([
      ["APPLIED"],
      { n: 2 },
      undefined,
    ]);
    held.release();
    expect(await rig.settle(settled)).toEqual(many(200, () => "applied"));
  });

  test("with the Store down, queues stay bounded, callers get retryable failures, and it recovers", async () => {
    const rig = rigWith({ maxQueuedOperations: 10, maxMailboxOperations: 4 });
    const node = rig.node();
    node.outage = OUTAGE;
    const sent = [node.send(many(6, () => add("hot", 1))), node.send(many(6, (key) => add(key, 1)))];
    expect(node.actor.refusal([rig.operation(add("a", 1))])).toMatchObject({
      code: "RESOURCE_EXHAUSTED",
      retryable: true,
    });
    const results = (await rig.settle(Promise.all(sent))).flat();
    expect(results.slice(0, 6).map(brief)).toEqual([
      ...many(4, () => "UNAVAILABLE"),
      "RESOURCE_EXHAUSTED",
      "RESOURCE_EXHAUSTED",
    ]);
    expect(results.every(({ failure }) => failure.retryable && !failure.outcomeUnknown)).toBe(true);
    expect(rig.clock.elapsedMs()).toBeLessThanOrEqual(10_000);
    expect(node.actor.report().state).toBe("degraded");
    node.outage = undefined;
    expect([await node.write([add("hot", 1)]), rig.stored("hot")]).toEqual([["APPLIED"], { n: 1 }]);
    await rig.until(() => node.actor.report().state === "idle");
    expect(node.actor.report().queue).toMatchObject({ operations: 0, bytes: 0 });
  });

  test("a degraded Store is seen to recover with no traffic, and not before", async () => {
    const rig = rigWith({ requestTimeoutMs: 1000 });
    const node = rig.node();
    node.outage = OUTAGE;
    expect(await node.write([add("a", 1)])).toEqual(["UNAVAILABLE"]);
    await rig.clock.advance(10_000);
    expect(node.actor.report().state).toBe("degraded");
    node.outage = undefined;
    await rig.clock.advance(2500);
    expect(node.actor.report().state).toBe("idle");
  });

  test("a hot document recovers from a stalled load while its traffic goes on", async () => {
    const rig = rigWith({ requestTimeoutMs: 1000 });
    const node = rig.node();
    node.on(isLoad, ({ perform }) => sleep(rig.clock, 1200).then(perform));
    node.on(isLoad, ({ perform }) => sleep(rig.clock, 12).then(perform), Infinity);
    const sent = [];
    for (let count = 0; count < 600; count++) {
      sent.push(node.send([add("a", 1)]));
      await rig.clock.advance(5);
    }
    const results = (await rig.settle(Promise.all(sent))).flat().map(brief);
    expect(new Set(results.slice(300))).toEqual(new Set(["APPLIED"]));
    expect(rig.stored("a")).toEqual({ n: results.filter((result) => result === "APPLIED").length });
  });

  test("a read of a stalled Store ends at its deadline", async () => {
    const node = new Rig().node();
    node.hold(isLoad);
    expect(await node.read("a")).toEqual(["DEADLINE_EXCEEDED"]);
  });

  test("a full answer stops fetching and keeping documents", async () => {
    const rig = rigWith({ maxAnswerBytes: 2500, batchMaxOperations: 1 });
    const node = rig.node();
    const written = await rig.settle(
      node.send(many(5, (key) => upsert(key, { text: "x".repeat(1000) }, { returnDocument: true }))),
    );
    expect(written.map((result) => [result.status, result.documentDropped])).toEqual(
      [undefined, undefined, true, true, true].map((dropped) => ["APPLIED", dropped]),
    );
    expect((await node.read(...many(5, (key) => key))).slice(3)).toEqual([
      "RESOURCE_EXHAUSTED",
      "RESOURCE_EXHAUSTED",
    ]);
    expect(rig.store.counts.loaded).toBe(3);
  });

  test("idle actors retire by age, and by the byte budget", async () => {
    const rig = rigWith({ actorIdleMs: 5000, actorCacheBytes: 50_000 });
    const node = rig.node();
    await node.write(many(200, (key) => add(key, 1)));
    await rig.clock.advance(1);
    expect(node.actor.report().actors.cachedBytes).toBeLessThanOrEqual(50_000);
    expect([node.report("k0").state, node.report("k199").state]).toEqual(["passive", "idle"]);
    await rig.clock.advance(6000);
    expect(node.actor.report().actors).toEqual({ live: 0, busy: 0, cachedBytes: 0 });
  });
});

test("inspection shows a stalled actor, and wakes none", async () => {
  const rig = new Rig();
  const node = rig.node();
  await node.write([add("a", 1), add("b", 1), add("b", 1), add("b", 1), add("b", 1), add("c", 1)]);
  const held = node.hold(isCommit());
  void node.send([add("a", 1)]);
  await rig.until(() => held.reached);
  void node.send([add("a", 1)]);
  const report = node.report("a");
  const revision = rig.store.peek(address("a")).metadata.revision.toString("hex");
  expect(report).toMatchObject({ state: "committing", mailbox: 2, operations: 3, commits: 1, revision });
  expect(rig.decode(report.document)).toEqual({ n: 2 });
  expect(node.actor.busiest("operations", 2).map(({ uri }) => uri)).toEqual([
    address("b").uri,
    address("a").uri,
  ]);
  expect([node.report("never").state, node.actor.report()]).toMatchObject([
    "passive",
    { state: "batching", actors: { live: 3 } },
  ]);
});

test("stopping finishes what was admitted, and admits no more", async () => {
  const rig = new Rig();
  const node = rig.node();
  const sent = node.send([add("a", 1)]);
  const stopped = node.actor.stop();
  expect(node.actor.refusal([]).message).toContain("stopping");
  await rig.settle(stopped);
  expect([(await sent).map(brief), node.actor.report().state]).toEqual([["APPLIED"], "stopped"]);
});

test("an adapter that throws is logged, and its write is verified", async () => {
  const rig = new Rig();
  const node = rig.node();
  node.on(isCommit(), ({ perform }) => perform().then(() => Promise.reject(new Error("bug"))));
  expect([await node.write([add("a", 1)]), takeBugs().length]).toEqual([["APPLIED"], 1]);
});

test("a slow copier's insert does not outlive the source", async () => {
  const rig = new Rig();
  const node = rig.node();
  let source = rig.prepared("a", { n: 1 });
  node.on(isCommit(), ({ perform }) => ((source = undefined), perform()));
  expect(await rig.settle(node.actor.mirror(address("a"), async () => source))).toBeUndefined();
  expect([rig.store.counts.writes, rig.stored("a")]).toEqual([2, undefined]);
});
