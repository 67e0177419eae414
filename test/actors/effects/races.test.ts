import { describe, expect, it } from "vitest";
import { LIKE_MONGODB, LIKE_SEARCH } from "../../fakes/memory-store.js";
import { EffectRig, isJournalWrite, running } from "../effect-rig.js";
import { add, isCommit, OUTAGE, remove, upsert } from "../rig.js";

const sending = (n) =>
  running("a", `ctx.send{ uri = to("b"), program = "append", document = i } return { n = i.n }`, { n });

/** An engine that commits, and a worker that relays. */
async function twoProcesses(traits) {
  const rig = new EffectRig({ traits });
  const [engine, worker] = [await rig.engine(), await rig.worker()];
  await worker.node.write([running("first", `ctx.emit("out", {}) return {}`)]);
  const received = async () => {
    expect(await rig.flush(worker)).toBe(true);
    return rig.stored("b")?.seen ?? [];
  };
  return { rig, engine, worker, received };
}

describe.each([
  ["MongoDB", LIKE_MONGODB],
  ["search", LIKE_SEARCH],
])("on a Store like %s", (_, traits) => {
  it("a process dies between its commit and closing its row", async () => {
    const { rig, engine, received } = await twoProcesses(traits);
    engine.node.hold(isJournalWrite("close"));
    await engine.node.write([sending(1)]);
    expect([await received(), rig.stored("a")]).toEqual([[1], { n: 1 }]);
  });

  it("and others commit on top of it before the relay looks", async () => {
    const { engine, worker, received } = await twoProcesses(traits);
    engine.node.hold(isJournalWrite("close"));
    await engine.node.write([sending(1)]);
    for (const operation of [sending(2), remove("a"), upsert("a", {}), sending(3)])
      await worker.node.write([operation]);
    expect(await received()).toEqual([1, 2, 3]);
  });

  it.each([
    ["a document", [add("a", 0)]],
    ["none", []],
  ])("a process freezes between its row and its commit, over %s", async (_, before) => {
    const { rig, engine, worker, received } = await twoProcesses(traits);
    await worker.node.write(before);
    const held = engine.node.hold(isCommit());
    const answer = engine.node.send([sending(1)], { transaction: { source: "s", txid: 1, mode: "strict" } });
    await rig.until(() => held.reached);
    expect(await received()).toEqual([]);
    held.release();
    expect(await rig.settle(answer)).toMatchObject([{ status: "APPLIED" }]);
    expect([await received(), rig.stored("a")]).toEqual([[1], { n: 1 }]);
  });

  it("a process loses a race after it has filed, and dies", async () => {
    const { rig, engine, worker, received } = await twoProcesses(traits);
    const held = engine.node.hold(isCommit());
    void engine.node.send([sending(1)]);
    await rig.until(() => held.reached);
    await worker.node.write([sending(2)]);
    expect(await received()).toEqual([2]);
  });

  it("a commit's acknowledgement is lost while another process writes", async () => {
    const { engine, worker, received } = await twoProcesses(traits);
    await worker.node.write([add("a", 0)]);
    engine.node.cutReply(isCommit(), () => worker.node.send([sending(2)]));
    expect(await engine.node.write([sending(1)])).toEqual(["UNAVAILABLE?"]);
    expect(await received()).toEqual([1, 2]);
  });

  it("a relay dies between its append and the removal of its rows", async () => {
    const { rig, engine, worker, received } = await twoProcesses(traits);
    await received();
    const held = worker.node.hold(isJournalWrite("remove"));
    await engine.node.write([sending(1), running("a", `ctx.emit("out", { value = 1 }) return c`)]);
    await rig.until(() => held.reached);
    worker.node.outage = OUTAGE;
    worker.driver.crash();
    expect(await rig.flush(await rig.worker())).toBe(true);
    expect([rig.stored("b").seen, rig.events]).toEqual([[1], [null, 1]]);
    expect(rig.records()).toHaveLength(1);
  });
});

it("an Upsert with no read lands on a stale insert that a relay has fenced", async () => {
  const { rig, engine, worker, received } = await twoProcesses(LIKE_MONGODB);
  let release;
  const released = new Promise((resolve) => (release = resolve));
  engine.node.on(isCommit("insert"), async ({ perform }) => {
    await released;
    const outcome = await perform();
    await worker.node.send([upsert("a", {})]);
    return outcome;
  });
  const applied = engine.node.deliver(0, [sending(1)]);
  await rig.clock.advance(100);
  expect(await received()).toEqual([]);
  release();
  expect(await rig.settle(applied)).toEqual(["applied"]);
  expect([await received(), rig.stored("a")]).toEqual([[1], { n: 1 }]);
});

it("a listing shows a document's later row without its earlier one", async () => {
  const { rig, engine, worker, received } = await twoProcesses(LIKE_MONGODB);
  await received();
  const { rows } = worker.node.actor.store;
  const { list } = rows;
  let finish;
  rows.list = async (table, prefix, ...rest) => {
    if (finish || !prefix.startsWith("journal/0")) return list(table, prefix, ...rest);
    await new Promise((resolve) => (finish = resolve));
    return (await list(table, prefix, ...rest)).toSpliced(-2, 1);
  };
  await worker.node.write([running("first", `ctx.emit("out", {}) return {}`)]);
  await rig.until(() => finish !== undefined);
  for (const n of [1, 2]) {
    await rig.clock.advance(10);
    await engine.node.write([sending(n)]);
  }
  await rig.clock.advance(10);
  finish();
  expect(await received()).toEqual([1, 2]);
});

it("a failover would undo the reservation that a successor has read", async () => {
  const { rig, engine, worker, received } = await twoProcesses(LIKE_SEARCH);
  await received();
  const relayRow = () => rig.store.rows.peek("effects").find(({ key }) => key === "relay/0");
  const before = relayRow();
  let reserved;
  worker.node.on(
    (call) => call.kind === "writeRows" && call.writes[0].key === "relay/0",
    async ({ perform }) => {
      await perform();
      reserved = relayRow();
      return new Promise(() => undefined);
    },
  );
  await engine.node.write([sending(1)]);
  await rig.until(() => reserved !== undefined);
  worker.driver.crash();
  const successor = await rig.worker();
  await rig.flush(successor);
  // Only a write that nothing has built on can be undone.
  if (relayRow().version === reserved.version) rig.store.rows.rollBack("effects", "relay/0", before);
  await engine.node.write([sending(2)]);
  expect([await rig.flush(successor), rig.stored("b").seen]).toEqual([true, [1, 2]]);
});
