import { mkdtemp, readdir, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { MongoClient, ObjectId, UUID } from "mongodb";
import { expect, onTestFinished, test } from "vitest";
import { SluiceClient } from "../../src/client/index.js";
import { uniqueName } from "../support/names.js";
import { describeOn, servers } from "../support/servers.js";
import { runSluice } from "../support/sluice-process.js";
import { serve } from "./harness.js";

const path = "sink://local/shop/items";

test("scan, count and paths work through a gateway, and refuse what is not theirs", async () => {
  const engine = await serve();
  const { post, send, url } = await serve(
    { stores: { local: { engines: [engine.url] } } },
    { role: "gateway" },
  );
  const client = new SluiceClient({ url });
  const items = client.dataset(path);
  const entries = [Buffer.of(1), 2n ** 60n, 7, "a", "b"].map((key) => ({
    key,
    document: { big: 2n ** 62n + 1n },
  }));
  await items.upsert(entries);
  await client.dataset("sink://local/other").upsert("a", {});
  const scanned = [];
  for await (const { key, document } of items.scan({ pageSize: 2 })) scanned.push({ key, document });
  expect([scanned, await items.count()]).toEqual([entries, 5]);

  const first = (await send("GET", "/v1/stores/local/paths?limit=1")).body;
  expect(first.paths).toEqual(["sink://local/other"]);
  expect((await send("GET", `/v1/stores/local/paths?cursor=${first.next_cursor}`)).body).toEqual({
    paths: [path],
    next_cursor: null,
  });
  expect((await post("/v1/scan", { path, prefix: "b" })).body).toMatchObject({
    documents: [{ uri: `${path}/s:b` }],
    next_cursor: null,
  });

  const cursor = (await post("/v1/scan", { path, limit: 1 })).body.next_cursor;
  for (const [status, route, body] of [
    [400, "scan", { path: "sink://local/other", cursor }],
    [400, "scan", { path, prefix: "a", cursor }],
    [400, "scan", { path, cursor: cursor.slice(0, -4) }],
    [400, "scan", { path, cursor: "!" }],
    [400, "scan", { path, limit: 1001 }],
    [400, "count", { path: "sink://local" }],
    [404, "count", { path: "sink://none/x" }],
    [400, "query", { path }],
  ])
    expect([body, (await post(`/v1/${route}`, body)).status]).toEqual([body, status]);
});

describeOn(["mongodb8", "opensearch"], "on real Stores", () => {
  async function served() {
    const [database, internal, otherInternal] = ["listing", "own", "other"].map((name) => uniqueName(name));
    const mongo = await MongoClient.connect(servers.mongodb8.uri);
    onTestFinished(async () => {
      for (const name of [database, internal, otherInternal]) await mongo.db(name).dropDatabase();
      await mongo.close();
      await fetch(`${servers.opensearch.endpoint}/${database}`, { method: "DELETE" });
    });
    const storage = (name) => ({
      storage: { driver: "mongodb", uri: servers.mongodb8.uri, internal_database: name },
    });
    const search = { storage: { driver: "opensearch", endpoints: [servers.opensearch.endpoint] } };
    const sluice = await serve({
      stores: { main: storage(internal), other: storage(otherInternal), [database]: search },
    });
    return { ...sluice, database, otherInternal, db: mongo.db(database), root: `sink://main/${database}` };
  }

  test("import reads an export back to the same bytes, and ls and count agree", async () => {
    const { url, db, root } = await served();
    const folder = await mkdtemp(join(tmpdir(), "sluice-export-"));
    onTestFinished(() => rm(folder, { recursive: true }));
    const sluice = (...args) => runSluice([...args, "--url", url]);
    const odd = {
      _id: new ObjectId(),
      at: new Date(5),
      text: "a,\nb",
      nested: { $date: "text" },
      big: 2n ** 60n,
      small: 1n,
    };
    await db
      .collection("from")
      .insertMany([
        odd,
        { _id: new UUID() },
        ...Array.from({ length: 1200 }, (_, n) => ({ _id: `k/é${n}`, n })),
      ]);
    const file = join(folder, "from.jsonl");
    const [exported, counted, listed, missing] = await Promise.all([
      sluice("export", `${root}/from`, "-o", file, "--progress"),
      sluice("count", `${root}/from`),
      sluice("ls", `${root}/from`, "--prefix", "k/é119", "--limit", "2"),
      sluice("export", "sink://none/x", "-o", join(folder, "none.jsonl")),
    ]);
    const lines = (await readFile(file, "utf8")).trimEnd().split("\n");
    expect(exported.stderr).toContain(`Exported ${lines.length.toLocaleString("en-US")} documents`);
    expect(exported.code).toBe(lines.length < 1202 ? 1 : 0);
    expect([counted.stdout, listed.stdout]).toEqual([
      "1202\n",
      `${root}/from/s:k%2F%C3%A9119\n${root}/from/s:k%2F%C3%A91190\n`,
    ]);
    expect([missing.code, await readdir(folder)]).toEqual([2, ["from.jsonl"]]);

    expect(await sluice("import", file, "--to", `${root}/to`)).toMatchObject({ code: 0, stderr: "" });
    const bytesOf = async (name) => {
      const options = { raw: true, projection: { __sink: 0 }, sort: { _id: 1 } };
      return (
        await db
          .collection(name)
          .find({ _id: { $not: { $type: "binData" } } }, options)
          .toArray()
      ).map((raw) => Buffer.from(raw).toString("hex"));
    };
    expect(await bytesOf("to")).toEqual(await bytesOf("from"));
  }, 60_000);

  test("queries and commands arrive over HTTP, and stay out of another Store's rows", async () => {
    const { url, post, root, database, otherInternal } = await served();
    const client = new SluiceClient({ url });
    const items = client.dataset(`${root}/items`, { encoding: "bson" });
    await items.upsert([1, 2, 3].map((n) => ({ key: `k${n}`, document: { at: new Date(n) } })));
    expect(
      await items.query(
        { filter: { at: { $gt: new Date(1) } } },
        { pageSize: 1, sort: [{ field: "at", descending: true }] },
      ),
    ).toEqual({
      documents: [{ _id: "k3", at: new Date(3) }],
      hasMore: true,
    });
    expect((await items.scan().next()).value).toMatchObject({ key: "k1", document: { at: new Date(1) } });
    const ask = async (body) => (await post("/v1/query", { path: `${root}/items`, ...body })).body;
    const command = { filter: { at: { $gt: { $date: "1970-01-01T00:00:00.001Z" } } } };
    expect(await ask({ command, mode: "count" })).toEqual({ count: 2, estimated: false });
    const { next_cursor: cursor } = await ask({ command, mode: "scan", page_size: 1 });
    expect(await ask({ command, mode: "scan", cursor })).toMatchObject({
      documents: [{ _id: "k3" }],
      next_cursor: null,
    });
    expect(await ask({ mode: "scan", cursor })).toMatchObject({ status: 400, field: "cursor" });
    expect(await ask({ path: `sink://main/${otherInternal}/other.sides` })).toMatchObject({ status: 400 });
    expect((await post("/v1/execute", { path: root, command: { count: "items" } })).body).toMatchObject({
      success: true,
      reply: { n: 3 },
    });

    const index = `sink://${database}/${database}`;
    const put = { path: index, method: "PUT", endpoint: "_doc/a?refresh=true", command: { n: 1 } };
    expect((await post("/v1/execute", put)).body).toMatchObject({
      success: true,
      status: 201,
      reply: { result: "created" },
    });
    expect(await client.dataset(index).query({ query: { term: { n: 1 } } })).toMatchObject({
      documents: [{ _id: "a", _source: { n: 1 } }],
    });
  }, 60_000);
});
