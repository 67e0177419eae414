import { Double, Long } from "bson";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import type { Address } from "../../src/model/address.js";
import { sameVersion, type Store } from "../../src/storage/store.js";
import { listingContract } from "./listing-contract.js";
import { rowsContract } from "./rows-contract.js";
import { at, fresh, helpersFor, kinds, ok } from "./store-fixtures.js";

export interface StoreSubject {
  /** Called once. The Store's Rows must be empty and shared with nobody. The suite closes it. */
  open(): Promise<Store>;
  /** A path, such as `database/collection`, that holds nothing yet. */
  freshPath(): string | Promise<string>;
}

const TYPED_KEYS = [
  "s:42",
  "i:42",
  "i:-9223372036854775808",
  "i:9007199254740993",
  "i:9007199254740992",
  "b:NDI",
  "b:AP8A",
  "oid:0123456789abcdef01234567",
  "s:0123456789abcdef01234567",
  "s:~sink~int64~42",
  "s:$set",
  "s:a%2Fb%20%22c%22",
  "s:%C3%A9%F0%9F%8C%8A",
  "s:Case",
  "s:case",
];

/** What every Store does. Call it inside a `describe`. */
export function storeContract(subject: StoreSubject): void {
  let store: Store;
  let path: string;
  const { insert, overwrite, replace, remove, commit, load, put, fieldsOf } = helpersFor(() => store);

  beforeAll(async () => {
    store = await subject.open();
  }, 60_000);
  afterAll(() => store.close());

  describe("documents", { timeout: 60_000 }, () => {
    beforeEach(async () => {
      path = await subject.freshPath();
    }, 60_000);

    test("a path that was never written holds nothing", async () => {
      expect(store.check(at(path, "s:a"))).toBeUndefined();
      expect(await store.ping()).toBeUndefined();
      expect(await load(at(path, "s:a"))).toBeUndefined();
      expect(await store.scan("test", path, undefined, 10)).toEqual({ addresses: [], skipped: 0 });
      expect(await store.load([])).toEqual([]);
      expect(await store.commit([], false)).toEqual([]);
    });

    test("a document comes back byte for byte, under the version that its commit gave", async () => {
      const fields = new Map<string, unknown>([
        ["z", 1],
        ["2", Long.fromString("9007199254740993")],
        ["1", new Double(1)],
        ["$set", { $inc: "$z" }],
        ["__proto__", null],
        ["a.b", []],
        ["empty", {}],
        ["text", 'é🌊 "quoted"\n'],
      ]);
      const address = at(path, "s:a");
      const created = insert(address, fields, fresh({ marks: "m" }));
      let stored = await put(created);
      expect(stored.document).toEqual(created.document);

      const changed = replace(address, stored, fields.set("z", 2));
      const outcome = await commit(changed);
      stored = (await load(address))!;
      expect(stored.document).toEqual(changed.document);
      expect(outcome.kind === "committed" && sameVersion(outcome.version!, stored.version)).toBe(true);

      const blind = overwrite(address, fields.set("z", 3));
      expect((await put(blind)).document).toEqual(blind.document);
    });

    test("a load keeps no more than its room, calls nothing absent for lack of it, and gets on with more", async () => {
      const addresses = ["s:a", "s:b", "s:c", "s:d"].map((key) => at(path, key));
      await store.commit(
        addresses.map((address) => insert(address, { text: "x".repeat(100_000) })),
        false,
      );
      const outcomes = await store.load(addresses, 250_000);
      const kept = outcomes.filter((outcome) => outcome.kind !== "oversized");
      expect(kept.length).toBeLessThanOrEqual(2);
      for (const outcome of kept) expect(outcome).toMatchObject({ stored: { document: expect.any(Buffer) } });

      const [alone] = await store.load(addresses.slice(0, 1), 1000);
      expect(alone!.kind).toBe("oversized");
      const told = (alone!.kind === "oversized" && alone!.bytes) || 101_000;
      expect(kinds(await store.load(addresses.slice(0, 1), told))).toEqual(["loaded"]);
      expect(kinds(await store.load([at(path, "s:absent")], 0))).toEqual(["loaded"]);
    });

    test("keys of different type, case or width name different documents", async () => {
      const addresses = TYPED_KEYS.map((key) => at(path, key));
      const writes = addresses.map((address, n) => insert(address, { n }));
      expect(kinds(await store.commit(writes, false))).toEqual(writes.map(() => "committed"));
      const loaded = await store.load([...addresses, at(path, "s:absent")].reverse());
      expect(
        loaded.reverse().map((outcome) => outcome.kind === "loaded" && outcome.stored?.document),
      ).toEqual([...writes.map((write) => write.document), undefined]);
    });

    test("an insert needs absence", async () => {
      const address = at(path, "s:a");
      await put(insert(address, { n: 1 }));
      expect(await commit(insert(address, { n: 2 }))).toEqual({ kind: "conflict" });
      expect(await fieldsOf(address)).toEqual({ n: 1 });
    });

    test("the version from a commit conditions the next, with no load between", async () => {
      const address = at(path, "s:a");
      let outcome = await commit(insert(address, { n: 0 }));
      for (let n = 1; n <= 3 && outcome.kind === "committed"; n++) {
        outcome = await commit(replace(address, { version: outcome.version! }, { n }));
      }
      expect(await fieldsOf(address)).toEqual({ n: 3 });
    });

    test("a stale version neither replaces nor removes, even where the content is the same", async () => {
      const address = at(path, "s:a");
      const stale = await put(insert(address, { n: 1 }));
      const current = await put(replace(address, stale, { n: 1 }));
      expect(sameVersion(stale.version, current.version)).toBe(false);
      expect(await commit(replace(address, stale, { n: 2 }))).toEqual({ kind: "conflict" });
      expect(await commit(remove(address, stale))).toEqual({ kind: "conflict" });
      expect(await load(address)).toEqual(current);
    });

    test("a removed document stays removed, and its version does not fit its successor", async () => {
      const address = at(path, "s:a");
      const first = await put(insert(address, { n: 1 }));
      expect((await commit(remove(address, first))).kind).toBe("committed");
      expect(await commit(replace(address, first, { n: 2 }))).toEqual({ kind: "conflict" });
      expect(await commit(remove(address, first))).toEqual({ kind: "conflict" });
      expect(await load(address)).toBeUndefined();

      await put(insert(address, { n: 1 }));
      expect(await commit(replace(address, first, { n: 2 }))).toEqual({ kind: "conflict" });
    });

    test("marks, generation and flag are stored with the revision, and replaced with it", async () => {
      const address = at(path, "s:a");
      const created = fresh({ marks: '{"v":1,"é":[9007199254740993]}', born: 0 });
      let stored = await put(insert(address, {}, created));
      expect(stored.metadata).toEqual(created);
      for (const next of [fresh({ born: 2 ** 40 }), fresh({ deleted: true }), fresh({ marks: "$m" })]) {
        stored = await put(replace(address, stored, {}, next));
        expect(stored.metadata).toEqual(next);
      }
      const bare = fresh();
      stored = await put(replace(address, stored, {}, bare));
      expect(stored.metadata).toEqual(store.traits.overwriteKeepsMarks ? bare : undefined);
    });

    test("an overwrite creates or replaces, clears flag and generation, and treats marks as the traits say", async () => {
      const [absent, marked] = [at(path, "s:absent"), at(path, "s:marked")];
      await put(insert(marked, { old: true }, fresh({ marks: "m", born: 3, deleted: true })));
      const writes = [overwrite(absent, { n: 1 }), overwrite(marked, { n: 2 })] as const;
      expect(kinds(await store.commit(writes, false))).toEqual(["committed", "committed"]);
      expect([await fieldsOf(absent), await fieldsOf(marked)]).toEqual([{ n: 1 }, { n: 2 }]);
      const keeps = store.traits.overwriteKeepsMarks;
      expect((await load(absent))?.metadata).toEqual(keeps ? writes[0].metadata : undefined);
      expect((await load(marked))?.metadata).toEqual(
        keeps ? { ...writes[1].metadata, marks: "m" } : undefined,
      );
    });

    test("each item of a mixed call gets its own outcome, in order", async () => {
      const addresses = Array.from({ length: 8 }, (_, n) => at(path, `i:${n}`));
      const [a, b, c, d, e, f, g, h] = addresses as [
        Address,
        Address,
        Address,
        Address,
        Address,
        Address,
        Address,
        Address,
      ];
      const before = await Promise.all([a, b, c, d, e, f].map((address) => put(insert(address, { n: 0 }))));
      await Promise.all([b, d].map((address) => put(overwrite(address, { n: 1 }))));
      await commit(remove(f, before[5]!));
      const outcomes = await store.commit(
        [
          replace(b, before[1]!, { n: 2 }),
          remove(c, before[2]!),
          insert(e, { n: 2 }),
          replace(a, before[0]!, { n: 2 }),
          remove(d, before[3]!),
          insert(g, { n: 2 }),
          replace(f, before[5]!, { n: 2 }),
          overwrite(h, { n: 2 }),
        ],
        false,
      );
      expect(kinds(outcomes).join(" ")).toBe(
        "conflict committed conflict committed conflict committed conflict committed",
      );
      const after = await Promise.all(addresses.map(fieldsOf));
      expect(after.map((fields) => fields?.n as unknown)).toEqual([2, 1, undefined, 1, 0, undefined, 2, 2]);
    });

    test("a remove never claims a removal that was someone else's", async () => {
      const [ours, theirs] = [at(path, "s:ours"), at(path, "s:theirs")];
      const [first, second] = [await put(insert(ours, {})), await put(insert(theirs, {}))];
      await commit(remove(theirs, second));
      const outcomes = await store.commit([remove(ours, first), remove(theirs, second)], false);
      expect(["committed", "unknown"]).toContain(outcomes[0]?.kind);
      expect(["conflict", "unknown"]).toContain(outcomes[1]?.kind);
      expect(await load(ours)).toBeUndefined();
    });

    test("of writers that race on one state, exactly one wins", async () => {
      const address = at(path, "s:a");
      const racers = [0, 1, 2, 3, 4, 5, 6, 7];
      const inserts = kinds(await Promise.all(racers.map((n) => commit(insert(address, { n })))));
      expect(inserts.toSorted()).toEqual(["committed", ...racers.slice(1).map(() => "conflict")]);
      expect(await fieldsOf(address)).toEqual({ n: inserts.indexOf("committed") });

      const stored = (await load(address))!;
      const replaces = kinds(await Promise.all(racers.map((m) => commit(replace(address, stored, { m })))));
      expect(replaces.toSorted()).toEqual(inserts.toSorted());
      expect(await fieldsOf(address)).toEqual({ m: replaces.indexOf("committed") });
    });

    test("a large call is answered in full, and what it loads holds no larger buffer", async () => {
      const addresses = Array.from({ length: 1200 }, (_, n) => at(path, `s:k${n}`));
      const writes = addresses.map((address, n) => insert(address, { n, pad: "x".repeat(200) }));
      expect(new Set(kinds(await store.commit(writes, false)))).toEqual(new Set(["committed"]));
      const loaded = (await store.load(addresses)).map((outcome) =>
        outcome.kind === "loaded" ? outcome.stored : undefined,
      );
      expect(loaded.filter((stored, n) => stored?.document.equals(writes[n]!.document))).toHaveLength(1200);
      expect(Math.max(...loaded.map((stored) => stored!.document.buffer.byteLength))).toBeLessThanOrEqual(
        Buffer.poolSize,
      );
    });

    test("a scan pages through one path, flagged documents included", async () => {
      const addresses = TYPED_KEYS.map((key) => at(path, key));
      await store.commit(
        addresses.map((address, n) => insert(address, {}, fresh(n === 0 ? { deleted: true } : {}))),
        true,
      );
      await store.commit([insert(at(await subject.freshPath(), "s:elsewhere"), {})], true);
      const seen = [];
      let cursor: string | undefined;
      do {
        const page = ok(await store.scan("test", path, cursor, 2));
        expect(page.addresses.length).toBeLessThanOrEqual(2);
        expect(page.skipped).toBe(0);
        seen.push(...page.addresses);
        cursor = page.cursor;
      } while (cursor !== undefined);
      const byUri = (a: Address, b: Address) => (a.uri < b.uri ? -1 : 1);
      expect(seen.sort(byUri)).toEqual(addresses.sort(byUri));
    });
  });

  describe("listing", { timeout: 60_000 }, () =>
    listingContract(
      () => store,
      async () => subject.freshPath(),
    ),
  );

  describe("rows", { timeout: 60_000 }, () => rowsContract(() => store.rows));
}
