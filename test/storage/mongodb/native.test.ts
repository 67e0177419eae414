import { BSON, Double, Long } from "mongodb";
import { beforeEach, expect, test } from "vitest";
import { describeOn, servers } from "../../support/servers.js";
import { fresh, ok } from "../store-fixtures.js";
import { mongoFixture } from "./mongo-fixtures.js";

describeOn(["mongodb8"], "native commands on MongoDB", () => {
  const mongo = mongoFixture(() => servers.mongodb8.uri);
  const native = () => mongo.store().native;
  const command = (body, segments = [mongo.database, mongo.name()]) => ({
    ...{ segments, method: "", path: "", query: "", headers: [] },
    ...{ contentType: "application/bson", payload: Buffer.from(BSON.serialize(body)) },
  });
  const PAGE = { offset: 0, size: 10, sort: [], maxBytes: 2 ** 20 };
  const decoded = (page) => ok(page).documents.map((document) => BSON.deserialize(document));
  const query = async (body, options = {}) =>
    decoded(await native().query(command(body), { ...PAGE, ...options }));
  const execute = async (body) => {
    const { success, payload } = ok(await native().execute(command(body), 2 ** 20));
    return { success, ...BSON.deserialize(payload) };
  };
  const [a, b] = [
    { _id: "a", n: 1, next: "gone" },
    { _id: "b", n: 2, next: "a" },
  ];

  beforeEach(async () => {
    const writes = [a, b].map(({ _id, ...fields }) =>
      mongo.insert(mongo.key(`s:${_id}`), fields, fresh({ marks: "m" })),
    );
    await mongo
      .store()
      .commit([...writes, mongo.insert(mongo.key("s:gone"), { n: 3 }, fresh({ deleted: true }))], false);
  });

  test("a query pages, sorts and projects, and a count is exact where it has a filter", async () => {
    const options = {
      ...PAGE,
      size: 1,
      sort: [{ field: "n", descending: true }],
      projection: { fields: ["n"], exclude: false },
    };
    for (const body of [
      { find: "", skip: 5 },
      { aggregate: "", pipeline: [] },
    ]) {
      const pages = await Promise.all(
        [0, 1].map((offset) => native().query(command(body), { ...options, offset })),
      );
      expect(pages.map((page) => [decoded(page), page.hasMore])).toEqual([
        [[{ _id: "b", n: 2 }], true],
        [[{ _id: "a", n: 1 }], false],
      ]);
    }
    expect(await native().query(command({}), { ...PAGE, maxBytes: 150 })).toEqual({ kind: "oversized" });
    expect(await native().count(command({ find: "", filter: { n: { $gt: 0 } }, limit: 1 }))).toEqual({
      count: 2,
      estimated: false,
    });
    expect(await native().count(command({}))).toMatchObject({ estimated: true });
    expect(await native().query(command({ find: "", filter: { $no: 1 } }), PAGE)).toMatchObject({
      code: "INVALID_ARGUMENT",
    });
  });

  test("no stage shows the metadata or a flagged document", async () => {
    const from = mongo.name();
    const through = (...pipeline) => query({ aggregate: "", pipeline });
    expect(await query({})).toEqual([a, b]);
    expect(await through({ $project: { _id: 0, all: "$$ROOT" } })).toEqual([{ all: a }, { all: b }]);
    expect(await through({ $unionWith: from })).toEqual([a, b, a, b]);
    const joined = [
      { ...a, found: [] },
      { ...b, found: [a] },
    ];
    const lookup = { $lookup: { from, localField: "next", foreignField: "_id", as: "found" } };
    expect(await through({ $facet: { all: [lookup] } })).toEqual([{ all: joined }]);
    const graph = { from, startWith: "$next", connectFromField: "next", connectToField: "_id", as: "found" };
    expect(await through({ $graphLookup: graph })).toEqual(joined);
  });

  test("a scan crosses types of _id in either direction, even when it leaves _id out", async () => {
    await mongo.collection().insertOne({ _id: 5, n: 0 });
    for (const [direction, expected] of [
      [1, [0, 1, 2]],
      [-1, [2, 1, 0]],
    ]) {
      const seen = [];
      let after;
      do {
        const body = { find: "", sort: { _id: direction }, projection: { _id: 0, n: 1 } };
        const page = await native().scan(command(body), { after, size: 1, maxBytes: 1000 });
        seen.push(...decoded(page));
        after = page.position;
      } while (after);
      expect(seen).toEqual(expected.map((n) => ({ n })));
    }
  });

  test.each([
    [{ $set: { x: 1 } }, { ...a, x: 1 }],
    [{ x: "$n" }, { _id: "a", x: "$n" }],
    [{}, { _id: "a" }],
    [[{ $set: { old: "$$ROOT", text: { $literal: "$$ROOT" } } }], { ...a, old: a, text: "$$ROOT" }],
    [[{ $project: { old: ["$$CURRENT"] } }], { _id: "a", old: [a] }],
    [[{ $project: { n: 1 } }], { _id: "a", n: 1 }],
    [[{ $project: { next: 0 } }], { _id: "a", n: 1 }],
    [[{ $replaceWith: { _id: "$_id", __sink2: 1 } }], { _id: "a", __sink2: 1 }],
    [[{ $replaceRoot: { newRoot: { $literal: { _id: "a", __sink: 1 } } } }], { _id: "a" }],
  ])("the update %j keeps the metadata whole", async (u, expected) => {
    await mongo.collection().updateOne({ _id: "a" }, { $set: { "__sink.timers": [{ at: 1 }] } });
    const { __sink } = await mongo.collection().findOne({ _id: "a" });
    expect(await execute({ update: "", updates: [{ q: { _id: "a" }, u }] })).toMatchObject({
      success: true,
      n: 1,
    });
    expect(await mongo.collection().findOne({ _id: "a" })).toEqual({ ...expected, __sink });
  });

  test("Execute gives the server's replies and errors, with their types and without the metadata", async () => {
    const update = new Map([
      ["z", new Double(1)],
      ["2", Long.fromInt(2)],
    ]);
    const { payload } = ok(
      await native().execute(command({ findAndModify: "", query: { _id: "a" }, update, new: true }), 2 ** 20),
    );
    expect(payload.includes(Buffer.from(BSON.serialize(new Map([["_id", "a"], ...update]))))).toBe(true);
    expect((await mongo.load(mongo.key("s:a"))).metadata.marks).toBe("m");
    expect(
      await execute({ update: "", updates: [{ q: { n: 9 }, u: { n: 9 }, upsert: true }] }),
    ).toMatchObject({ success: true, n: 1 });
    expect(await execute({ insert: "", documents: [{ _id: "a" }] })).toMatchObject({
      success: false,
      writeErrors: [{ code: 11000 }],
    });
    expect(await execute({ dropIndexes: "", index: "none" })).toMatchObject({
      success: false,
      ok: 0,
      code: 27,
    });
    expect(
      await execute({ update: "", updates: [{ q: { _id: "b" }, u: [{ $replaceWith: "$none" }] }] }),
    ).toMatchObject({ success: false });
    expect(await execute({ distinct: "", key: "n" })).toMatchObject({ values: [2, 9] });
    expect(await execute({ explain: { find: "" } })).toMatchObject({ success: true });
    expect(await execute({ delete: "", deletes: [{ q: {}, limit: 0 }] })).toMatchObject({ n: 3 });
  });

  test("what is outside the list, or out of reach, is refused and changes nothing", async () => {
    const before = await mongo.collection().find().toArray();
    const rows = { db: mongo.internalDatabase, coll: "test.sides" };
    const stages = [
      ...[{ $out: "x" }, { $merge: "x" }, { $changeStream: {} }, { $currentOp: {} }, { $unionWith: rows }],
      ...[{ $lookup: { from: rows, pipeline: [], as: "x" } }, { $unionWith: "system.views" }],
      { $facet: { x: [{ $lookup: { from: "x", as: "x", pipeline: [{ $unionWith: "system.profile" }] } }] } },
    ];
    const reads = [
      ...stages.map((stage) => command({ aggregate: "", pipeline: [stage] })),
      ...[{ aggregate: 1 }, { find: "other" }, { find: "", tailable: true }, { find: "", $db: "admin" }].map(
        (body) => command(body),
      ),
      ...["$__sink.marks", "$$ROOT"].map((x) => command({ find: "", projection: { x } })),
      ...["admin", "local", mongo.internalDatabase].map((database) => command({ find: "x" }, [database])),
      { ...command({}), payload: Buffer.from("nonsense") },
    ];
    const updates = [
      { $unset: { __sink: 1 } },
      { $rename: { n: "__sink.n" } },
      { __sink: {} },
      { $no: {} },
      [{ $unset: ["__sink"] }],
      [{ $set: { x: "$$ROOT.__sink.marks" } }],
      [{ $match: {} }],
    ];
    const writes = [
      ...updates.map((u) => ({
        update: "",
        updates: [
          { q: {}, u: { $set: { n: 0 } } },
          { q: {}, u },
        ],
      })),
      ...[{ "__sink.marks": "m2" }, { $and: [{ __sink: 1 }] }].map((q) => ({
        update: "",
        updates: [{ q, u: { $set: { n: 0 } }, upsert: true }],
      })),
      ...[{ drop: "" }, { insert: "", documents: [{ __sink: 1 }] }, { delete: "", deletes: [{ limit: 0 }] }],
      ...[{ distinct: "", key: "__sink.marks" }, { explain: { aggregate: "", pipeline: [{ $out: "x" }] } }],
    ];
    const answers = await Promise.all([
      ...reads.map((read) => native().query(read, PAGE)),
      ...writes.map((write) => native().execute(command(write), 2 ** 20)),
      native().scan(command({}), { ...PAGE, after: Buffer.from("forged") }),
      native().scan(command({ find: "", sort: { n: 1 } }), PAGE),
    ]);
    expect(
      answers.filter(
        ({ code, message }) => code !== "INVALID_ARGUMENT" || message.startsWith("MongoDB refused"),
      ),
    ).toEqual([]);
    expect(await mongo.collection().find().toArray()).toEqual(before);
  });
});
