import avro from "avsc";
import { Binary, Decimal128, Long, serialize } from "bson";
import { expect, it } from "vitest";
import { markerRecord } from "../../../src/model/records/marker.js";
import { ADD, serve, upsert, uriOf } from "../../http/harness.js";
import { stockKafka } from "../../support/kafka.js";
import { describeOn, servers } from "../../support/servers.js";
import { framed, startRegistry } from "./registry.js";
import {
  applied,
  EMBEDDED,
  flush,
  folderWith,
  kafkaTopics,
  lettersOf,
  mongoDatabase,
} from "../stream-rig.js";

const BY_KEY = "sink://local/shop/items/s:{key}";

/** An embedded Store, with a source `in` that reads the topic of that name. */
function serveSource(kafka, source, more = {}) {
  const sources = { in: { ...kafka.reader("in"), uri: BY_KEY, ...source } };
  return serve({ stores: { local: EMBEDDED }, programs: folderWith({ "add.lua": ADD }), sources, ...more });
}

async function topicWith(records, partitions = 1) {
  const kafka = await kafkaTopics();
  await kafka.create("in", partitions);
  await kafka.send("in", records);
  return kafka;
}

const documents = async (sluice, ...keys) =>
  (await sluice.read(...keys.map((key) => uriOf(key)))).map((r) => r.document);
const reasons = async (sluice, store?) =>
  (await lettersOf(sluice, store)).sort((a, b) => a.offset - b.offset).map(({ failure }) => failure.message);

describeOn(["kafka"], "a source", () => {
  it("folds events once each, by an address from value and header, and shows in inspection", async () => {
    const events = Array.from({ length: 300 }, (_, n) => [
      `e${n}`,
      { user: { id: `u/${n % 3}` }, n: 1 },
      { shop: "items" },
    ]);
    const kafka = await topicWith(events, 3);
    const uri = "sink://local/shop/{header.shop}/s:{value.user.id}";
    const sluice = await serveSource(kafka, { uri, action: "merge", program: "add" });
    await kafka.drained("in");
    expect(await documents(sluice, "u%2F0", "u%2F1", "u%2F2")).toEqual([{ n: 100 }, { n: 100 }, { n: 100 }]);
    const { partitions } = (await sluice.get("/v1/actors/partitions")).body;
    expect(partitions.filter(({ source }) => source === "in")).toMatchObject(
      [0, 1, 2].map((partition) => ({ partition })),
    );
  });

  it("deletes on a null value, twice without harm, and gives each kind of key one address or a reason", async () => {
    const kafka = await topicWith([
      ["gone", { n: 1 }],
      ["gone", null],
      ["gone", null],
      [null, { n: 2 }],
      ['{"a":1,"b":2}', { n: 3 }],
      ['"1"', { n: 4 }],
      ["framed", Buffer.from([0, 0, 0, 0, 1, 2])],
      ["broken", "{"],
      ["last", { n: 5 }],
    ]);
    const sluice = await serveSource(kafka, {});
    await kafka.drained("in");
    const keys = ["gone", encodeURIComponent('{"a":1,"b":2}'), "%221%22", "last"];
    expect(await documents(sluice, ...keys)).toEqual([undefined, { n: 3 }, { n: 4 }, { n: 5 }]);
    expect(await reasons(sluice)).toEqual([
      "The address needs {key}, but there is no key",
      expect.stringContaining("looks like schema registry framing (schema 1)"),
      expect.stringContaining("cannot be read as json"),
    ]);
  });

  it("dead-letters under its name, and replays once through the Store's Log", async () => {
    const kafka = await topicWith([
      ["k", { id: "late", n: 10 }],
      ["k", { n: 1 }],
    ]);
    const sluice = await serveSource(kafka, {
      uri: "sink://local/shop/items/s:{value.id}",
      action: "replace",
    });
    await kafka.drained("in");
    expect((await lettersOf(sluice)).sort((a, b) => a.offset - b.offset)).toMatchObject([
      { origin: "source", name: "in", topic: kafka.name("in"), failure: { code: "PRECONDITION_FAILED" } },
      { failure: { message: 'The address needs {value.id}, but the value has no field "id"' } },
    ]);
    for (const n of [10, 2]) {
      await applied(sluice, [upsert("late", { n: 2 })]);
      const replay = await sluice.post("/v1/dead-letters/local/replay", { all: true });
      expect(replay.body).toMatchObject({ replayed: 1, refused: 1 });
      await flush(sluice);
      expect(await documents(sluice, "late")).toMatchObject([{ n }]);
    }
    expect(await kafka.events("in")).toHaveLength(2);
  });

  it("skips aborted transactions, and its lag reaches 0", async () => {
    const kafka = await topicWith([]);
    const topic = kafka.name("in");
    const producer = stockKafka(servers.kafka.brokers).producer({
      transactionalId: topic,
      maxInFlightRequests: 1,
      idempotent: true,
    });
    await producer.connect();
    for (const [n, end] of [
      [1, "commit"],
      [10, "abort"],
      [100, "commit"],
      [1000, "abort"],
    ]) {
      const transaction = await producer.transaction();
      await transaction.send({ topic, messages: [{ key: "a", value: JSON.stringify({ n }), partition: 0 }] });
      await transaction[end]();
    }
    await producer.disconnect();
    await expect.poll(() => kafka.log.watermarks(topic)).toMatchObject([{ end: 8 }]);
    const sluice = await serveSource(kafka, { action: "merge", program: "add" });
    await kafka.drained("in");
    expect(await documents(sluice, "a")).toEqual([{ n: 101 }]);
  });

  it("waits for a topic that does not exist yet, and takes a marker for no record", async () => {
    const kafka = await kafkaTopics();
    const sluice = await serveSource(kafka, {});
    await expect.poll(async () => (await sluice.get("/readyz")).status).toBe(503);
    await applied(sluice, [upsert("a", { n: 1 })]);
    await kafka.create("in");
    await kafka.log.append(kafka.name("in"), 0, [markerRecord(0)]);
    await kafka.send("in", [["a", { n: 2 }]]);
    await kafka.drained("in");
    expect([await documents(sluice, "a"), await reasons(sluice)]).toEqual([[{ n: 2 }], []]);
  });

  it("waits out a registry that is down, and dead-letters only an id that it lacks", async () => {
    const schema = { type: "record", name: "Click", fields: [{ name: "n", type: "int" }] };
    const registry = await startRegistry({ "/schemas/ids/1": { schema: JSON.stringify(schema) } });
    const click = (id, n) => framed(id, avro.Type.forSchema(schema).toBuffer({ n }));
    const kafka = await topicWith([
      ["a", click(1, 1)],
      ["a", click(2, 10)],
      ["a", click(1, 100)],
    ]);
    registry.status = 503;
    const sluice = await serveSource(kafka, {
      format: "avro",
      registry: registry.url,
      action: "merge",
      program: "add",
    });
    const blocker = async () =>
      (await sluice.get("/v1/actors/partitions")).body.partitions.find((p) => p.source)?.blocked_by;
    await expect
      .poll(blocker)
      .toMatchObject({ waits_for: "decoder", offset: 0, failure: { retryable: true } });
    expect(await reasons(sluice)).toEqual([]);

    registry.status = undefined;
    await kafka.drained("in");
    expect(await documents(sluice, "a")).toEqual([{ n: 101 }]);
    expect(await reasons(sluice)).toEqual([expect.stringContaining("does not have schema 2")]);
    registry.answers["/schemas/ids/2"] = registry.answers["/schemas/ids/1"];
    await sluice.post("/v1/dead-letters/local/replay", { all: true });
    await flush(sluice);
    expect(await documents(sluice, "a")).toEqual([{ n: 111 }]);
  });
});

describeOn(["kafka", "mongodb8"], "a source into MongoDB", () => {
  it("reads json as plain data, and extjson, bson and avro with their types", async () => {
    const [kafka, mongo] = [await kafkaTopics(), mongoDatabase()];
    const at = new Date("2026-01-02T03:04:05.678Z");
    const fields = [{ name: "at", type: { type: "long", logicalType: "timestamp-millis" } }];
    const schema = { type: "record", name: "Row", fields };
    const values = {
      json: `{"at":{"$date":"${at.toISOString()}"}}`,
      extjson: `{"at":{"$date":"${at.toISOString()}"}}`,
      bson: Buffer.from(serialize({ at })),
      avro: avro.Type.forSchema(schema).toBuffer({ at: at.getTime() }),
    };
    const sources = {};
    for (const [format, value] of Object.entries(values)) {
      await kafka.create(format);
      await kafka.send(format, [[format, value]]);
      const { topic, group } = kafka.reader(format);
      sources[format] = { topic, group, format, uri: `sink://main/${mongo.name}/rows/s:{key}` };
    }
    sources.avro.schema = `${folderWith({ "row.avsc": JSON.stringify(schema) })}/row.avsc`;
    await serve({ stores: { main: { storage: mongo.storage, log: kafka.storeLog() } }, sources });
    for (const format of Object.keys(values)) await kafka.drained(format);
    expect(
      await mongo.db
        .collection("rows")
        .find({}, { projection: { __sink: 0 }, sort: "_id" })
        .toArray(),
    ).toEqual([
      { _id: "avro", at },
      { _id: "bson", at },
      { _id: "extjson", at },
      { _id: "json", at: { $date: at.toISOString() } },
    ]);
  });

  it("follows Debezium: create, a placeholder, delete, tombstone and truncate", async () => {
    const mongo = mongoDatabase();
    const columns = [
      { field: "id", type: "int32" },
      {
        field: "price",
        type: "bytes",
        name: "org.apache.kafka.connect.data.Decimal",
        parameters: { scale: "2" },
      },
      { field: "at", type: "int64", name: "io.debezium.time.Timestamp" },
      { field: "photo", type: "bytes" },
    ];
    const schema = { type: "struct", fields: [{ field: "after", type: "struct", fields: columns }] };
    const wrapped = (payload) => ({ schema, payload });
    const placeholder = "__debezium_unavailable_value";
    const row = {
      id: 1,
      price: "B8Y=",
      at: 1000,
      text: "long",
      photo: "AQI=",
      ids: [2 ** 40, 1],
      dropped: true,
    };
    const { dropped: _, ...update } = {
      ...row,
      price: "/w==",
      at: 2000,
      text: placeholder,
      photo: btoa(placeholder),
      ids: [...Buffer.from(placeholder)],
    };
    const kafka = await topicWith([
      [wrapped({ id: 1 }), wrapped({ op: "c", before: null, after: row })],
      [wrapped({ id: 1 }), wrapped({ op: "u", before: null, after: update })],
      [{ id: 2 }, { op: "r", after: { id: 2 } }],
      [{ id: 2 }, { op: "d", before: { id: 2 }, after: null }],
      [{ id: 2 }, null],
      [{ id: 3 }, { op: "u", after: { id: 3, text: placeholder } }],
      [null, { op: "t", source: { table: "items" } }],
    ]);
    const sluice = await serve({
      stores: { main: { storage: mongo.storage, log: kafka.storeLog() } },
      lua: { inline_programs: false },
      sources: {
        in: { ...kafka.reader("in"), format: "debezium", uri: `sink://main/${mongo.name}/rows/i:{key.id}` },
      },
    });
    await kafka.drained("in");
    const options = { projection: { __sink: 0, _id: 0 }, sort: "_id", promoteLongs: false };
    expect(await mongo.db.collection("rows").find({}, options).toArray()).toEqual([
      {
        id: 1,
        price: Decimal128.fromString("-0.01"),
        at: new Date(2000),
        text: "long",
        photo: new Binary(Buffer.from([1, 2])),
        ids: [Long.fromNumber(2 ** 40), 1],
      },
      { id: 3 },
    ]);
    expect(await reasons(sluice, "main")).toEqual([
      expect.stringContaining('The table "items" was truncated'),
    ]);
  });
});
