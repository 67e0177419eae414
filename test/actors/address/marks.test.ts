import { describe, expect, test } from "vitest";
import { withoutBirths } from "../../../src/model/births.js";
import { invalid } from "../../../src/model/failure.js";
import { decodeMarks } from "../../../src/model/marks.js";
import { LIKE_MONGODB, LIKE_SEARCH } from "../../fakes/memory-store.js";
import {
  ADD,
  FAIL,
  OUTAGE,
  Rig,
  add,
  address,
  create,
  isCommit,
  isTombstoneWrite,
  merge,
  remove,
  replace,
  stoppingLua,
  upsert,
} from "../rig.js";

const marksOf = (rig, key) => withoutBirths(decodeMarks(rig.store.peek(address(key))?.metadata?.marks));
const SLOW = merge("a", `${ADD} -- slow`, { n: 10 });

describe.each([
  ["MongoDB", LIKE_MONGODB],
  ["search", LIKE_SEARCH],
])("marks on a Store like %s", (_, traits) => {
  test("a redelivered record has no second effect, even after a Put", async () => {
    const rig = new Rig(traits);
    await rig.node().consume(0, [add("a", 1), add("a", 2)]);
    await rig.node().write([upsert("a", { n: 100 })]);
    expect(await rig.node().consume(0, [add("a", 1), add("a", 2), add("a", 4)])).toEqual([
      "applied",
      "applied",
      "applied",
    ]);
    expect(rig.stored("a")).toEqual({ n: 104 });
  });

  test("a replay neither brings a document back nor deletes a newer one", async () => {
    const rig = new Rig(traits);
    const node = rig.node();
    await node.consume(0, [add("a", 1)]);
    await node.consume(1, [remove("a")]);
    await rig.node().consume(0, [add("a", 1)]);
    expect(rig.stored("a")).toBeUndefined();
    await node.write([upsert("a", { n: 7 })]);
    await rig.node().consume(0, [add("a", 1), remove("a")]);
    expect(rig.stored("a")).toEqual({ n: 7 });
  });

  test("a failed record fails again by its mark, although it would now succeed", async () => {
    const rig = new Rig(traits);
    const node = rig.node();
    await node.write([add("a", 1)]);
    const records = [create("a", { n: 5 }), replace("b", { n: 5 })];
    const failures = ["PRECONDITION_FAILED", "PRECONDITION_FAILED"];
    expect(await node.consume(0, records)).toEqual(failures);
    await node.write([remove("a"), add("b", 1)]);
    expect(await rig.node().consume(0, records)).toEqual(failures);
    expect([rig.stored("a"), rig.stored("b")]).toEqual([undefined, { n: 1 }]);
  });

  test.each([
    [
      "one after the other",
      (node) => node.consume(0, [add("a", 1)]).then(() => node.consume(1, [remove("a")])),
    ],
    ["in one run", (node) => node.consume(0, [add("a", 1), remove("a")])],
  ])(
    "a frozen worker's insert is a stale insert, when others created and deleted %s",
    async (_, createAndDelete) => {
      const rig = new Rig(traits);
      const frozen = rig.node();
      const held = frozen.hold(isCommit("insert"));
      const late = frozen.deliver(0, [add("a", 1)]);
      await rig.until(() => held.reached);
      await createAndDelete(rig.node());
      held.release();
      expect(await rig.settle(late)).toEqual(["applied"]);
      expect([rig.stored("a"), frozen.actor.report().counters.ghosts]).toEqual([undefined, 1]);
    },
  );

  test("a stale insert whose maker crashed reads as absent, and the reader removes it", async () => {
    const rig = new Rig(traits);
    const frozen = rig.node();
    const held = frozen.hold(isCommit("insert"));
    void frozen.deliver(0, [add("a", 1)]);
    await rig.until(() => held.reached);
    await rig.node().consume(0, [add("a", 1), remove("a")]);
    frozen.hold((call) => call.kind === "getRows");
    held.release();
    await rig.until(() => rig.stored("a"));
    expect([await rig.node().read("a"), rig.stored("a")]).toEqual([[undefined], undefined]);
  });

  test("a deleted document that is restored from a backup is no ghost", async () => {
    const rig = new Rig(traits);
    const node = rig.node();
    await node.consume(0, [add("a", 1)]);
    const backup = rig.store.peek(address("a"));
    await node.consume(1, [add("a", 1)]);
    await node.consume(2, [remove("a")]);
    rig.store.rollBack(address("a"), backup);
    expect(await node.read("a")).toEqual([{ n: 1 }]);
  });

  test.each([
    ["from a backup that is older than a failed record", "a", 2 * 3600_000],
    ["from another collection", "other/a", 0],
  ])("a document that is put here %s is no ghost", async (_, madeAt, ageMs) => {
    const rig = new Rig(traits);
    const node = rig.node();
    await node.consume(0, [add(madeAt, 1)]);
    const copy = rig.store.peek(address(madeAt));
    rig.store.outsideDelete(address(madeAt));
    await rig.clock.advance(ageMs);
    expect(await node.consume(1, [replace("a", { n: 5 })])).toEqual(["PRECONDITION_FAILED"]);
    rig.store.rollBack(address("a"), copy);
    expect(await node.read("a")).toEqual([{ n: 1 }]);
  });

  test("a generation rises across its tombstone's expiry", async () => {
    const rig = new Rig(traits);
    await rig.node().consume(0, [remove("a")]);
    const frozen = rig.node();
    const held = frozen.hold(isCommit("insert"));
    const late = frozen.deliver(1, [add("a", 1)]);
    await rig.until(() => held.reached);
    expect(await rig.store.rows.expire("sides", Infinity, 10)).toBe(1);
    await rig.node().consume(1, [add("a", 1), remove("a")]);
    held.release();
    await rig.settle(late);
    expect(rig.stored("a")).toBeUndefined();
  });

  test("a tombstone does not grow with the lives of its document", async () => {
    const rig = new Rig(traits);
    const node = rig.node();
    const sizes = [];
    for (let offset = 100; offset < 160; offset += 2) {
      await node.consume(offset, [add("a", 1)]);
      await node.consume(offset + 1, [remove("a")]);
      sizes.push(rig.store.rows.peek("sides")[0].value.length);
    }
    expect(sizes.at(-1)).toBe(sizes[10]);
  });

  test("a frozen worker cannot fail a record that its successor applied", async () => {
    const rig = new Rig(traits);
    const frozen = rig.node();
    const held = frozen.hold(isTombstoneWrite);
    const late = frozen.deliver(0, [replace("a", { n: 5 })]);
    await rig.until(() => held.reached);
    await rig.node().write([add("a", 1)]);
    expect(await rig.node().consume(0, [replace("a", { n: 5 })])).toEqual(["applied"]);
    held.release();
    expect([await rig.settle(late), rig.stored("a")]).toEqual([["applied"], { n: 5 }]);
  });

  test("a Delete of nothing makes no stale insert of a document that is created beside it", async () => {
    const rig = new Rig(traits);
    const deleter = rig.node();
    const last = deleter.hold((call) => isTombstoneWrite(call) && !call.writes[0].value.includes("intent"));
    const creator = rig.node();
    const insert = creator.hold(isCommit("insert"));
    const created = creator.deliver(0, [
      add("a", 1, { from: { name: "p1", revoked: false, committedOffset: 0 } }),
    ]);
    await rig.until(() => insert.reached);
    void deleter.deliver(0, [remove("a")]);
    await rig.until(() => last.reached);
    insert.release();
    await rig.settle(created);
    deleter.source.revoked = true;
    last.release();
    await rig.clock.advance(100);
    expect(await rig.node().read("a")).toEqual([{ n: 1 }]);
  });

  test.each([
    ["the tombstone", isTombstoneWrite],
    ["the removal", isCommit("remove")],
  ])("whoever loads a flagged document finishes a delete that stopped before %s", async (_, step) => {
    const rig = new Rig(traits);
    const slow = rig.node();
    await slow.consume(0, [add("a", 1)]);
    const held = slow.hold(step);
    const deleted = slow.deliver(1, [remove("a")]);
    await rig.until(() => held.reached);
    const next = rig.node();
    expect([await next.read("a"), rig.stored("a")]).toEqual([[undefined], undefined]);
    await next.consume(0, [add("a", 1), remove("a"), add("a", 5)]);
    held.release();
    await rig.settle(deleted);
    expect(await next.read("a")).toEqual([{ n: 5 }]);
  });

  test("a document that takes no write keeps its failures in the tombstone, and can be deleted", async () => {
    const rig = new Rig(traits);
    await rig.node().consume(0, [add("a", 1)]);
    rig.store.reject = () => invalid("the validator has changed");
    expect(await rig.node().consume(1, [add("a", 2)])).toEqual(["INVALID_ARGUMENT"]);
    expect(await rig.node().consume(2, [remove("a")])).toEqual(["applied"]);
    rig.store.reject = undefined;
    expect(await rig.node().consume(0, [add("a", 1), add("a", 2)])).toEqual(["applied", "INVALID_ARGUMENT"]);
    expect(rig.stored("a")).toBeUndefined();
  });
});

test("an index and its alias have different marks, and share a tombstone", async () => {
  const rig = new Rig(LIKE_SEARCH);
  rig.store.alias("shop/alias", "shop/items");
  await rig.node().consume(5, [add("alias/a", 1)]);
  await rig.node().consume(4, [add("a", 2)]);
  expect(rig.stored("a")).toEqual({ n: 3 });
  await rig.node().write([remove("a")]);
  await rig.node().consume(5, [add("alias/a", 1)]);
  expect(rig.stored("a")).toBeUndefined();
});

test("an outage holds records, in order, for as long as it lasts", async () => {
  const rig = new Rig();
  const node = rig.node();
  const holds = [];
  node.outage = OUTAGE;
  const settled = node.deliver(0, [create("a", { n: 1 }), add("a", 2)], holds);
  await rig.clock.advance(600_000);
  expect(holds.at(-1)).toBe(OUTAGE);
  node.outage = undefined;
  expect([await rig.settle(settled), rig.stored("a")]).toEqual([["applied", "applied"], { n: 3 }]);
});

test("no mark passes a starved script, which is never dead-lettered", async () => {
  const rig = new Rig();
  let starved = true;
  const settled = rig
    .node(stoppingLua(() => starved && "starved"))
    .deliver(0, [add("a", 1), SLOW, add("a", 100)]);
  await rig.clock.advance(60_000);
  expect(marksOf(rig, "a")).toMatchObject([{ sequence: 0 }]);
  starved = false;
  expect([await rig.settle(settled), rig.stored("a")]).toEqual([
    ["applied", "applied", "applied"],
    { n: 111 },
  ]);
});

test("a script that uses up its time on three tries fails for good", async () => {
  const rig = new Rig();
  let tries = 0;
  expect(await rig.node(stoppingLua(() => ++tries)).consume(0, [SLOW, add("a", 1)])).toEqual([
    "RESOURCE_EXHAUSTED",
    "applied",
  ]);
  expect(tries).toBe(3);
  expect([await rig.node().consume(0, [SLOW]), rig.stored("a")]).toEqual([["RESOURCE_EXHAUSTED"], { n: 1 }]);
});

test("a record that this process cannot run goes by its mark", async () => {
  const rig = new Rig();
  const unknown = { action: "refuse", key: "a", failure: invalid("no such program") };
  await rig.node().consume(0, [add("a", 1)]);
  expect(await rig.node().consume(0, [unknown, unknown])).toEqual(["applied", "INVALID_ARGUMENT"]);
  expect([await rig.node().consume(1, [add("a", 1)]), rig.stored("a")]).toEqual([
    ["INVALID_ARGUMENT"],
    { n: 1 },
  ]);
});

test("copies of a writer's record, and of a replay that worked, have one effect", async () => {
  const rig = new Rig();
  const node = rig.node();
  const written = (sequence, rank) => add("a", 1, { once: { kind: "writer", writer: "w", sequence, rank } });
  await node.consume(0, [written(1, 0), written(1, 1), written(1, 0), written(2, 0), written(1, 1)]);
  const once = { kind: "replay", identity: "p0@9" };
  const replays = [merge("a", FAIL, {}, { once }), add("a", 10, { once }), add("a", 10, { once })];
  expect(await node.consume(5, replays)).toEqual(["INVALID_ARGUMENT", "applied", "applied"]);
  expect(rig.stored("a")).toEqual({ n: 13 });
});

test("a writer's batches all apply when added partitions let a later one overtake", async () => {
  const rig = new Rig();
  const batch = (sequence, more = {}) =>
    add("a", 1, { once: { kind: "writer", writer: "w", sequence, rank: 0 }, ...more });
  await rig.node().consume(0, [batch(6, { from: { name: "p4", revoked: false, committedOffset: 0 } })]);
  await rig.node().consume(0, [batch(5)]);
  expect(rig.stored("a")).toEqual({ n: 2 });
});

test("failures go once the committed offset passes them, and marks and tombstones after the retention", async () => {
  const rig = new Rig(LIKE_MONGODB, { markRetentionMs: 60_000 });
  const node = rig.node();
  await node.consume(0, [add("a", 1), merge("a", FAIL), remove("b")]);
  expect(marksOf(rig, "a")).toMatchObject([{ failures: [{ at: 1 }] }]);
  node.source.committedOffset = 3;
  await node.consume(3, [add("a", 1)]);
  expect(marksOf(rig, "a")).toMatchObject([{ sequence: 3, failures: [] }]);
  expect(rig.store.rows.peek("sides")).toHaveLength(1);
  await rig.clock.advance(2 * 3600_000);
  await node.write([add("a", 1)]);
  expect([marksOf(rig, "a"), rig.store.rows.peek("sides")]).toEqual([[], []]);
});

test("a revoked assignment's records are dropped before they are sent", async () => {
  const rig = new Rig();
  const node = rig.node();
  const held = node.hold((call) => call.kind === "load");
  void node.deliver(0, [add("a", 1)]);
  await rig.until(() => held.reached);
  node.source.revoked = true;
  held.release();
  await rig.until(() => node.actor.report().queue.logged === 0);
  expect(rig.stored("a")).toBeUndefined();
});

test("with exactly_once off nothing is marked, and a redelivery applies again", async () => {
  const rig = new Rig(LIKE_SEARCH, { exactlyOnce: false });
  await rig.node().consume(0, [add("a", 1)]);
  await rig.node().consume(0, [add("a", 1)]);
  expect([rig.stored("a"), rig.store.peek(address("a")).metadata]).toEqual([{ n: 2 }, undefined]);
});

test.each([
  ['[9,["x"]]', /format version 9/],
  ["[1,[7]]", /damaged/],
  ["not json", /damaged/],
])("the marks %s are refused rather than taken for none", (text, message) => {
  expect(decodeMarks(text).message).toMatch(message);
});

test("marks of format version 1 stay readable", () => {
  const text =
    '[1,["log:p0",7,0,5,[[6,"INVALID_ARGUMENT","no"]]],["txn:j","9007199254740993",2,5,[],[3,["BQAAAAA=","h"]]]]';
  expect(decodeMarks(text)).toEqual([
    {
      name: "log:p0",
      sequence: 7,
      rank: 0,
      atMs: 5,
      failures: [{ at: 6, code: "INVALID_ARGUMENT", message: "no" }],
    },
    {
      ...{ name: "txn:j", sequence: 9007199254740993n, rank: 2, atMs: 5, failures: [] },
      opaque: { attempt: 3, undo: { before: Buffer.from([5, 0, 0, 0, 0]), resultHash: "h" } },
    },
  ]);
});
