import { expect, test } from "vitest";
import { LIKE_SEARCH } from "../../fakes/memory-store.js";
import { OUTAGE, Rig, add, brief, create, isCommit, isLoad, remove, upsert } from "../rig.js";

const dropRequest = ({ unknown }) => unknown(OUTAGE);

async function withCounter(traits?) {
  const rig = new Rig(traits);
  const node = rig.node();
  await node.write([add("a", 1)]);
  return { rig, node };
}

test("our own revision proves the commit", async () => {
  const { rig, node } = await withCounter();
  node.cutReply(isCommit());
  expect(await node.write([add("a", 1)])).toEqual(["APPLIED"]);
  expect([rig.stored("a"), node.count(isCommit())]).toEqual([{ n: 2 }, 2]);
});

test("an outside change that is found while verifying survives the next commit", async () => {
  const { rig, node } = await withCounter();
  node.cutReply(isCommit(), () => rig.outsideSet("a", { note: "kept" }));
  await node.write([add("a", 1)]);
  await node.write([add("a", 1)]);
  expect(rig.stored("a")).toEqual({ n: 3, note: "kept" });
});

test("a write that never arrived is sent again", async () => {
  const { rig, node } = await withCounter();
  node.on(isCommit(), dropRequest);
  expect(await node.write([add("a", 1)])).toEqual(["APPLIED"]);
  expect(rig.stored("a")).toEqual({ n: 2 });
});

test("a first copy that lands just before the resend counts once", async () => {
  const { rig, node } = await withCounter();
  let first;
  node.on(isCommit(), (endings) => ((first = endings.perform), dropRequest(endings)));
  node.on(isCommit(), async ({ perform }) => (await first(), perform()));
  expect(await node.write([add("a", 1)])).toEqual(["APPLIED"]);
  expect(rig.stored("a")).toEqual({ n: 2 });
});

test("equal content from another process proves nothing", async () => {
  const { rig, node } = await withCounter();
  node.on(isCommit(), async (endings) => (await rig.node().send([add("a", 1)]), dropRequest(endings)));
  const [{ failure }] = await rig.settle(node.send([add("a", 1)]));
  expect(failure).toMatchObject({ outcomeUnknown: true, retryable: false });
  expect(rig.stored("a")).toEqual({ n: 2 });
});

test.each([
  ["an insert", add("new", 1)],
  ["an unconditional write", upsert("a", { n: 5 })],
])("%s is never sent again", async (_, operation) => {
  const { node } = await withCounter();
  node.on(isCommit(), dropRequest);
  expect(await node.write([operation])).toEqual(["UNAVAILABLE?"]);
  expect(node.count(isCommit())).toBe(2);
});

test("a Delete is applied once the document is durably gone", async () => {
  const { node } = await withCounter();
  node.cutReply(isCommit());
  expect(await node.write([remove("a")])).toEqual(["APPLIED"]);
});

test("an unmarked search write leaves no revision, so its outcome is unknown", async () => {
  const { rig, node } = await withCounter(LIKE_SEARCH);
  node.cutReply(isCommit());
  expect(await node.write([add("a", 1)])).toEqual(["UNAVAILABLE?"]);
  expect(rig.stored("a")).toEqual({ n: 2 });
});

test("on search, a revision or a mark that was only read is confirmed by a rewrite", async () => {
  const rig = new Rig(LIKE_SEARCH);
  const node = rig.node();
  node.cutReply(isCommit());
  await node.consume(0, [add("a", 1)]);
  expect(rig.store.counts.writes).toBe(2);
  await rig.node().consume(0, [add("a", 1)]);
  expect([rig.store.counts.writes, rig.stored("a")]).toEqual([3, { n: 1 }]);
});

test("a deadline during verification answers outcome_unknown", async () => {
  const { rig, node } = await withCounter();
  node.cutReply(isCommit());
  const held = node.hold(isLoad);
  const sent = node.write([add("a", 1)]);
  expect(await sent).toEqual(["UNAVAILABLE?"]);
  expect([held.reached, node.report("a").state, rig.stored("a")]).toEqual([true, "verifying", { n: 2 }]);
});

test("a write that was answered as not written is never sent afterwards", async () => {
  const { rig, node } = await withCounter();
  const held = node.hold(isLoad);
  expect(await node.write([add("b", 1)])).toEqual(["DEADLINE_EXCEEDED"]);
  held.release();
  await rig.until(() => node.report("b").state === "idle");
  expect(rig.stored("b")).toBeUndefined();
});

test("no result rests on an operation that was answered as not written", async () => {
  const rig = new Rig();
  const node = rig.node();
  const [firstLoad, secondLoad] = [node.hold(isLoad), node.hold(isLoad)];
  void node.send([remove("a")]);
  await rig.until(() => firstLoad.reached);
  const early = node.send([create("a", { n: 1 })]);
  await rig.clock.advance(9000);
  const late = node.send([create("a", { n: 2 }), remove("a")]);
  firstLoad.release();
  await rig.settle(early);
  secondLoad.release();
  expect((await rig.settle(late)).map(brief)).toEqual(["APPLIED", "APPLIED"]);
});
