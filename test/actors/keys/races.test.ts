// The races of docs/idempotency-protocol.md, under the same names and in the same steps.
import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { LIKE_MONGODB, LIKE_SEARCH } from "../../fakes/memory-store.js";
import { LogRig } from "../log-rig.js";
import { add, brief, create, isCommit, isLoad, remove, Rig, upsert } from "../rig.js";
import { isAnswerWrite, keyed, keyMarks, tryKey } from "./keyed.js";

const ADD = [add("k", 1)];

async function frozenAt(node, call, work) {
  const held = node.hold(call);
  const results = work();
  await node.rig.until(() => held.reached);
  return () => (held.release(), node.rig.settle(results));
}

const SYNCHRONOUS = {
  async "A try dies between its commit and its row"(a, b, rig) {
    await frozenAt(a, isAnswerWrite, () => tryKey(a, "K", ADD));
    await b.write([add("k", 10)]);
    expect(keyMarks(rig, "k")).toHaveLength(1);
    expect((await keyed(b, "K", ADD)).map(brief)).toEqual(["APPLIED"]);
    await b.write([add("k", 100)]);
    expect([rig.stored("k"), keyMarks(rig, "k")]).toEqual([{ n: 111 }, []]);
  },

  async "A try loads after the mark is gone"(a, b, rig) {
    const wake = await frozenAt(a, isLoad, () => tryKey(a, "K", ADD));
    await keyed(b, "K", ADD);
    await b.write([add("k", 10)]);
    expect(keyMarks(rig, "k")).toEqual([]);
    expect((await wake()).map(brief)).toEqual(["APPLIED"]);
    expect(rig.stored("k")).toEqual({ n: 11 });
  },

  async "A try commits after the mark is gone"(a, b, rig) {
    await b.write([upsert("k", { n: 100 })]);
    const wake = await frozenAt(a, isCommit(), () => tryKey(a, "K", ADD));
    await keyed(b, "K", ADD);
    await b.write([add("k", 10)]);
    expect((await wake()).map(brief)).toEqual(["APPLIED"]);
    expect(rig.stored("k")).toEqual({ n: 111 });
  },

  async "A try inserts after the document has come and gone"(a, b, rig) {
    const wake = await frozenAt(a, isCommit(), () => tryKey(a, "K", ADD));
    await keyed(b, "K", ADD);
    await b.write([remove("k")]);
    expect((await wake()).map(brief)).toEqual(["APPLIED"]);
    expect([rig.stored("k"), a.actor.report().counters.ghosts]).toEqual([undefined, 1]);
  },

  async "A failed operation is repeated when it would succeed"(a, b, rig) {
    await b.write([upsert("k", { n: 1 })]);
    await frozenAt(a, isAnswerWrite, () => tryKey(a, "K", [create("k", { n: 5 })]));
    await b.write([remove("k")]);
    expect((await keyed(b, "K", [create("k", { n: 5 })])).map(brief)).toEqual(["PRECONDITION_FAILED"]);
    expect(rig.stored("k")).toBeUndefined();
  },
};

const ACCEPTED = {
  async "Two accepted tries both reach the Log"(a, b, rig) {
    const wake = await frozenAt(a.node, isAnswerWrite, () => tryKey(a.node, "K", ADD, a.log));
    const second = await keyed(b.node, "K", ADD, b.log);
    expect([await wake(), second[0].receipt]).toEqual([second, expect.stringMatching(/~1$/)]);
    b.log.consume();
    await rig.drained();
    expect([rig.records().length, rig.stored("k")]).toEqual([2, { n: 1 }]);
  },

  async "A worker comes to a copy that nobody has named"(a, b, rig) {
    await frozenAt(a.node, isAnswerWrite, () => tryKey(a.node, "K", ADD, a.log));
    b.log.consume();
    await rig.drained();
    const [repeat] = await keyed(b.node, "K", ADD, b.log);
    expect([repeat.receipt, await b.receipt(repeat)]).toEqual([
      expect.stringMatching(/~0$/),
      { status: "APPLIED" },
    ]);
    expect([rig.records().length, rig.stored("k")]).toEqual([1, { n: 1 }]);
  },
};

describe.each([
  ["MongoDB", LIKE_MONGODB],
  ["search", LIKE_SEARCH],
])("on a Store like %s", (_, traits) => {
  test.each(Object.entries(SYNCHRONOUS))("%s", (_, race) => {
    const rig = new Rig(traits);
    return race(rig.node(), rig.node(), rig);
  });
});

test.each(Object.entries(ACCEPTED))("%s", async (_, race) => {
  const rig = new LogRig();
  await race(await rig.engine(), await rig.engine(), rig);
});

test("the manual tells these races and no others", () => {
  const page = readFileSync("docs/idempotency-protocol.md", "utf8");
  const told = [...page.matchAll(/^### (.+)$/gm)].map(([, name]) => name);
  expect(told).toEqual([...Object.keys(SYNCHRONOUS), ...Object.keys(ACCEPTED)]);
});
