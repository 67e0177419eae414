import { describe, expect, it, vi } from "vitest";
import { z } from "zod";
import { Failure } from "../../src/model/failure.js";
import { batchedWrites } from "../../src/storage/batcher.js";
import { RowTable } from "../../src/storage/row-table.js";
import { MemoryStore } from "../fakes/memory-store.js";
import { testEnvironment } from "../support/environment.js";

const { clock } = testEnvironment();
const first = z.object({ count: z.number() });
const OLD = { table: "feeds", name: "The counter", schemas: { 1: first } };
const NEW = {
  ...OLD,
  schemas: { 1: first.transform((row) => ({ ...row, step: 1 })), 2: first.extend({ step: z.number() }) },
};

describe.each(["alone", "batched"])("rows written %s", (how) => {
  function open(format = OLD, rows = new MemoryStore().rows) {
    const batching = how === "batched" ? batchedWrites(rows, clock) : undefined;
    return { rows, table: new RowTable(rows, format, batching) };
  }

  it("lets one of two racing writes through, and removes only the version that was read", async () => {
    const { table } = open();
    const race = await Promise.all([1, 2].map((count) => table.write("a", { count }, undefined)));
    expect(race.map(({ kind }) => kind)).toEqual(["committed", "conflict"]);
    const read = await table.read("a");
    expect(read.state).toEqual({ count: 1 });
    const saved = await table.save("a", { count: 3 }, read);
    expect(await table.save("a", { count: 4 }, read)).toMatchObject({ code: "UNAVAILABLE" });
    expect(await table.remove("a", read)).toEqual({ kind: "conflict" });
    expect(await table.remove("a", saved)).toMatchObject({ kind: "committed" });
    expect(await table.read("a")).toBeUndefined();
  });

  it("sends nothing that its gate withdraws, and passes the expiry on", async () => {
    const { rows, table } = open();
    const gate = { pass: () => false };
    expect(await table.write("a", { count: 1 }, undefined, { gate })).toEqual({ kind: "withdrawn" });
    await table.write("b", { count: 1 }, undefined, { expiresAtMs: 100 });
    expect(rows.peek("feeds").map(({ key }) => key)).toEqual(["b"]);
    expect([await rows.expire("feeds", 99, 10), await rows.expire("feeds", 101, 10)]).toEqual([0, 1]);
  });

  it("reads an older version, and is refused by an older reader only where it must be", async () => {
    const { rows, table: old } = open();
    const { table: latest } = open(NEW, rows);
    const { table: sparing } = open({ ...NEW, versionFor: ({ step }) => (step === 1 ? 1 : 2) }, rows);
    await old.save("a", { count: 1 }, undefined);
    await latest.save("b", { count: 2, step: 1 }, undefined);
    await sparing.save("c", { count: 3, step: 1 }, undefined);
    expect((await rows.get("feeds", ["a"]))[0].value).toBe('{"version":1,"count":1}');
    expect((await latest.read("a")).state).toEqual({ count: 1, step: 1 });

    const pages = [];
    for await (const page of old.list("", 2))
      pages.push(page.map(({ state }) => (state instanceof Failure ? state.message : state.count)));
    const refusal = "The counter b has format version 2, and this Sluice reads 1. Upgrade it.";
    expect(pages).toEqual([[1, refusal], [3]]);
  });
});

it("gathers row writes into calls of a bounded size", async () => {
  const { rows } = new MemoryStore();
  const write = vi.spyOn(rows, "write");
  const table = new RowTable(rows, OLD, batchedWrites(rows, clock, { rowsPerCall: 3 }));
  await Promise.all([..."abcdefg"].map((key) => table.save(key, { count: 1 }, undefined)));
  expect(rows.peek("feeds")).toHaveLength(7);
  expect(write.mock.calls.map(([, writes]) => writes.length)).toEqual([3, 3, 1]);
});
