import { expect, test } from "vitest";
import { type Rows, type RowWrite, sameVersion, type Table } from "../../src/storage/store.js";
import { kinds, ok } from "./store-fixtures.js";

/** The part of the Store contract that covers Sluice's own records. */
export function rowsContract(rows: () => Rows): void {
  const get = async (key: string, table: Table = "sides") => ok(await rows().get(table, [key]))[0];
  const write = async (row: RowWrite, table: Table = "sides") => (await rows().write(table, [row]))[0]!;
  const put = async (key: string, value: string, table: Table = "sides") => {
    expect((await write({ key, value, expect: "any" }, table)).kind).toBe("committed");
    return (await get(key, table))!;
  };
  const listKeys = async (table: Table, prefix: string, after?: string, limit = 100) =>
    ok(await rows().list(table, prefix, after, limit)).map((row) => row.key);

  test("a table that was never written is empty", async () => {
    expect(await rows().get("partitions", ["a", "b"])).toEqual([undefined, undefined]);
    expect(await rows().list("partitions", "", undefined, 10)).toEqual([]);
    expect(await rows().expire("partitions", Date.now(), 10)).toBe(0);
    expect(await rows().get("partitions", [])).toEqual([]);
    expect(await rows().write("partitions", [])).toEqual([]);
  });

  test("any printable key and any text come back, in the order asked, from their own table only", async () => {
    const printable = String.fromCharCode(...Array.from({ length: 95 }, (_, n) => 32 + n));
    const entries = [
      [printable, ""],
      ["k".repeat(400), '$v {"é":"🌊"}\n\u0000'],
      ["$Key", "v".repeat(200_000)],
      ["$key", "1.0"],
    ] as const;
    const outcomes = await rows().write(
      "sides",
      entries.map(([key, value]) => ({ key, value, expect: "absent" })),
    );
    const keys = entries.map(([key]) => key);
    const found = ok(await rows().get("sides", ["missing", ...keys]));
    expect(found.map((row) => row && [row.key, row.value])).toEqual([undefined, ...entries]);
    outcomes.forEach((outcome, n) => {
      expect(outcome.kind === "committed" && sameVersion(outcome.version!, found[n + 1]!.version)).toBe(true);
    });
    expect(await rows().get("writers", keys)).toEqual(keys.map(() => undefined));
  });

  test("each write of a call is judged by its own expectation", async () => {
    const keys = ["c/0", "c/1", "c/2", "c/3", "c/4", "c/5", "c/6", "c/7"];
    const before = await Promise.all(keys.map((key) => put(key, "old")));
    await Promise.all([put("c/1", "newer"), put("c/3", "newer")]);
    await write({ key: "c/7", value: undefined, expect: "any" });
    const cases: [RowWrite, string, string | undefined][] = [
      [{ key: "c/0", value: "new", expect: before[0]! }, "committed", "new"],
      [{ key: "c/1", value: "new", expect: before[1]! }, "conflict", "newer"],
      [{ key: "c/2", value: undefined, expect: before[2]! }, "committed", undefined],
      [{ key: "c/3", value: undefined, expect: before[3]! }, "conflict", "newer"],
      [{ key: "c/4", value: "new", expect: "absent" }, "conflict", "old"],
      [{ key: "c/5", value: "new", expect: "any" }, "committed", "new"],
      [{ key: "c/6", value: undefined, expect: "any" }, "committed", undefined],
      [{ key: "c/7", value: "new", expect: before[7]! }, "conflict", undefined],
      [{ key: "c/8", value: "new", expect: "absent" }, "committed", "new"],
      [{ key: "c/9", value: undefined, expect: "any" }, "committed", undefined],
    ];
    const outcomes = await rows().write(
      "sides",
      cases.map(([row]) => row),
    );
    expect(kinds(outcomes)).toEqual(cases.map(([, kind]) => kind));
    const after = ok(
      await rows().get(
        "sides",
        cases.map(([row]) => row.key),
      ),
    );
    expect(after.map((row) => row?.value)).toEqual(cases.map(([, , value]) => value));
  });

  test("a removal that expects absence only checks", async () => {
    await put("kept", "v");
    expect((await write({ key: "kept", value: undefined, expect: "absent" })).kind).toBe("conflict");
    expect((await write({ key: "none", value: undefined, expect: "absent" })).kind).toBe("committed");
    expect([(await get("kept"))?.value, await get("none")]).toEqual(["v", undefined]);
  });

  test("a version never returns, not with the same value and not after a removal", async () => {
    const first = await put("aba", "v");
    const second = await put("aba", "v");
    expect((await write({ key: "aba", value: undefined, expect: second })).kind).toBe("committed");
    expect((await write({ key: "aba", value: undefined, expect: second })).kind).toBe("conflict");
    await put("aba", "v");
    for (const old of [first, second]) {
      expect((await write({ key: "aba", value: "w", expect: old })).kind).toBe("conflict");
    }
  });

  test("of writers that race on one row, exactly one wins", async () => {
    const race = async (expectation: RowWrite["expect"]) => {
      const values = ["a", "b", "c", "d", "e", "f"];
      const outcomes = kinds(
        await Promise.all(values.map((value) => write({ key: "race", value, expect: expectation }))),
      );
      expect(outcomes.toSorted()).toEqual(["committed", ...values.slice(1).map(() => "conflict")]);
      expect((await get("race"))?.value).toBe(values[outcomes.indexOf("committed")]);
    };
    await race("absent");
    await race((await get("race"))!);
  });

  test("a list is in byte order, takes its prefix literally, pages, and sees the latest writes", async () => {
    const inside = ["p.*/", "p.*/ ", "p.*/10", "p.*/9", "p.*/Z", "p.*/a", "p.*/~~"];
    const all = ["p", "p.*", ...inside, "p.*0", "pa/x"];
    await rows().write(
      "feeds",
      all.toReversed().map((key) => ({ key, value: key, expect: "any" })),
    );
    expect(await listKeys("feeds", "")).toEqual(all);
    expect(await listKeys("feeds", "p.*/")).toEqual(inside);
    expect(await listKeys("feeds", "p.*/", undefined, 3)).toEqual(inside.slice(0, 3));
    expect(await listKeys("feeds", "p.*/", inside[2], 3)).toEqual(inside.slice(3, 6));
    expect(await listKeys("feeds", "p.*/", "a")).toEqual(inside);
    expect(await listKeys("feeds", "p.*/", "z")).toEqual([]);

    await write({ key: inside[0]!, value: undefined, expect: "any" }, "feeds");
    const [row] = ok(await rows().list("feeds", "p.*/", undefined, 1));
    expect(row).toMatchObject({ key: inside[1], value: inside[1] });
    expect((await write({ key: row!.key, value: "next", expect: row! }, "feeds")).kind).toBe("committed");
  });

  test("expiry removes what is due, up to its limit, and goes by a row's latest write", async () => {
    const dueMs = Date.now() - 60_000;
    const set = (expiries: Record<string, number | undefined>) =>
      rows().write(
        "transactions",
        Object.entries(expiries).map(([key, expiresAtMs]) => ({
          key,
          value: "v",
          expect: "any",
          expiresAtMs,
        })),
      );
    await set({
      a: dueMs - 2,
      b: dueMs - 1,
      c: dueMs,
      later: dueMs + 1,
      never: undefined,
      renewed: dueMs,
      cleared: dueMs,
    });
    await set({ renewed: dueMs + 1, cleared: undefined });
    expect(await rows().expire("transactions", dueMs, 2)).toBe(2);
    expect(await rows().expire("transactions", dueMs, 10)).toBe(1);
    expect(await listKeys("transactions", "")).toEqual(["cleared", "later", "never", "renewed"]);
    expect(await rows().expire("transactions", dueMs + 1, 10)).toBe(2);
    expect(await listKeys("transactions", "")).toEqual(["cleared", "never"]);
  });
}
