import { describe, expect, test } from "vitest";
import { KeyReused } from "../../../src/model/idempotency-key.js";
import { MemoryBudget } from "../../../src/model/memory-budget.js";
import { LIKE_MONGODB, LIKE_SEARCH } from "../../fakes/memory-store.js";
import { range } from "../log-rig.js";
import { add, brief, isCommit, OUTAGE, remove, Rig, upsert } from "../rig.js";
import { isAnswerWrite, keyed, keyMarks, tryKey } from "./keyed.js";

const RETURNING = { returnDocument: true };

describe.each([
  ["MongoDB", LIKE_MONGODB],
  ["search", LIKE_SEARCH],
])("on a Store like %s", (_, traits) => {
  const start = (settings = {}) => {
    const rig = new Rig(traits, settings);
    return [rig, rig.node(), rig.node()];
  };

  test("a repeat finishes what failed as retryable, and keeps the first answers", async () => {
    const [rig, a, b] = start({ requestTimeoutMs: 500 });
    const request = [add("done", 1, RETURNING), add("blocked/k", 1), add("blocked/k", 2)];
    const blocked = (call) => isCommit()(call) && call.writes[0].address.path === "shop/blocked";
    a.on(blocked, ({ refused }) => refused(OUTAGE), Infinity);
    expect((await keyed(a, "K", request)).map(brief)).toEqual(["APPLIED", "UNAVAILABLE", "UNAVAILABLE"]);
    await b.write([add("done", 10)]);
    expect(keyMarks(rig, "done")).toEqual([]);
    const repeat = await keyed(b, "K", request);
    expect([repeat.map(brief), rig.decode(repeat[0].document)]).toEqual([
      ["APPLIED", "APPLIED", "APPLIED"],
      { n: 1 },
    ]);
    expect([rig.stored("done"), rig.stored("blocked/k")]).toEqual([{ n: 11 }, { n: 3 }]);
  });

  test("of two bodies that race for a key, one is written", async () => {
    const [rig, a, b] = start();
    const tries = [
      tryKey(a, "K", [add("k", 1)]),
      tryKey(b, "K", [add("k", 10)]),
      tryKey(a, "K", [add("k", 100)]),
    ];
    const refused = (await rig.settle(Promise.all(tries))).map((outcome) => outcome instanceof KeyReused);
    expect([refused, rig.stored("k")]).toEqual([[false, true, true], { n: 1 }]);
  });

  test("a key is free after its retention, although the document still has its mark", async () => {
    const [rig, a, b] = start({ keyRetentionMs: 5000 });
    await keyed(a, "K", [add("k", 1)]);
    await rig.clock.advance(5000);
    await keyed(b, "K", [add("k", 1)]);
    await keyed(a, "K", [add("k", 1)]);
    expect(rig.stored("k")).toEqual({ n: 2 });
  });

  test("neither a document nor its tombstone grows with keys", async () => {
    const [rig, ...nodes] = start();
    for (const n of range(60)) {
      await keyed(nodes[n % 2], `add ${n}`, [add("k", 1), add("reborn", 1)]);
      await keyed(nodes[(n + 1) % 2], `delete ${n}`, [remove("reborn")]);
    }
    const [tombstone] = await rig.store.rows.list("sides", "", undefined, 10);
    expect([rig.stored("k"), keyMarks(rig, "k").length]).toEqual([{ n: 60 }, 1]);
    expect(tombstone.value.match(/key:/g).length).toBeLessThan(3);
  });

  test("a batch costs as many calls on its row as a single operation", async () => {
    const [, a, b] = start();
    const onKeys = (call) => call.table === "keys";
    await keyed(a, "one", [add("single", 1)]);
    await keyed(
      b,
      "many",
      range(10).map((n) => add(`k${n}`, 1)),
    );
    expect([a.count(onKeys), b.count(onKeys)]).toEqual([3, 3]);
    await keyed(
      b,
      "cached",
      range(10).map((n) => add(`k${n}`, 1)),
    );
    expect(b.count(onKeys)).toBe(5);
  });

  test("returned documents past 1 MiB are in the first answer alone", async () => {
    const [, a, b] = start();
    const request = ["x", "y"].map((key) => upsert(key, { text: "t".repeat(600_000) }, RETURNING));
    const has = (results) =>
      results.map(({ document, documentDropped }) => documentDropped?.code ?? !!document);
    expect(has(await keyed(a, "K", request))).toEqual([true, true]);
    expect(has(await keyed(b, "K", request))).toEqual([true, "RESOURCE_EXHAUSTED"]);
  });

  test("repeats read no more rows at once than the memory budget has room for", async () => {
    const rig = new Rig(traits);
    rig.budget = new MemoryBudget(24 * 2 ** 20);
    const [a, b] = [rig.node(), rig.node()];
    const request = (n) => [add(`k${n}`, 1, RETURNING)];
    for (const n of range(10)) await keyed(a, `K${n}`, request(n));
    const rowsPerRead = [];
    b.on(
      ({ kind, table }) => kind === "getRows" && table === "keys",
      async ({ perform }) => {
        const rows = await perform();
        rowsPerRead.push(rows.length);
        return rows;
      },
      Infinity,
    );
    const repeats = await rig.settle(Promise.all(range(10).map((n) => tryKey(b, `K${n}`, request(n)))));
    expect(repeats.map(([{ document }]) => rig.decode(document))).toEqual(range(10).map(() => ({ n: 1 })));
    expect(Math.max(...rowsPerRead)).toBe(2);
    expect(rig.budget.leasedBytes).toBe(0);
  });

  test("after a try that died, a repeat returns the document only if it still stands", async () => {
    const [rig, a, b] = start();
    const request = [add("same", 1, RETURNING), add("changed", 1, RETURNING)];
    const held = a.hold(isAnswerWrite);
    void tryKey(a, "K", request);
    await rig.until(() => held.reached);
    await b.write([add("changed", 10)]);
    const [same, changed] = await keyed(b, "K", request);
    expect(rig.decode(same.document)).toEqual({ n: 1 });
    expect(changed).toEqual({ status: "APPLIED", documentDropped: expect.anything() });
  });

  test("with the Store down, a keyed request fails as retryable and writes nothing", async () => {
    const [rig, a] = start();
    a.outage = OUTAGE;
    const [{ failure }] = await keyed(a, "K", [add("k", 1)]);
    expect([failure.retryable, failure.outcomeUnknown, rig.stored("k")]).toEqual([true, false, undefined]);
  });

  test("a transaction's repeat under a key gives the first answer, after a later txid too", async () => {
    const [rig, a, b] = start();
    const txid = (txid) => ({ source: "job", txid, mode: "strict" });
    await keyed(a, "K", [add("k", 1)], undefined, txid(1));
    await a.write([add("k", 10)], { transaction: txid(2) });
    expect((await keyed(b, "K", [add("k", 1)], undefined, txid(1))).map(brief)).toEqual(["APPLIED"]);
    expect(rig.stored("k")).toEqual({ n: 11 });
  });
});
