import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { invalid } from "../../../src/model/failure.js";
import { LIKE_EMBEDDED, LIKE_MONGODB, LIKE_SEARCH } from "../../fakes/memory-store.js";
import {
  ADD,
  FAIL,
  OUTAGE,
  Rig,
  add,
  address,
  brief,
  create,
  isCommit,
  isLoad,
  merge,
  remove,
  replace,
  stoppingLua,
  upsert,
} from "../rig.js";

const SCRIPTS = [
  ADD,
  FAIL,
  "return function(c, i) return { n = c.n * 2 % 1000, was = c.n } end",
  "return function(c, i) c = c or {} c.list = c.list or json.array() table.insert(c.list, i.n) return c end",
  "return function(c, i) c = c or {} c['k' .. i.n] = c.list c.n = nil return c end",
  "return function(c, i) c = c or {} c.bad = print or function() end return c end",
];

const anyOperation = fc
  .record({
    kind: fc.nat(8),
    key: fc.constantFrom("a", "b"),
    n: fc.nat(5),
    source: fc.constantFrom(...SCRIPTS),
  })
  .map(
    ({ kind, key, n, source }) =>
      [create(key, { n }), replace(key, { n }), upsert(key, { n }), remove(key)][kind] ??
      merge(key, source, { n }),
  );

describe.each([
  ["MongoDB", LIKE_MONGODB],
  ["embedded", LIKE_EMBEDDED],
  ["search", LIKE_SEARCH],
])("a folded run on a Store like %s", (_, traits) => {
  const bytes = (rig) => ["a", "b"].map((key) => rig.store.peek(address(key))?.document.toString("hex"));

  test("gives the results and the bytes of one-at-a-time commits, synchronous or logged", async () => {
    const runs = fc.array(fc.array(anyOperation, { minLength: 1, maxLength: 15 }), {
      minLength: 1,
      maxLength: 3,
    });
    const property = fc.asyncProperty(runs, async (requests) => {
      const [single, folded, logged] = [new Rig(traits), new Rig(traits), new Rig(traits)];
      const [foldedNode, loggedNode] = [folded.node(), logged.node()];
      let offset = 0;
      for (const operations of requests) {
        const expected = [];
        for (const operation of operations)
          expected.push(...(await single.settle(single.node().send([operation]))));
        expect(await folded.settle(foldedNode.send(operations))).toEqual(expected);
        expect(await loggedNode.consume(offset, operations)).toEqual(
          expected.map(({ failure }) => failure?.code ?? "applied"),
        );
        offset += operations.length;
        expect(bytes(folded)).toEqual(bytes(single));
        expect(bytes(logged)).toEqual(bytes(single));
      }
      expect(folded.store.counts.writes).toBeLessThanOrEqual(requests.length * 2);
    });
    await fc.assert(property, { seed: 20_301, numRuns: 100 });
  });
});

describe("the working state", () => {
  test.each([
    [
      "Create needs absence",
      [create("a", { n: 1 }), create("a", { n: 2 })],
      ["APPLIED", "PRECONDITION_FAILED"],
      { n: 1 },
    ],
    ["Replace needs presence", [replace("a", { n: 1 })], ["PRECONDITION_FAILED"], undefined],
    ["Upsert replaces all", [create("a", { x: 1 }), upsert("a", { n: 2 })], ["APPLIED", "APPLIED"], { n: 2 }],
    ["Delete of nothing succeeds", [remove("a")], ["APPLIED"], undefined],
    [
      "Merge gets nil after a Delete",
      [add("a", 5), remove("a"), add("a", 1)],
      ["APPLIED", "APPLIED", "APPLIED"],
      { n: 1 },
    ],
    [
      "a failed script's changes go",
      [add("a", 5), merge("a", FAIL), add("a", 1)],
      ["APPLIED", "INVALID_ARGUMENT", "APPLIED"],
      { n: 6 },
    ],
  ])("%s", async (_, operations, results, stored) => {
    const rig = new Rig();
    expect(await rig.node().write(operations)).toEqual(results);
    expect(rig.stored("a")).toEqual(stored);
  });
});

describe("what shares a commit", () => {
  test("requests that arrive during a commit become one run, with no second read", async () => {
    const rig = new Rig();
    const node = rig.node();
    const held = node.hold(isCommit());
    const first = node.send([add("a", 1)]);
    await rig.until(() => held.reached);
    const rest = Array.from({ length: 50 }, () => node.send([add("a", 1)]));
    held.release();
    await rig.settle(Promise.all([first, ...rest]));
    expect(rig.stored("a")).toEqual({ n: 51 });
    expect([node.count(isLoad), node.count(isCommit())]).toEqual([1, 2]);
  });

  test.each([
    ["keeps marks", LIKE_MONGODB, true, 0],
    ["would erase marks", LIKE_SEARCH, true, 1],
    ["has no marks", LIKE_SEARCH, false, 0],
  ])("a run of Upserts where an overwrite %s", async (_, traits, exactlyOnce, loads) => {
    const rig = new Rig(traits, { exactlyOnce });
    const node = rig.node();
    expect(await node.write([upsert("a", { n: 1 }), upsert("a", { n: 2 })])).toEqual(["APPLIED", "APPLIED"]);
    expect([node.count(isLoad), rig.store.counts.writes, rig.stored("a")]).toEqual([loads, 1, { n: 2 }]);
  });

  test("a change of mode splits runs on its address only", async () => {
    const rig = new Rig(LIKE_SEARCH);
    const node = rig.node();
    const sent = [
      node.send([add("a", 1), add("b", 1)]),
      node.send([add("a", 1)], { visible: true }),
      node.send([add("a", 1), add("b", 1)]),
    ];
    await rig.settle(Promise.all(sent));
    expect([node.report("a").commits, node.report("b").commits]).toEqual([3, 1]);
    expect(node.calls.filter(isCommit()).map((call) => call.visible)).toEqual([false, true, false]);
  });

  test("return_document commits alone and gives that commit's document", async () => {
    const rig = new Rig();
    const node = rig.node();
    const results = await rig.settle(
      node.send([add("a", 1), add("a", 2, { returnDocument: true }), add("a", 4)]),
    );
    expect(results.map((result) => rig.decode(result.document))).toEqual([undefined, { n: 3 }, undefined]);
    expect(node.report("a").commits).toBe(3);
  });

  test("repeated reads share a fetch, and come from the Store rather than the actor", async () => {
    const rig = new Rig();
    const node = rig.node();
    await node.write([add("a", 1)]);
    rig.outsideSet("a", { n: 9 });
    const before = rig.store.counts.loaded;
    const both = await Promise.all([node.actor.read([address("a"), address("a")]), node.read("a", "b")]);
    expect(both[1]).toEqual([{ n: 9 }, undefined]);
    expect(rig.store.counts.loaded - before).toBe(2);
  });
});

describe("failures", () => {
  test("nothing is answered before its commit, and a failed commit fails the run", async () => {
    const rig = new Rig();
    const node = rig.node();
    node.on(isCommit(), ({ refused }) => refused(OUTAGE), Infinity);
    const results = await rig.settle(node.send([create("a", { n: 1 }), create("a", { n: 2 })]));
    expect(results.map(({ failure }) => failure)).toEqual([OUTAGE, OUTAGE]);
    expect(rig.stored("a")).toBeUndefined();
  });

  test("an operation that the backend rejects is isolated, and the rest commit", async () => {
    const rig = new Rig();
    rig.store.reject = (document) => (rig.decode(document).n < 0 ? invalid("n is negative") : undefined);
    const operations = Array.from({ length: 20 }, (_, index) => add("a", index === 13 ? -1000 : 1));
    const results = await rig.node().write(operations);
    expect(results).toEqual(operations.map((_, index) => (index === 13 ? "INVALID_ARGUMENT" : "APPLIED")));
    expect(rig.stored("a")).toEqual({ n: 19 });
  });

  test("of a run of Upserts, only the rejected one fails", async () => {
    const rig = new Rig();
    rig.store.reject = (document) => (rig.decode(document).n < 0 ? invalid("n is negative") : undefined);
    expect(await rig.node().write([upsert("a", { n: 1 }), upsert("a", { n: -1 })])).toEqual([
      "APPLIED",
      "INVALID_ARGUMENT",
    ]);
    expect(rig.stored("a")).toEqual({ n: 1 });
  });

  test("a conflict recomputes the run, failures included", async () => {
    const rig = new Rig();
    const node = rig.node();
    node.on(isCommit(), ({ perform }) => (rig.outsideSet("a", { n: 10 }), perform()));
    expect(await node.write([replace("a", { n: 20 }), create("a", { n: 1 }), add("a", 1)])).toEqual([
      "APPLIED",
      "PRECONDITION_FAILED",
      "APPLIED",
    ]);
    expect(rig.stored("a")).toEqual({ n: 21 });
  });

  test("a Merge leaves after three lost races, while a Put keeps trying", async () => {
    const rig = new Rig();
    const node = rig.node();
    let races = 0;
    rig.outsideSet("a", { n: 0 });
    node.on(isCommit(), ({ perform }) => (rig.outsideSet("a", { n: ++races }), perform()), 6);
    const [merged, put] = await rig.settle(node.send([add("a", 1), replace("a", { n: 100 })]));
    expect(merged).toMatchObject({
      status: "PRECONDITION_FAILED",
      failure: { code: "CONFLICT", retryable: true, outcomeUnknown: false },
    });
    expect([brief(put), rig.stored("a"), races]).toEqual(["APPLIED", { n: 100 }, 6]);
  });

  test("a stale cache costs a conflict that is no attempt", async () => {
    const rig = new Rig(LIKE_MONGODB, { mergeMaxAttempts: 1 });
    const node = rig.node();
    await node.write([add("a", 1)]);
    rig.outsideSet("a", { note: "kept" });
    expect(await node.write([add("a", 1)])).toEqual(["APPLIED"]);
    expect([rig.stored("a"), node.report("a").conflicts]).toEqual([{ n: 2, note: "kept" }, 1]);
  });

  test("a failure on a cached document is confirmed by a read", async () => {
    const rig = new Rig();
    const node = rig.node();
    await node.write([add("a", 1)]);
    rig.store.outsideDelete(address("a"));
    expect(await node.write([create("a", { n: 7 })])).toEqual(["APPLIED"]);
  });

  test("a script that runs out of time costs its own operation only", async () => {
    const rig = new Rig();
    const node = rig.node(stoppingLua(() => "cpu"));
    expect(await node.write([add("a", 1), merge("a", `${ADD} -- slow`, { n: 10 }), add("a", 2)])).toEqual([
      "APPLIED",
      "RESOURCE_EXHAUSTED",
      "APPLIED",
    ]);
    expect(rig.stored("a")).toEqual({ n: 3 });
  });
});

describe("waiting", () => {
  test("a request waits for no other document's retry or refresh", async () => {
    const rig = new Rig(LIKE_SEARCH, { maxCallsInFlight: 1 });
    const node = rig.node();
    const refresh = node.hold((call) => call.visible);
    node.on(
      (call) => call.writes?.[0].address?.path === "shop/blocked",
      ({ refused }) => refused(OUTAGE),
      Infinity,
    );
    void node.send([add("v", 1)], { visible: true });
    void node.send([add("blocked/a", 1)]);
    await rig.until(() => refresh.reached);
    const startMs = rig.clock.elapsedMs();
    expect(await node.write([add("a", 1)])).toEqual(["APPLIED"]);
    expect(rig.clock.elapsedMs() - startMs).toBeLessThan(20);
  });

  test("a caller that leaves cancels what has not started, and no more", async () => {
    const rig = new Rig();
    const node = rig.node();
    const caller = { left: false };
    const held = node.hold(isCommit());
    const started = node.send([add("a", 1)], { caller });
    await rig.until(() => held.reached);
    const waiting = node.send([add("a", 10)], { caller });
    caller.left = true;
    held.release();
    await rig.settle(Promise.all([started, waiting]));
    expect(rig.stored("a")).toEqual({ n: 1 });
    expect(node.actor.report().queue).toMatchObject({ operations: 0, bytes: 0 });
  });
});
