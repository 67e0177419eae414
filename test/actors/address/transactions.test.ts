import { describe, expect, test } from "vitest";
import { LIKE_EMBEDDED, LIKE_MONGODB, LIKE_SEARCH } from "../../fakes/memory-store.js";
import {
  ADD,
  FAIL,
  Rig,
  add,
  address,
  brief,
  create,
  isCommit,
  merge,
  remove,
  replace,
  stoppingLua,
  upsert,
} from "../rig.js";

const strict = (txid, source = "job") => ({ transaction: { source, txid, mode: "strict" } });
const opaque = (txid, source = "job") => ({ transaction: { source, txid, mode: "opaque" } });

describe.each([
  ["MongoDB", LIKE_MONGODB],
  ["embedded", LIKE_EMBEDDED],
  ["search", LIKE_SEARCH],
])("transactions on a Store like %s", (_, traits) => {
  /** 50 before txid 123, and 100 after it. */
  async function at123(mode) {
    const rig = new Rig(traits);
    const node = rig.node();
    await node.write([add("a", 50)]);
    await node.write([add("a", 50)], mode(123));
    return { rig, node };
  }

  test.each([
    [strict, 456, 155, "APPLIED", 255],
    [strict, 123, 120, "duplicate", 100],
    [opaque, 456, 200, "APPLIED", 300],
    [opaque, 123, 123, "APPLIED", 173],
    [strict, 122, 1, "PRECONDITION_FAILED", 100],
    [opaque, 122, 1, "PRECONDITION_FAILED", 100],
    [strict, 2n ** 60n, 1, "APPLIED", 101],
  ])("%o: txid %s adds %i", async (mode, txid, n, result, stored) => {
    const { rig } = await at123(mode);
    expect([await rig.node().write([add("a", n)], mode(txid)), rig.stored("a")]).toEqual([
      [result],
      { n: stored },
    ]);
  });

  test.each([
    [strict, opaque, /expected strict/],
    [opaque, strict, /expected opaque/],
  ])("a change of mode within a txid is refused", async (first, second, message) => {
    const { rig, node } = await at123(first);
    const [{ failure }] = await rig.settle(node.send([add("a", 1)], second(123)));
    expect([failure.message, failure.retryable, rig.stored("a")]).toEqual([
      expect.stringMatching(message),
      false,
      { n: 100 },
    ]);
  });

  test("a strict replay repeats the first try's failures, also across a Delete", async () => {
    const rig = new Rig(traits);
    const batch = [
      replace("a", { n: 9 }),
      add("a", 1),
      merge("a", FAIL),
      add("a", 2, { returnDocument: true }),
      add("b", 1),
      remove("b"),
    ];
    const first = await rig.node().write(batch, strict(1));
    expect(first).toEqual([
      "PRECONDITION_FAILED",
      "APPLIED",
      "INVALID_ARGUMENT",
      "APPLIED",
      "APPLIED",
      "APPLIED",
    ]);
    await rig.node().write([upsert("b", { n: 7 })]);
    expect(await rig.node().write(batch, strict(1))).toEqual(
      first.map((result) => result.replace("APPLIED", "duplicate")),
    );
    expect([rig.stored("a"), rig.stored("b")]).toEqual([{ n: 3 }, { n: 7 }]);
  });

  test("an operation that did not finish holds back those after it, and a replay finishes them", async () => {
    const rig = new Rig(traits);
    const batch = [add("a", 1), merge("a", `${ADD} -- slow`, { n: 10 }), add("a", 100)];
    expect(await rig.node(stoppingLua(() => "starved")).write(batch, strict(1))).toEqual([
      "APPLIED",
      "RESOURCE_EXHAUSTED",
      "UNAVAILABLE",
    ]);
    expect(await rig.node().write(batch, strict(1))).toEqual(["duplicate", "APPLIED", "APPLIED"]);
    expect(rig.stored("a")).toEqual({ n: 111 });
  });

  test("a script that always runs out of time fails for good, so that its producer can go on", async () => {
    const rig = new Rig(traits);
    const batch = [merge("a", `${ADD} -- slow`, { n: 10 }), add("a", 1)];
    const [{ failure }] = await rig.settle(rig.node(stoppingLua(() => "cpu")).send(batch, strict(1)));
    expect(failure).toMatchObject({ code: "RESOURCE_EXHAUSTED", retryable: false });
    expect(await rig.node().write(batch, strict(1))).toEqual(["RESOURCE_EXHAUSTED", "duplicate"]);
  });

  test.each([strict, opaque])("two processes that race with one txid count it once: %o", async (mode) => {
    const rig = new Rig(traits);
    const nodes = [rig.node(), rig.node()];
    for (let txid = 1; txid <= 5; txid++) {
      const results = await rig.settle(
        Promise.all(nodes.map((node) => node.send([add("a", 1), add("a", 10)], mode(txid)))),
      );
      expect(results.map((each) => each.map(brief))).toContainEqual(["APPLIED", "APPLIED"]);
    }
    expect(rig.stored("a")).toEqual({ n: 55 });
  });

  test("two tries that share a run agree on a failure", async () => {
    const rig = new Rig(traits);
    const node = rig.node();
    const results = await rig.settle(Promise.all([1, 2].map(() => node.send([merge("a", FAIL)], strict(1)))));
    expect(results.flat().map(brief)).toEqual(["INVALID_ARGUMENT", "INVALID_ARGUMENT"]);
  });

  test("strict sources share a document", async () => {
    const { rig, node } = await at123(strict);
    await node.write([add("a", 1)], strict(1, "other"));
    expect([await node.write([add("a", 50)], strict(123)), rig.stored("a")]).toEqual([
      ["duplicate"],
      { n: 101 },
    ]);
  });

  test.each([
    ["another source", (rig) => rig.node().write([add("a", 1)], opaque(1, "other"))],
    ["a Put", (rig) => rig.node().write([upsert("a", { n: 7 })])],
    ["a Put of the same content", (rig) => rig.node().write([replace("a", { n: 100 })])],
    ["a Delete", (rig) => rig.node().write([remove("a")])],
    ["an outside writer", (rig) => rig.outsideSet("a", { note: "kept" })],
  ])("an opaque repeat refuses a document changed by %s", async (_, change) => {
    const { rig, node } = await at123(opaque);
    await change(rig);
    const changed = rig.stored("a");
    const results = await rig.settle(node.send([add("a", 1), add("a", 2)], opaque(123)));
    expect(results.map(({ failure }) => [failure.code, failure.retryable])).toEqual([
      ["CONFLICT", false],
      ["CONFLICT", false],
    ]);
    expect(rig.stored("a")).toEqual(changed);
    expect(await node.write([add("a", 1)], opaque(124))).toEqual(["APPLIED"]);
  });

  test("an opaque repeat restores what it leaves out, so a moved event counts once", async () => {
    const rig = new Rig(traits);
    const node = rig.node();
    await node.write([add("changed", 5), add("deleted", 5)]);
    await node.write(
      [add("a", 1), add("changed", 1), create("created", { n: 1 }), remove("deleted")],
      opaque(1),
    );
    expect(await rig.node().write([add("a", 2)], opaque(1))).toEqual(["APPLIED"]);
    expect(await node.read("a", "changed", "created", "deleted")).toEqual([
      { n: 2 },
      { n: 5 },
      undefined,
      { n: 5 },
    ]);
    await node.write([add("changed", 100)]);
    expect(await node.write([add("a", 3)], opaque(1))).toEqual(["APPLIED"]);
    await node.write([add("changed", 1)], opaque(2));
    expect(await node.read("a", "changed")).toEqual([{ n: 3 }, { n: 106 }]);
  });

  test("a document that cannot be restored fails the repeat, by name, and nothing changes", async () => {
    const { rig, node } = await at123(opaque);
    await node.write([add("a", 50), add("c", 1)], opaque(123));
    await node.write([add("a", 1)]);
    const [{ failure }] = await rig.settle(node.send([add("b", 1)], opaque(123)));
    expect([failure.code, failure.message]).toEqual(["CONFLICT", expect.stringContaining(address("a").uri)]);
    expect(await node.read("a", "b", "c")).toEqual([{ n: 101 }, undefined, { n: 1 }]);
  });

  test("a first try that arrives after its repeat changes nothing", async () => {
    const rig = new Rig(traits);
    const slow = rig.node();
    const held = slow.hold(isCommit());
    const first = slow.send([add("a", 1), add("b", 1)], opaque(1));
    await rig.until(() => held.reached);
    await rig.node().write([add("a", 5)], opaque(1));
    held.release();
    expect((await rig.settle(first)).map(brief)).toEqual(["PRECONDITION_FAILED", "PRECONDITION_FAILED"]);
    expect([rig.stored("a"), rig.stored("b")]).toEqual([{ n: 5 }, undefined]);
  });

  test("metadata does not grow with past txids", async () => {
    const { rig, node } = await at123(opaque);
    const size = () =>
      rig.store.peek(address("a")).metadata.marks.length + rig.store.rows.peek("transactions").length;
    const before = size();
    for (let txid = 124; txid < 200; txid++) await node.write([add("a", 1)], opaque(txid));
    expect(size()).toBe(before);
  });
});

test("a transaction is refused where there are no marks", async () => {
  const rig = new Rig(LIKE_MONGODB, { exactlyOnce: false });
  const [{ failure }] = await rig.settle(rig.node().send([add("a", 1)], strict(1)));
  expect(failure.message).toContain("exactly_once: false");
});
