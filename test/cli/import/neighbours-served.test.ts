import { fileURLToPath } from "node:url";
import { BSON, Double, Long, UUID } from "mongodb";
import { expect, onTestFinished, test } from "vitest";
import { SluiceClient } from "../../../src/client/index.js";
import { ADD, serve } from "../../http/harness.js";
import { mongoFixture } from "../../storage/mongodb/mongo-fixtures.js";
import { uniqueName } from "../../support/names.js";
import { describeOn, servers } from "../../support/servers.js";
import { runSluice } from "../../support/sluice-process.js";
import { IDS, ITEMS, PEOPLE } from "./fixtures/originals.js";

const cwd = fileURLToPath(new URL("fixtures", import.meta.url));
const canonical = (value: unknown) => BSON.EJSON.stringify(value, { relaxed: false });

describeOn(["mongodb8", "opensearch"], "other tools' exports, and every kind of _id", () => {
  const mongo = mongoFixture(() => servers.mongodb8.uri);
  const { endpoint } = servers.opensearch;

  async function start(feeds = (_index: string) => ({})) {
    const name = uniqueName("import");
    onTestFinished(async () => {
      for (const index of [name, `~sluice~${name}~rows`])
        await fetch(`${endpoint}/${index}`, { method: "DELETE" });
    });
    const index = `sink://search/${name}`;
    const sluice = await serve({
      limits: { request_timeout: "60s" },
      stores: {
        test: {
          storage: {
            driver: "mongodb",
            uri: servers.mongodb8.uri,
            internal_database: mongo.internalDatabase,
          },
          log: { driver: "embedded" },
        },
        search: { storage: { driver: "opensearch", endpoints: [endpoint], namespace: name } },
      },
      feeds: feeds(index),
    });
    const client = new SluiceClient({ url: sluice.url });
    onTestFinished(() => client.close());
    async function run(args: string[], input?: string) {
      const { code, stdout, stderr } = await runSluice([...args, "--url", sluice.url], { cwd, input });
      expect(code, stderr).toBe(0);
      return { stdout, stderr };
    }
    const source = async (id: string) =>
      (await fetch(`${endpoint}/${name}/_source/${encodeURIComponent(id)}`)).text();
    return { sluice, client, run, index, source, collection: `sink://test/${mongo.path()}` };
  }
  const stored = (options = {}) =>
    mongo
      .collection()
      .find({}, { projection: { __sink: 0 }, sort: { _id: 1 }, ...options })
      .toArray();
  const exact = async () => canonical(await stored({ promoteValues: false }));

  test("mongoexport's JSON and CSV go into MongoDB and into search", async () => {
    const { run, collection, index, source } = await start();
    const load = (file: string, ...to: string[]) => run(["import", file, "--from", "mongoexport", ...to]);
    await load("people.canonical.txt", "--to", collection);
    expect(await exact()).toBe(canonical(PEOPLE));

    await load("people.csv", "--to", collection);
    const { _id, name, at, addr, tags, active, boss, orders } = PEOPLE[0];
    const [first] = await stored();
    expect(first).toMatchObject({ name, at, addr, tags, active, n: 3, price: 12.5, big: "9007199254740993" });
    expect(canonical([first._id, first.boss, first.orders])).toBe(canonical([_id, boss, orders]));

    for (const file of ["people.array.txt", "people.csv"]) {
      await load(file, "--uri", `${index}/s:{value._id}`);
      expect(JSON.parse(await source(String(_id)))).toMatchObject({
        at: at.toISOString(),
        addr,
        tags,
        boss: String(boss),
      });
    }
  });

  test("CSV needs no --from for its keys: an ObjectId's spelling, another case, a point", async () => {
    const { run, collection } = await start();
    const csv = ["import", "-", "--format", "csv", "--uri"];
    const { stderr } = await run(
      [...csv, `${collection}/oid:{value._id}`, "--nest"],
      `_id,a.b\nObjectId(${PEOPLE[0]._id}),x\n`,
    );
    expect(stderr).toContain("--from mongoexport");
    await run([...csv, `${collection}/i:{value.id}`], "ID,N\n1.0,a\n");
    expect(await exact()).toBe(
      canonical([
        { _id: Long.ONE, ID: new Double(1), N: "a" },
        { _id: PEOPLE[0]._id, a: { b: "x" } },
      ]),
    );
  });

  test("elasticdump's rows go into search as they were, into MongoDB, and through a Merge", async () => {
    const { run, client, collection, index, source } = await start();
    for (const to of [index, collection])
      await run(["import", "items.dump.txt", "--from", "elasticdump", "--to", to]);
    for (const [id, text] of Object.entries(ITEMS)) expect(await source(id)).toBe(text);
    expect((await stored({ useBigInt64: true })).map(({ _id, n }) => [_id, n])).toEqual([
      [42n, 42],
      ["a", 1234567890123456789n],
      ["b/1 é", 2],
    ]);

    const merge = (incoming: object, result: string) =>
      client
        .dataset(index)
        .merge("m", incoming, { program: { source: `return function(c, i) return ${result} end` } });
    await merge({ _index: "x", _id: "other", _source: { n: 1 } }, "i._source");
    expect(await source("m")).toBe('{"n":1}');
    await merge({ _id: "m", n: 2 }, "i");
    expect(await source("m")).toBe('{"n":2}');
    await expect(merge({ n: 3, _index: "x" }, "i")).rejects.toThrow(/"_index" is reserved/);
    await expect(merge({ n: 3, __sink: 1 }, "i")).rejects.toThrow(/"__sink" is reserved/);
  });

  test("on MongoDB a Merge that returns its input is held to the key", async () => {
    const { client, collection } = await start();
    const { _id } = PEOPLE[0];
    const merge = (incoming: object) =>
      client
        .dataset(collection)
        .merge(_id, incoming, { program: { source: "return function(c, i) return i end" } });
    // First with no document, and then over one.
    for (const n of [1, 2]) {
      await expect(merge({ _id: { $oid: "0".repeat(24) }, n })).rejects.toThrow("make them equal");
      await expect(merge({ _id: String(_id), __sink: n })).rejects.toThrow("reserved");
      await merge({ _id: String(_id), n });
      expect(await exact()).toBe(canonical([{ _id, n }]));
    }
  });

  test("every _id is imported, listed, merged, exported and deleted", async () => {
    const { run, client, collection } = await start();
    const documents = (more: number) =>
      canonical(IDS.map((_id, n) => ({ _id: Number(_id) === 7 ? Long.fromInt(7) : _id, n: n + more })));
    await run(["import", "ids.relaxed.txt", "--from", "mongoexport", "--to", collection]);
    expect(await exact()).toBe(documents(0));

    const items = client.dataset(collection, { encoding: "bson" });
    const keys = [];
    for await (const { key } of items.scan()) keys.push(key);
    expect(keys).toContainEqual({ _id: { t: "a", n: 1 } });
    const changes = keys.map((key) => ({ key, document: { n: 1 } }));
    await items.merge(changes, { program: { source: ADD } });
    await items.merge(changes, { program: { source: ADD }, completion: "RETURN_AFTER_ACCEPTED" });
    await client.flush("test");
    expect(await exact()).toBe(documents(2));
    expect(await items.read(new UUID("0b6f1c5e-1111-4222-8333-444455556666"))).toMatchObject({ n: 10 });

    const { stdout } = await run(["export", collection]);
    await items.delete(keys);
    await expect.poll(stored).toEqual([]);
    await run(["import", "-"], stdout);
    expect(await exact()).toBe(documents(2));
  });

  test("a stored _id keeps the types of its numbers, and a feed and its backfill reach it", async () => {
    const { sluice, client, collection, index } = await start((to) => ({
      out: { from: `sink://test/${mongo.path()}`, to, delay: "10ms" },
    }));
    const ids = [{ t: "a", n: new Double(1) }, new UUID()];
    await mongo.collection().insertMany(ids.map((_id) => ({ _id, n: 1 })));
    const keys = [{ _id: { t: "a", n: 1n } }, ids[1]];
    const copies = () => client.dataset(index).read(keys);
    expect((await sluice.post("/v1/feeds/out/backfill")).body).toMatchObject({ listed: 2, skipped: 0 });
    await expect.poll(copies, { timeout: 30_000 }).toEqual([{ n: 1 }, { n: 1 }]);

    const items = client.dataset(collection);
    await items.upsert(keys.map((key) => ({ key, document: { n: 5 } })));
    await items.merge(
      keys.map((key) => ({ key, document: { n: 1 } })),
      { program: { source: ADD } },
    );
    expect(await exact()).toBe(canonical(ids.map((_id) => ({ _id, n: 6 }))));
    await expect.poll(copies, { timeout: 30_000 }).toEqual([{ n: 6 }, { n: 6 }]);
  });
});
