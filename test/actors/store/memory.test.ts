import { expect, test } from "vitest";
import { Lease, MemoryBudget } from "../../../src/model/memory-budget.js";
import { add, address, isCommit, isLoad, merge, OUTAGE, Rig } from "../rig.js";

const MIB = 2 ** 20;
const keysUpTo = (count) => Array.from({ length: count }, (_, n) => `k${n}`);

function rigWith(budgetBytes, keys, documentBytes) {
  const rig = new Rig();
  rig.budget = new MemoryBudget(budgetBytes);
  for (const key of keys) rig.outsideSet(key, { n: 0, padding: "x".repeat(documentBytes) });
  return rig;
}

/** The most bytes of documents that had left the Store and were not yet back. It does not ask the budget. */
function watchHeld(node) {
  const held = { bytes: 0, mostBytes: 0 };
  const change = (bytes) => (held.mostBytes = Math.max(held.mostBytes, (held.bytes += bytes)));
  node.on(
    (call) => isLoad(call) || isCommit()(call),
    async ({ perform }, { writes = [] }) => {
      const outcomes = await perform();
      for (const { stored } of outcomes) change(stored?.document.length ?? 0);
      for (const { document } of writes) change(-document.length);
      return outcomes;
    },
    Infinity,
  );
  return held;
}

test.each([
  ["backlog", (node, adds) => node.consume(0, adds), "applied"],
  ["request", (node, adds) => node.write(adds), "APPLIED"],
])("a %s of small Merges on large documents holds a few at a time, and completes", async (_, run, done) => {
  const keys = keysUpTo(120);
  const rig = rigWith(16 * MIB, keys, 200_000);
  const node = rig.node();
  const held = watchHeld(node);
  // It has learnt to expect small documents.
  for (const key of keysUpTo(4)) await node.read(`absent-${key}`);

  const adds = keys.map((key) => add(key, 1));
  expect(await run(node, adds)).toEqual(keys.map(() => done));
  expect(keys.map((key) => rig.stored(key).n)).toEqual(keys.map(() => 1));
  expect(held.mostBytes).toBeGreaterThanOrEqual(200_000);
  expect(held.mostBytes).toBeLessThan(4 * MIB);
  expect(rig.budget.leasedBytes).toBe(0);
});

test("documents that are each larger than the whole budget are written one at a time", async () => {
  const keys = keysUpTo(3);
  const rig = rigWith(MIB, keys, 2 * MIB);
  const node = rig.node();
  const held = watchHeld(node);
  const adds = keys.map((key) => add(key, 1));
  expect(await node.consume(0, adds)).toEqual(keys.map(() => "applied"));
  expect(held.mostBytes).toBeLessThan(3 * MIB);
});

test("Merges that make large documents out of nothing are paced too, and apply once", async () => {
  const keys = keysUpTo(30);
  const rig = rigWith(8 * MIB, [], 0);
  const node = rig.node();
  const grow = `return function(c)
    local s = "xxx" for _ = 1, 16 do s = s .. s end
    return {n = (c and c.n or 0) + 1, s = s}
  end`;
  const merges = keys.map((key) => merge(key, grow));
  expect(await node.consume(0, merges)).toEqual(keys.map(() => "applied"));
  expect(keys.map((key) => rig.stored(key).n)).toEqual(keys.map(() => 1));
  const bulks = node.calls.filter(isCommit()).map(({ writes }) => writes.length);
  expect(Math.max(...bulks)).toBeLessThanOrEqual(4);
});

test("a read whose answer finds no room is refused whole, and gets through once there is", async () => {
  const keys = keysUpTo(20);
  const rig = rigWith(8 * MIB, keys, 100_000);
  const node = rig.node();
  const requests = rig.budget.open("requests");
  const read = async () => {
    const answer = new Lease(requests, "request");
    const results = await rig.settle(node.actor.read(keys.map(address), answer));
    return { answer, outcomes: new Set(results.map(({ status, failure }) => failure?.message ?? status)) };
  };

  const first = await read();
  const second = await read();
  expect(first.outcomes).toEqual(new Set(["FOUND"]));
  expect([...second.outcomes]).toEqual([expect.stringMatching(/answer needs \d+ bytes .*memory\.budget/)]);
  for (const { answer } of [first, second]) answer.release();
  expect((await read()).outcomes).toEqual(new Set(["FOUND"]));
});

test("an outage leaves no memory held while the actors back off", async () => {
  const keys = keysUpTo(20);
  const rig = rigWith(4 * MIB, keys, 100_000);
  const node = rig.node();
  node.on(isCommit(), ({ refused }) => refused(OUTAGE), 30);
  const adds = keys.map((key) => add(key, 1));
  const consumed = node.deliver(0, adds);
  await rig.until(() => node.count(isCommit()) > 0 && rig.budget.leasedBytes === 0);
  expect(keys.some((key) => rig.stored(key).n === 0)).toBe(true);
  expect(await rig.settle(consumed)).toEqual(keys.map(() => "applied"));
});
