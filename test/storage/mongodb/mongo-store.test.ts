import {
  Binary,
  BSON,
  BSONSymbol,
  Decimal128,
  Double,
  Int32,
  Long,
  MinKey,
  ObjectId,
  Timestamp,
} from "mongodb";
import { describe, expect, onTestFinished, test } from "vitest";
import { Failure } from "../../../src/model/failure.js";
import { describeOn, servers } from "../../support/servers.js";
import { mongoFixture, told } from "./mongo-fixtures.js";
import { at, fresh, helpersFor, kinds, ok } from "../store-fixtures.js";

const MIB = 1024 * 1024;
const nested = (depth: number): object => (depth === 0 ? {} : { a: nested(depth - 1) });

for (const server of ["mongodb8", "mongodb7"] as const) {
  describeOn([server], `the MongoDB Store on ${server}`, () => {
    const mongo = mongoFixture(() => servers[server].uri);
    const { insert, overwrite, replace, remove, commit, load, put, fieldsOf, key, collection } = mongo;
    const commitAll = (...writes: Parameters<typeof commit>[0][]) => mongo.store().commit(writes, false);

    describe("stored form", () => {
      test("the metadata is the last field, and holds only the revision until there are marks", async () => {
        const write = insert(key("i:7"), { n: 1 });
        const stored = await put(write);
        const revision = new Binary(write.metadata.revision);
        expect(Object.entries(await mongo.exact())).toEqual([
          ["_id", Long.fromInt(7)],
          ["n", new Int32(1)],
          ["__sink", { revision }],
        ]);
        await put(replace(key("i:7"), stored, {}, { ...write.metadata, marks: "m", born: 2, deleted: true }));
        expect((await mongo.exact()).__sink).toEqual({
          revision,
          marks: "m",
          born: Long.fromInt(2),
          deleted: true,
        });
      });

      test("under another name for the metadata field, __sink is data", async () => {
        const store = await mongo.open({ metadataField: "métadonnées" });
        onTestFinished(() => store.close());
        const other = helpersFor(() => store);
        await other.put(other.insert(key("s:a"), {}, fresh({ marks: "m" })));
        expect((await other.put(other.overwrite(key("s:a"), { __sink: 1 }))).metadata?.marks).toBe("m");
        expect(await other.fieldsOf(key("s:a"))).toEqual({ __sink: 1 });
        expect(Object.keys(await mongo.exact())).toEqual(["_id", "__sink", "métadonnées"]);
      });

      test("a later format is refused, for that document or row alone", async () => {
        await collection().insertMany([{ _id: "a", __sink: { format: 2 } }, { _id: "b" }]);
        expect((await mongo.store().load([key("s:a"), key("s:b")])).map(told)).toEqual([
          "unavailable: The document's __sink has format 2, and this Sluice reads format 1; upgrade Sluice",
          "loaded",
        ]);
        const rows = mongo
          .client()
          .db(mongo.internalDatabase)
          .collection<{ _id: string; format: number }>("test.writers");
        await rows.insertOne({ _id: "w", format: 2 });
        expect(await mongo.store().rows.get("writers", ["w"])).toMatchObject({
          message: expect.stringContaining("has format 2"),
        });
        expect(await mongo.store().rows.get("writers", ["other"])).toEqual([undefined]);
      });

      test("keys that look like operators stay data on every path", async () => {
        const fields = { $set: 1, $ref: "$n", $literal: { $literal: 1 }, "": { "a.b": "$$ROOT", $ref: 1 } };
        const first = await put(insert(key("s:a"), fields));
        await put(replace(key("s:a"), first, { ...fields, n: 1 }));
        await put(overwrite(key("s:b"), fields));
        expect([await fieldsOf(key("s:a")), await fieldsOf(key("s:b"))]).toEqual([
          { ...fields, n: 1 },
          fields,
        ]);
        expect(told(await commit(remove(key("s:b"), (await load(key("s:b")))!)))).toBe("committed");
      });
    });

    test("an empty timestamp is filled in by an insert, which costs the next commit only a conflict", async () => {
      const empty = new Timestamp({ t: 0, i: 0 });
      const outcome = await commit(insert(key("s:a"), { at: empty }));
      expect((await mongo.exact()).at).not.toEqual(empty);
      expect(told(await commit(replace(key("s:a"), outcome as { version: Buffer }, {})))).toBe("conflict");
    });

    describe("outside writers", () => {
      test.each([
        ["no metadata", { n: 1 }],
        ["only _id", {}],
        [
          "numeric-looking keys",
          new Map<string, unknown>([
            ["b", 1],
            [
              "10",
              new Map([
                ["2", 0],
                ["1", 0],
              ]),
            ],
            ["9", 1],
          ]),
        ],
        ["$ keys", { $set: { $inc: "$n" } }],
        ["metadata that is not last", { __sink: { revision: new Binary(Buffer.alloc(16)) }, n: 1 }],
        ["something else in the metadata field", { __sink: { other: "x" } }],
        ["values that equal nothing in a query", { a: NaN, b: /x/i, c: new MinKey(), d: null, e: [[]] }],
      ])("a document with %s is replaced as read, and not once it has changed or gone", async (_, fields) => {
        const entries = fields instanceof Map ? [...fields] : Object.entries(fields);
        const documents = ["same", "changed", "gone"].map((id) => new Map([["_id", id], ...entries]));
        await mongo
          .client()
          .db(mongo.database)
          .command({ insert: mongo.name(), documents, writeConcern: { w: "majority" } });
        const addresses = [key("s:same"), key("s:changed"), key("s:gone")];
        const before = await Promise.all(addresses.map(load));
        const visible = new Map([["_id", "same"], ...entries.filter(([name]) => name !== "__sink")]);
        expect(before[0]!.document).toEqual(Buffer.from(BSON.serialize(visible)));

        await collection().updateOne({ _id: "changed" }, { $set: { outside: true } });
        await collection().deleteOne({ _id: "gone" });
        const outcomes = await commitAll(
          ...addresses.map((address, n) => replace(address, before[n]!, { ours: true })),
        );
        expect(kinds(outcomes)).toEqual(["committed", "conflict", "conflict"]);
        expect(told(await commit(remove(addresses[1]!, before[1]!)))).toBe("conflict");
        expect(await Promise.all(addresses.map(fieldsOf))).toMatchObject([
          { ours: true },
          { outside: true },
          undefined,
        ]);
      });

      test("a $set that leaves our revision in place is a conflict, and its reload shows the marks", async () => {
        const stored = await put(insert(key("s:a"), { n: 1 }, fresh({ marks: "m" })));
        await collection().updateOne({ _id: "a" }, { $set: { later: 1 } });
        expect(told(await commit(replace(key("s:a"), stored, { n: 2 })))).toBe("conflict");
        expect((await load(key("s:a")))?.metadata).toEqual(stored.metadata);
        expect(await fieldsOf(key("s:a"))).toEqual({ n: 1, later: 1 });
      });

      test.each([
        ["i:5", new Int32(5)],
        ["i:5", new Double(5)],
        ["i:5", Decimal128.fromString("5.0")],
        ["s:a", new BSONSymbol("a")],
      ])("%s finds the _id %o, and no write changes its type", async (typedKey, _id) => {
        await collection().insertOne({ _id: _id as never, n: 1 });
        expect(told(await commit(insert(key(typedKey), {})))).toBe("conflict");
        const outcome = await commit(replace(key(typedKey), (await load(key(typedKey)))!, { n: 2 }));
        expect(outcome).toEqual({ kind: "committed", version: (await load(key(typedKey)))!.version });
        expect((await mongo.exact())._id).toEqual(_id);
        await put(overwrite(key(typedKey), { n: 3 }));
        expect(await mongo.exact()).toMatchObject({ _id, n: new Int32(3) });
      });

      test("a scan gives an _id of every type its address, and counts one that is too long for any", async () => {
        const ordered = (n: number) =>
          new Map([
            ["b", 1],
            ["1", n],
          ]);
        const ids = [
          [new MinKey(), 'id:{"$minKey":1}'],
          [1, "i:1"],
          [1.5, "id:1.5"],
          ["a", "s:a"],
          ["x".repeat(20_000), undefined],
          [ordered(1), 'id:{"b":1,"1":1}'],
          [ordered(2), 'id:{"b":1,"1":2}'],
          [new Binary(Buffer.alloc(16), 4), `uuid:${"0".repeat(32)}`],
          [new ObjectId("0".repeat(24)), `oid:${"0".repeat(24)}`],
          [true, "id:true"],
          [new Date(0), 'id:{"$date":0}'],
          [new Timestamp({ t: 1, i: 1 }), 'id:{"$timestamp":{"t":1,"i":1}}'],
        ] as const;
        await collection().insertMany(ids.map(([_id]) => ({ _id: _id as never })));
        const seen = { uris: [] as string[], skipped: 0 };
        let cursor: string | undefined;
        do {
          const page = ok(await mongo.store().scan("test", mongo.path(), cursor, 1));
          seen.uris.push(...page.addresses.map(({ uri }) => uri));
          seen.skipped += page.skipped;
          cursor = page.cursor;
        } while (cursor !== undefined);
        expect(seen).toEqual({
          uris: ids.flatMap(([, typed]) => (typed ? [key(typed).uri] : [])),
          skipped: 1,
        });
        expect(await mongo.store().scan("test", mongo.path(), "nonsense", 1)).toBeInstanceOf(Failure);
      });
    });

    describe("refusals", () => {
      const geo = { type: "Point", coordinates: [500, 500] };
      test.each([
        [
          "a validator",
          () => mongo.create({ validator: { n: { $ne: -1 } } }),
          { n: -1 },
          /failed validation.*\$ne/,
        ],
        [
          "a validator that raises an error",
          () => mongo.create({ validator: { $expr: { $ne: [{ $toInt: "$n" }, 0] } } }),
          { n: "x" },
          /failed validation/,
        ],
        ["a unique index", () => uniqueEmail(), { email: "taken" }, /unique index.*email_1/],
        [
          "a compound index",
          () => collection().createIndex({ a: 1, b: 1 }),
          { a: [1, 2], b: [1, 2] },
          /parallel arrays/,
        ],
        ["a hashed index", () => collection().createIndex({ a: "hashed" }), { a: [1] }, /hashed/],
        ["a 2dsphere index", () => collection().createIndex({ a: "2dsphere" }), { a: geo }, /geo keys/],
        [
          "a 2d index",
          () => collection().createIndex({ a: "2d" }),
          { a: [500, 500] },
          /point not in interval/,
        ],
        [
          "a text index",
          () => collection().createIndex({ a: "text" }),
          { a: "x", language: "none such" },
          /language/,
        ],
        ["the depth that is stored", () => undefined, { a: nested(182) }, /nest/],
        ["the depth that is parsed", () => undefined, { a: nested(300) }, /nest|depth/],
      ])("%s rejects one write of each kind, and its neighbours commit", async (_, prepare, bad, message) => {
        await prepare();
        const stored = await put(insert(key("s:replaced"), { n: 1 }));
        const outcomes = await commitAll(
          insert(key("s:bad"), bad),
          insert(key("s:good"), { n: 1 }),
          replace(key("s:replaced"), stored, bad),
          overwrite(key("s:fine"), { n: 1 }),
          overwrite(key("s:blind"), bad),
        );
        const refused = expect.stringMatching(new RegExp(`^rejected: .*(${message.source})`));
        expect(outcomes.map(told)).toEqual([refused, "committed", refused, "committed", refused]);
        expect(await load(key("s:replaced"))).toEqual(stored);
      });

      async function uniqueEmail() {
        await collection().createIndex({ email: 1 }, { unique: true, sparse: true });
        await collection().insertOne({ _id: "holder", email: "taken" });
      }

      test.each([{}, { clusteredIndex: { key: { _id: 1 }, unique: true } }])(
        "an insert that meets its own document is a conflict, whichever index objects (%j)",
        async (options) => {
          await mongo.create(options);
          await uniqueEmail();
          expect(told(await commit(insert(key("s:holder"), { email: "taken" })))).toBe("conflict");
          expect(told(await commit(insert(key("s:holder"), {})))).toBe("conflict");
        },
      );

      test("a field that the server takes for its own is never stored, and never meets a pipeline", async () => {
        await mongo
          .client()
          .db(mongo.database)
          .command({
            insert: mongo.name(),
            documents: [{ _id: "theirs", $sortKey: 1 }],
            writeConcern: { w: "majority" },
          });
        const theirs = (await load(key("s:theirs")))!;
        const outcomes = await commitAll(
          insert(key("s:a"), { $pt: 1 }),
          overwrite(key("s:b"), { $textScore: "x" }),
          replace(key("s:theirs"), theirs, {}),
          insert(key("s:nested"), { inner: { $textScore: "x" } }),
        );
        expect(outcomes.map(told)).toEqual([
          expect.stringContaining("rejected: The document has a top-level field $pt"),
          expect.stringContaining("rejected: The document has a top-level field $textScore"),
          expect.stringContaining("rejected: The stored document has a top-level field $sortKey"),
          "committed",
        ]);
        expect(told(await commit(remove(key("s:theirs"), theirs)))).toBe("committed");
      });

      test("a read preference in the URI is ignored", async () => {
        const uri = new URL(servers[server].uri);
        uri.search += "&readPreference=secondary&readPreferenceTags=dc:east&maxStalenessSeconds=120";
        const store = await mongo.open({ uri: uri.href });
        onTestFinished(() => store.close());
        const secondary = helpersFor(() => store);
        const stored = await secondary.put(insert(key("s:a"), { n: 1 }));
        await secondary.put(replace(key("s:a"), stored, { n: 2 }));
        expect(await secondary.fieldsOf(key("s:a"))).toEqual({ n: 2 });
        expect(await store.ping()).toBeUndefined();
      });

      test("a case-blind collection neither mixes up keys nor hides a change of case", async () => {
        await mongo.create({ collation: { locale: "en", strength: 2 } });
        await put(insert(key("s:first"), {}));
        const stored = await put(insert(key("s:a"), { name: "x" }));
        expect(await load(key("s:A"))).toBeUndefined();
        expect(told(await commit(insert(key("s:a"), {})))).toBe("conflict");
        for (const write of [insert, overwrite]) {
          expect(told(await commit(write(key("s:A"), {})))).toMatch(/^rejected: A unique index.*collation/);
        }
        await collection().updateOne({ _id: "a" }, { $set: { name: "X" } });
        expect(told(await commit(replace(key("s:a"), stored, {})))).toBe("conflict");
        expect(told(await commit(remove(key("s:a"), stored)))).toBe("conflict");
        expect(await fieldsOf(key("s:a"))).toEqual({ name: "X" });
        expect(told(await commit(remove(key("s:a"), (await load(key("s:a")))!)))).toBe("committed");
      });

      test("in a collection with a collation, every read and write goes by the _id index", async () => {
        await mongo.create({ collation: { locale: "en", strength: 2 } });
        const keys = Array.from({ length: 40 }, (_, n) => key(`s:k${n}`));
        const scans = async () =>
          (await collection()
            .aggregate([{ $collStats: { queryExecStats: {} } }])
            .next())!.queryExecStats.collectionScans.total;
        const before = await scans();
        const steps = [
          (address) => insert(address, { n: 1 }),
          (address, stored) => replace(address, stored, { n: 2.5, list: [{ a: "é" }] }),
          (address, stored) => replace(address, stored, { n: 3 }),
          (address) => overwrite(address, { n: 4 }),
          remove,
          (address) => overwrite(address, { n: 5 }),
        ];
        for (const step of steps) {
          const loaded = await mongo.store().load(keys, Infinity);
          const outcomes = await commitAll(...keys.map((address, n) => step(address, loaded[n].stored)));
          expect(outcomes.map(told)).toEqual(keys.map(() => "committed"));
        }
        expect(await fieldsOf(keys[7])).toEqual({ n: 5 });
        expect(await scans()).toBe(before);
      });

      test("a view can be read but not written, and a time-series collection takes no write", async () => {
        const base = mongo.name();
        await put(insert(key("s:a"), { n: 1 }));
        mongo.freshPath();
        await mongo.create({ viewOn: base, pipeline: [] });
        expect(await fieldsOf(key("s:a"))).toEqual({ n: 1 });
        expect(told(await commit(overwrite(key("s:a"), {})))).toMatch(/^rejected: .* is a view/);
        mongo.freshPath();
        await mongo.create({ viewOn: base, pipeline: [], collation: { locale: "en" } });
        expect(await fieldsOf(key("s:a"))).toEqual({ n: 1 });
        mongo.freshPath();
        await mongo.create({ timeseries: { timeField: "at" } });
        expect(await load(key("s:a"))).toBeUndefined();
        expect(told(await commit(insert(key("s:a"), { at: new Date() })))).toMatch(
          /^rejected: .* is a time-series collection/,
        );
      });

      test("a capped collection takes every kind of write", async () => {
        await mongo.create({ capped: true, size: 100_000 });
        const grown = await put(
          replace(key("s:a"), await put(insert(key("s:a"), {})), { pad: "x".repeat(500) }),
        );
        expect(told(await commit(remove(key("s:a"), grown)))).toBe("committed");
        expect(told(await commit(overwrite(key("s:a"), {})))).toBe("committed");
      });

      test("a database that exists in another case is rejected by name", async () => {
        await put(insert(key("s:a"), {}));
        const address = at(`${mongo.database.toUpperCase()}/c`, "s:a");
        const outcomes = [await commit(insert(address, {})), await commit(overwrite(address, {}))];
        for (const outcome of outcomes) expect(told(outcome)).toMatch(/^rejected: .*different case/);
      });

      test.each([
        ["shop", "s:a", "database/collection"],
        ["shop/items/more", "s:a", "database/collection"],
        ["Admin/users", "s:a", "belongs to MongoDB itself"],
        ["local/oplog.rs", "s:a", "belongs to MongoDB itself"],
        ["config/settings", "s:a", "belongs to MongoDB itself"],
        ["sluice_internal/test.sides", "s:a", "its own records"],
        [`${mongo.internalDatabase.toUpperCase()}/test.sides`, "s:a", "its own records"],
        ["a.b/items", "s:a", "cannot be empty, or hold"],
        [`${"d".repeat(64)}/items`, "s:a", "longer than 63 bytes"],
        ["shop/system.views", "s:a", 'cannot start with "system."'],
        ["shop/$cmd", "s:a", 'hold "$"'],
        [`shop/${"c".repeat(251)}`, "s:a", "at most 255 bytes"],
        ["shop/items", "o:dXVpZA:AAAA", "no _id for this o: key"],
      ])("no address reaches %s/%s", (path, typedKey, message) => {
        expect(mongo.store().check(at(path, typedKey))?.message).toContain(message);
      });
    });

    describe("large documents", () => {
      const padded = (bytes: number, fill = "x") => ({ $pad: fill.repeat(bytes) });

      test("where both copies pass 16 MiB, the condition still holds for replaces and removes", async () => {
        const first = await put(insert(key("s:a"), padded(16 * MIB - 1000)));
        const write = replace(key("s:a"), first, padded(16 * MIB - 1000, "y"));
        const second = await put(write);
        expect(second.document.equals(write.document)).toBe(true);
        await collection().updateOne({ _id: "a" }, { $set: { outside: 1 } });
        expect(told(await commit(replace(key("s:a"), second, {})))).toBe("conflict");
        expect(told(await commit(remove(key("s:a"), second)))).toBe("conflict");
        const third = (await load(key("s:a")))!;
        expect(told(await commit(remove(key("s:a"), third)))).toBe("committed");
        expect(told(await commit(replace(key("s:a"), third, {})))).toBe("conflict");
        expect(await collection().countDocuments()).toBe(0);
      });

      test("the largest pair that fits one statement commits, and a refused larger one leaves nothing locked", async () => {
        await mongo.create({ validator: { bad: { $exists: false } } });
        const half = 8 * MIB - 33 * 1024;
        const stored = await put(
          replace(key("s:a"), await put(insert(key("s:a"), padded(half))), padded(half, "y")),
        );
        expect(told(await commit(replace(key("s:a"), stored, { ...padded(9 * MIB), bad: 1 })))).toMatch(
          /^rejected: .*validation/,
        );
        await collection().updateOne({ _id: "a" }, { $set: { outside: 1 } }, { maxTimeMS: 30_000 });
      });

      test("a capped collection rejects a write that needs a transaction", async () => {
        await mongo.create({ capped: true, size: 32 * MIB });
        const stored = await put(insert(key("s:a"), padded(9 * MIB)));
        expect(told(await commit(replace(key("s:a"), stored, padded(9 * MIB, "y"))))).toMatch(
          /^rejected: .*capped/,
        );
      });

      test("a document that leaves no room for the metadata is rejected, and the old one is intact", async () => {
        const stored = await put(insert(key("s:a"), { n: 1 }));
        const full = padded(16 * MIB - 30);
        const outcomes = await commitAll(
          replace(key("s:a"), stored, full),
          insert(key("s:b"), full),
          overwrite(key("s:c"), full),
        );
        for (const outcome of outcomes)
          expect(outcome).toMatchObject({
            kind: "rejected",
            failure: { code: "RESOURCE_EXHAUSTED", retryable: false },
          });
        expect(await load(key("s:a"))).toEqual(stored);
      });

      // This is slow, and does not depend on the server's version.
      if (server === "mongodb8") {
        test("calls split by size, and a load that outgrows its budget leaves the rest for later", async () => {
          const addresses = Array.from({ length: 8 }, (_, n) => key(`i:${n}`));
          const outcomes = await commitAll(...addresses.map((address) => insert(address, padded(12 * MIB))));
          expect(new Set(kinds(outcomes))).toEqual(new Set(["committed"]));
          const loaded = await mongo.store().load(addresses, 40 * MIB);
          expect(kinds(loaded)).toEqual(addresses.map((_, n) => (n < 3 ? "loaded" : "oversized")));
          // The first that did not fit was seen, and the batches after it were never fetched.
          expect(loaded[3]).toEqual({ kind: "oversized", bytes: expect.any(Number) });
          expect(loaded.at(-1)).toEqual({ kind: "oversized" });
          expect((await load(addresses.at(-1)!))?.document.length).toBeGreaterThan(12 * MIB);
        });
      }
    });

    describe("replaces that share a statement", () => {
      const SIZE = 10;
      async function group() {
        const addresses = Array.from({ length: SIZE }, (_, n) => key(`i:${n}`));
        await commitAll(...addresses.map((address) => insert(address, { n: 0 })));
        const stored = await Promise.all(addresses.map(load));
        return addresses.map((address, n) => replace(address, stored[n]!, { n: 1 }));
      }
      const committedBut = (others: Record<number, unknown>) =>
        Array.from({ length: SIZE }, (_, n) => others[n] ?? "committed");
      const counters = async () =>
        (await collection().find().sort({ _id: 1 }).toArray()).map(({ n }) => n as number);

      test("all commit, under the versions that a load gives", async () => {
        const writes = await group();
        const outcomes = await commitAll(...writes);
        const stored = await Promise.all(writes.map(({ address }) => load(address)));
        expect(outcomes).toEqual(stored.map((each) => ({ kind: "committed", version: each!.version })));
        expect(stored.map((each) => each!.document)).toEqual(writes.map(({ document }) => document));
      });

      test("a changed or vanished member is a conflict, and is left exactly as it was", async () => {
        const writes = await group();
        await collection().updateOne({ _id: 2 }, { $set: { n: 7, empty: new Timestamp({ t: 0, i: 0 }) } });
        await collection().deleteOne({ _id: 5 });
        const outside = await load(key("i:2"));
        expect(kinds(await commitAll(...writes))).toEqual(committedBut({ 2: "conflict", 5: "conflict" }));
        expect(await counters()).toEqual([1, 1, 7, 1, 1, 1, 1, 1, 1]);
        expect(await load(key("i:2"))).toEqual(outside);
      });

      test("a member that is refused fails alone", async () => {
        await mongo.create({ validator: { n: { $gte: 0 } } });
        const writes = await group();
        writes[4] = replace(key("i:4"), writes[4]!, { n: -1 });
        expect(kinds(await commitAll(...writes))).toEqual(committedBut({ 4: "rejected" }));
        expect(await counters()).toEqual([1, 1, 1, 1, 0, 1, 1, 1, 1, 1]);
      });

      test("a member that is overwritten before the statement ends is still known to have committed", async () => {
        const writes = await group();
        // An open transaction on the last document holds the statement there.
        const session = mongo.client().startSession();
        onTestFinished(() => session.endSession());
        session.startTransaction();
        await collection().updateOne({ _id: SIZE - 1 }, { $set: { n: 7 } }, { session });
        const outcomes = commitAll(...writes);
        await expect.poll(counters).toEqual([1, 1, 1, 1, 1, 1, 1, 1, 1, 0]);
        await collection().replaceOne({ _id: 0 }, { n: 8 });
        await collection().deleteOne({ _id: 1 });
        await session.commitTransaction();
        expect(kinds(await outcomes)).toEqual(committedBut({ [SIZE - 1]: "conflict" }));
        expect(await counters()).toEqual([8, 1, 1, 1, 1, 1, 1, 1, 7]);
      });
    });
  });
}
