import { BSON, type Document } from "mongodb";
import { describe, expect, onTestFinished, test } from "vitest";
import { freePort } from "../../../scripts/servers/ports.js";
import { Failure } from "../../../src/model/failure.js";
import type { MongoStoreOptions } from "../../../src/storage/mongodb/mongo-store.js";
import { openMongoStore } from "../../support/drivers.js";
import { uniqueName } from "../../support/names.js";
import { describeOn, servers } from "../../support/servers.js";
import { TcpProxy } from "../../support/tcp-proxy.js";
import { mongoFixture, told } from "./mongo-fixtures.js";
import { helpersFor, kinds } from "../store-fixtures.js";

const UPDATE = "\x02update\0";

async function refusal(uri: string, options: Partial<MongoStoreOptions> = {}): Promise<string> {
  const result = await openMongoStore({
    name: "test",
    uri,
    metadataField: "__sink",
    timeoutMs: 2000,
    ...options,
  });
  if (!(result instanceof Failure)) throw new Error("it opened");
  expect(result.message).not.toMatch(/\n|hunter|s3cret/i);
  return result.message;
}

describe("opening a MongoDB Store", () => {
  test("an unreachable server is named in one line", async () => {
    const place = `127.0.0.1:${await freePort()}`;
    expect(await refusal(`mongodb://app:hunter2@${place}/`)).toBe(
      `cannot use MongoDB at ${place}: connect ECONNREFUSED ${place}`,
    );
  });

  test.each([
    "mongodb://app:hunter2@",
    "mongodb://app:hunter2/s3cret@127.0.0.1:1/",
    "mongodb://app:hunter2%zz@127.0.0.1:1/",
    "mongodb://app:hunter2@127.0.0.1:port/",
    "mongodb://app:hunter2@127.0.0.1:1/?nonsense=1&tlsCertificateKeyFilePassword=s3cret",
    "mongo://app:hunter2@127.0.0.1:1/",
  ])("%s is refused without its password", async (uri) => {
    expect(await refusal(uri)).toMatch(/^the MongoDB uri is not valid: \w/);
  });

  test("names that MongoDB cannot take are refused", async () => {
    expect(await refusal("", { metadataField: "a.b" })).toContain('the metadata field "a.b"');
    expect(await refusal("", { internalDatabase: "admin" })).toContain("belongs to MongoDB itself");
  });
});

describeOn(["mongodb8"], "the MongoDB Store under faults", () => {
  const mongo = mongoFixture(() => servers.mongodb8.uri);
  const { key, insert, overwrite, replace, remove, put, fieldsOf } = mongo;

  /** A second Store, behind a proxy, with options in its URI that it must not obey. */
  async function proxied(timeoutMs = 60_000, maxConnections = 8) {
    const proxy = await TcpProxy.start(servers.mongodb8.port);
    const appName = uniqueName("faults");
    const options = `directConnection=true&appName=${appName}&w=1&journal=false&retryWrites=true&readConcernLevel=local`;
    const store = await mongo.open({
      uri: `mongodb://${proxy.address}/?${options}`,
      timeoutMs,
      maxConnections,
    });
    onTestFinished(async () => {
      await proxy.close();
      await store.close();
    });
    const failNext = (command: string, data: Document) =>
      mongo
        .client()
        .db("admin")
        .command({
          configureFailPoint: "failCommand",
          mode: { times: 1 },
          data: { failCommands: [command], appName, ...data },
        });
    return { proxy, store, failNext, ...helpersFor(() => store) };
  }

  test("wrong credentials are explained at the start", async () => {
    const uri = servers.mongodb8.uri.replace("//", "//app:hunter2@");
    expect(await refusal(uri, { timeoutMs: 60_000 })).toMatch(
      /^cannot use MongoDB at .*Authentication failed/,
    );
  });

  test("every write is majority and journaled, and every read majority, whatever the URI says", async () => {
    const { proxy, store, put, commit } = await proxied();
    const commands: Document[] = [];
    proxy.onRequest = (chunk) => {
      if (chunk.readInt32LE(12) === 2013)
        commands.push(BSON.deserialize(chunk.subarray(21, 21 + chunk.readInt32LE(21))));
    };
    await put(replace(key("s:a"), await put(insert(key("s:a"), {})), { n: 1 }));
    await commit(remove(key("s:a"), await put(overwrite(key("s:a"), {}))));
    await store.rows.write("sides", [{ key: "k", value: "v", expect: "any", expiresAtMs: 1 }]);
    await store.rows.expire("sides", 2, 10);
    const writes = commands.filter((command) => command.insert ?? command.update ?? command.delete);
    expect(writes.map(({ writeConcern, txnNumber }) => ({ writeConcern, txnNumber }))).toEqual(
      Array(6).fill({ writeConcern: { w: "majority", j: true } }),
    );
    expect(commands.filter((command) => command.find).map(({ readConcern }) => readConcern)).toEqual(
      Array(4).fill({ level: "majority" }),
    );
  });

  test("a cut reply is unknown, and the write is not sent again", async () => {
    const { proxy, commit } = await proxied();
    let updates = 0;
    proxy.onRequest = (chunk) => void (updates += Number(chunk.includes(UPDATE)));
    void proxy.cutReply(UPDATE);
    expect((await commit(overwrite(key("s:a"), { n: 1 }))).kind).toBe("unknown");
    expect(await fieldsOf(key("s:a"))).toEqual({ n: 1 });
    expect(updates).toBe(1);
  });

  test("replaces of unknown outcome that are sent again never share a statement", async () => {
    const { proxy, store } = await proxied();
    const replaces = async (from: number, count: number) => {
      const inserts = Array.from({ length: count }, (_, n) => insert(key(`i:${from + n}`), {}));
      const outcomes = await store.commit(inserts, false);
      return inserts.map(({ address }, n) => replace(address, outcomes[n] as { version: Buffer }, { n: 1 }));
    };
    const [doubted, calming, later] = [
      await replaces(0, 10),
      await replaces(100, 2000),
      await replaces(5000, 10),
    ];
    let groups = 0;
    proxy.onRequest = (chunk) => void (groups += Number(chunk.includes("$indexOfArray")));
    void proxy.cutReply(UPDATE);
    expect(new Set(kinds(await store.commit(doubted, false)))).toEqual(new Set(["unknown"]));
    await store.commit(calming, false);
    expect(groups).toBe(1);
    const outcomes = await store.commit([...doubted, ...later], false);
    expect(groups).toBe(2);
    expect(kinds(outcomes)).toEqual([...doubted.map(() => "conflict"), ...later.map(() => "committed")]);
  });

  test.each([
    ["Unauthorized", { errorCode: 13 }, "unavailable", "UNAVAILABLE"],
    [
      "load shedding",
      { errorCode: 462, errorLabels: ["SystemOverloadedError", "RetryableError"] },
      "unavailable",
      "RESOURCE_EXHAUSTED",
    ],
    ["a step-down", { errorCode: 11602 }, "unknown", "UNAVAILABLE"],
    ["a code that Sluice has never seen", { errorCode: 8 }, "unknown", "UNAVAILABLE"],
    [
      "a failed write concern",
      { writeConcernError: { code: 64, errmsg: "waiting for replication timed out" } },
      "unknown",
      "UNAVAILABLE",
    ],
  ])("%s is temporary", async (_, data, kind, code) => {
    const { failNext, commit } = await proxied();
    await failNext("insert", data);
    expect(await commit(insert(key("s:a"), {}))).toMatchObject({ kind, failure: { code, retryable: true } });
  });

  test("a large replace is unknown only once its commit is under way", async () => {
    const { proxy, failNext, commit } = await proxied();
    const pad = "x".repeat(9 * 1024 * 1024);
    const write = replace(key("s:a"), await put(insert(key("s:a"), { pad })), { pad, n: 1 });
    void proxy.cutReply(UPDATE);
    expect((await commit(write)).kind).toBe("unavailable");
    await failNext("commitTransaction", {
      writeConcernError: { code: 64, errmsg: "waiting for replication timed out" },
    });
    expect((await commit(write)).kind).toBe("unknown");
    await expect.poll(async () => (await fieldsOf(key("s:a")))?.n).toBe(1);
  });

  test("while the server hangs or is down every call ends, what was never sent says so, and it recovers", async () => {
    const { proxy, store, commit } = await proxied(2000);
    await expect.poll(async () => told(await commit(overwrite(key("s:a"), {})))).toBe("committed");
    const held = proxy.holdRequest(UPDATE);
    const hung = commit(overwrite(key("s:a"), { n: 1 }));
    await held.reached;
    const stall = proxy.holdAll();
    const reads = Promise.all([
      store.ping(),
      store.rows.get("sides", ["k"]),
      store.scan("test", mongo.path(), undefined, 1),
    ]);
    expect(kinds(await store.load([key("s:a")]))).toEqual(["unavailable"]);
    expect((await hung).kind).toBe("unknown");
    expect(await reads).toEqual(
      Array(3).fill(expect.objectContaining({ code: "UNAVAILABLE", retryable: true })),
    );

    proxy.refuse();
    stall.release();
    held.release();
    expect(await store.ping()).toBeInstanceOf(Failure);
    const refused = await Promise.all([
      commit(insert(key("s:b"), {})),
      store.rows.write("sides", [{ key: "k", value: "v", expect: "any" }]),
    ]);
    expect(kinds(refused.flat())).toEqual(["unavailable", "unavailable"]);

    proxy.accept();
    await expect.poll(() => store.ping()).toBeUndefined();
    expect(await fieldsOf(key("s:b"))).toBeUndefined();
  });

  test("a call on a healthy connection ends at the time limit, and one that waited for a connection is never sent", async () => {
    const { proxy, commit } = await proxied(2000, 1);
    await expect.poll(async () => told(await commit(overwrite(key("s:a"), {})))).toBe("committed");
    const held = proxy.holdReply(UPDATE);
    onTestFinished(held.release);
    const outcomes = await Promise.all([
      commit(overwrite(key("s:a"), { n: 1 })),
      commit(insert(key("s:b"), {})),
    ]);
    const late = "MongoDB is unavailable: no answer within the time limit";
    expect(outcomes.map(told)).toEqual([`unknown: ${late}`, `unavailable: ${late}`]);
    await expect.poll(async () => told(await commit(overwrite(key("s:a"), {})))).toBe("committed");
    expect(await fieldsOf(key("s:b"))).toBeUndefined();
  });

  test("a closed Store answers, and does not connect again", async () => {
    const store = await mongo.open();
    await store.close();
    expect(kinds(await store.load([key("s:a")]))).toEqual(["unavailable"]);
    expect(kinds(await store.commit([insert(key("s:a"), {})], false))).toEqual(["unavailable"]);
    expect(await store.ping()).toBeInstanceOf(Failure);
  });
});
