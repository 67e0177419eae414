import { join } from "node:path";
import { type Document, MongoClient } from "mongodb";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { installMongo } from "../../../scripts/servers/install.js";
import { adminCommand, launchMongo, launchShardedMongo } from "../../../scripts/servers/mongodb.js";
import { freePort, isListening, LOOPBACK } from "../../../scripts/servers/ports.js";
import { Deployment } from "../../../scripts/servers/server-process.js";
import { openMongoStore } from "../../support/drivers.js";
import { describeOn } from "../../support/servers.js";
import { startSluice } from "../../support/sluice-process.js";
import { mongoFixture, told } from "./mongo-fixtures.js";
import { storeContract } from "../store-contract.js";
import { at, helpersFor, ok } from "../store-fixtures.js";

describeOn(["mongodb8"], "the MongoDB Store behind mongos", () => {
  let cluster: Awaited<ReturnType<typeof launchShardedMongo>>;
  beforeAll(async () => {
    cluster = await launchShardedMongo({ routers: 2 });
  });
  afterAll(() => cluster.stop());
  const mongo = mongoFixture(() => cluster.uri);
  const { key, insert, overwrite, replace, remove, commit, put } = mongo;

  async function sharded(shardKey: Document): Promise<string> {
    const path = mongo.freshPath();
    await mongo
      .client()
      .db("admin")
      .command({ shardCollection: path.replace("/", "."), key: shardKey });
    return path;
  }

  describe("sharded on a hash of _id", () => {
    storeContract({ open: mongo.open, freshPath: () => sharded({ _id: "hashed" }) });
  });

  test("a document that needs a transaction is replaced and removed on its shard", async () => {
    await sharded({ _id: 1 });
    const pad = "x".repeat(9 * 1024 * 1024);
    const first = await put(insert(key("s:a"), { pad }));
    const second = await put(replace(key("s:a"), first, { pad, n: 1 }));
    expect(told(await commit(replace(key("s:a"), first, { pad, n: 2 })))).toBe("conflict");
    expect(told(await commit(remove(key("s:a"), second)))).toBe("committed");
  });

  test("a read of several batches stays with the router that began it", async () => {
    const pad = "x".repeat(6 * 1024 * 1024);
    const ids = ["a", "b", "c", "d", "e"];
    await mongo.collection().insertMany(ids.map((_id) => ({ _id, pad })));
    // A wide window makes the driver choose between the routers however their delays differ.
    const store = await mongo.open({ uri: `${cluster.everyRouter}?localThresholdMS=60000` });
    onTestFinished(() => store.close());
    for (let round = 0; round < 5; round++) {
      const outcomes = await store.load(ids.map((id) => key(`s:${id}`)));
      expect(outcomes.map((outcome) => outcome.stored?.document.length ?? told(outcome))).toEqual(
        ids.map(() => pad.length + 26),
      );
    }
  });

  test("a unique index on an unsharded collection is told from a taken _id", async () => {
    await mongo.collection().createIndex({ email: 1 }, { unique: true });
    await put(insert(key("s:a"), { email: "taken" }));
    expect(told(await commit(insert(key("s:a"), { email: "other" })))).toBe("conflict");
    expect(told(await commit(overwrite(key("s:b"), { email: "taken" })))).toMatch(
      /^rejected: A unique index/,
    );
  });

  test("over HTTP, a collection sharded on another key is read, and a write names the key", async () => {
    const [byId, byRegion] = [await sharded({ _id: 1 }), await sharded({ region: 1, _id: 1 })];
    await mongo.collection().insertOne({ _id: "a", region: "north" });
    const sluice = await startSluice({
      config: { stores: { test: { storage: { driver: "mongodb", uri: cluster.uri } } } },
    });
    onTestFinished(() => sluice.stop());
    const operations = [byRegion, byId].map((path) => ({
      uri: at(path, "s:a").uri,
      action: "upsert",
      document: { region: "south" },
    }));
    const failure = {
      code: "INVALID_ARGUMENT",
      retryable: false,
      message: expect.stringContaining('shard key {"region":1,"_id":1}'),
    };
    expect(
      (await sluice.post("/v1/write", { completion_mode: "WAIT_UNTIL_APPLIED", operations })).body,
    ).toEqual({
      results: [{ status: "FAILED", failure }, { status: "APPLIED" }],
    });
    expect((await sluice.get(`/v1/documents/test/${byRegion}/s:a`)).body).toEqual({
      _id: "a",
      region: "north",
    });
  });
});

describeOn(["mongodb8"], "the MongoDB Store on a replica set of three", () => {
  let set: Awaited<ReturnType<typeof launchMongo>>;
  beforeAll(async () => {
    set = await launchMongo({ members: 3 });
  });
  afterAll(() => set.stop());
  const options = { name: "test", metadataField: "__sink" };

  async function opened(timeoutMs: number) {
    const store = ok(await openMongoStore({ ...options, uri: set.uri, timeoutMs }));
    onTestFinished(() => store.close());
    return helpersFor(() => store);
  }

  async function members() {
    const hellos = await Promise.all(set.members.map(({ uri }) => adminCommand(uri, { hello: 1 })));
    return {
      primary: set.members.find((_, n) => hellos[n]!.isWritablePrimary)!,
      secondaries: set.members.filter((_, n) => hellos[n]!.secondary),
    };
  }

  test("a direct connection to a secondary is refused at the start", async () => {
    const { uri } = (await members()).secondaries[0]!;
    expect(await openMongoStore({ ...options, uri })).toMatchObject({
      message: expect.stringContaining("it is not the primary"),
    });
  });

  test("a write that no majority has is neither acknowledged nor shown", async () => {
    const [patient, hasty] = [await opened(60_000), await opened(3000)];
    const address = at("shop/items", "s:a");
    const stored = await patient.put(patient.insert(address, { n: 1 }));
    await hasty.put(hasty.insert(at("shop/items", "s:warm"), {}));
    const { primary, secondaries } = await members();
    const replication = (mode: string) =>
      Promise.all(
        secondaries.map(({ uri }) => adminCommand(uri, { configureFailPoint: "stopReplProducer", mode })),
      );
    await replication("alwaysOn");
    onTestFinished(async () => void (await replication("off")));
    const local = await new MongoClient(primary.uri).connect();
    onTestFinished(() => local.close());

    expect((await hasty.commit(hasty.replace(address, stored, { n: 2 }))).kind).toBe("unknown");
    expect(await local.db("shop").collection("items").countDocuments({ n: 2 })).toBe(1);
    expect(await patient.fieldsOf(address)).toEqual({ n: 1 });
  });

  test("a new primary that has not yet learnt of an acknowledged write does not serve the one before", async () => {
    const [patient, hasty] = [await opened(60_000), await opened(3000)];
    const address = at("shop/items", "s:elected");
    const first = await patient.put(patient.insert(address, { n: 1 }));
    const { uri } = (await members()).secondaries[0]!;
    const heir = await new MongoClient(uri, { readPreference: "nearest" }).connect();
    onTestFinished(() => heir.close());
    const count = (n: number, level: "local" | "majority") =>
      heir.db("shop").collection("items").countDocuments({ _id: "elected", n }, { readConcern: level });
    const holdCommitPoint = (mode: string) =>
      adminCommand(uri, { configureFailPoint: "disableSnapshotting", mode });

    await expect.poll(() => count(1, "majority")).toBe(1);
    await holdCommitPoint("alwaysOn");
    onTestFinished(async () => void (await holdCommitPoint("off")));
    await patient.put(patient.replace(address, first, { n: 2 }));
    await expect.poll(() => count(2, "local")).toBe(1);
    await expect.poll(() => adminCommand(uri, { replSetStepUp: 1 })).toMatchObject({ ok: 1 });
    await expect.poll(() => adminCommand(uri, { hello: 1 })).toMatchObject({ isWritablePrimary: true });
    expect(await count(1, "majority")).toBe(1);

    await expect
      .poll(() => hasty.fieldsOf(address).then(JSON.stringify, String))
      .toMatch(/unavailable.*time/);
    await holdCommitPoint("off");
    await expect.poll(() => patient.fieldsOf(address)).toEqual({ n: 2 });
  });

  test("after the primary is killed, commits go on from the version that it gave", async () => {
    const { insert, replace, commit, put, fieldsOf } = await opened(10_000);
    const address = at("shop/items", "s:failover");
    const write = replace(address, await put(insert(address, { n: 1 })), { n: 2 });
    await (await members()).primary.process.kill();
    await expect.poll(async () => (await commit(write)).kind).toMatch(/committed|conflict/);
    expect(await fieldsOf(address)).toEqual({ n: 2 });
  });
});

describeOn(["mongodb8"], "the MongoDB Store on a standalone server with access control", () => {
  let server: { stop: () => Promise<void>; place: string };
  beforeAll(async () => {
    server = await Deployment.launch("mongodb", undefined, async (deployment) => {
      const port = await freePort();
      const args = [
        "--auth",
        "--bind_ip",
        LOOPBACK,
        "--nounixsocket",
        "--port",
        String(port),
        "--dbpath",
        deployment.folder,
      ];
      const program = join(await installMongo("8.0"), "mongod");
      await deployment.add({ name: "standalone", program, args, isReady: () => isListening(port) }).start();
      return { place: `${LOOPBACK}:${port}` };
    });
    const roles = ["shop", "sluice_internal"].map((db) => ({ role: "readWrite", db }));
    await adminCommand(`mongodb://${server.place}/`, { createUser: "owner", pwd: "owner", roles: ["root"] });
    await adminCommand(`mongodb://owner:owner@${server.place}/`, {
      createUser: "app",
      pwd: "hunter2",
      roles,
    });
  });
  afterAll(() => server.stop());
  const open = (credentials: string) =>
    openMongoStore({
      name: "test",
      metadataField: "__sink",
      uri: `mongodb://${credentials}${server.place}/`,
    });

  test("missing credentials are explained at the start", async () => {
    expect(await open("")).toMatchObject({
      message: expect.stringMatching(/^cannot read the database sluice_internal.*requires authentication/),
    });
  });

  test("readWrite on two databases is enough, a third is refused for now, and only a transaction is impossible", async () => {
    const store = ok(await open("app:hunter2@"));
    onTestFinished(() => store.close());
    const { insert, replace, remove, commit, put } = helpersFor(() => store);
    const address = at("shop/items", "s:a");
    const pad = "x".repeat(9 * 1024 * 1024);
    const large = await put(replace(address, await put(insert(address, {})), { pad }));
    expect(told(await commit(replace(address, large, { pad })))).toMatch(
      /^rejected: .*needs a transaction, and so a replica set/,
    );
    expect(told(await commit(remove(address, large)))).toBe("committed");

    const rows = await store.rows.write("sides", [
      { key: "k", value: "v", expect: "absent", expiresAtMs: 1 },
    ]);
    expect([rows.map(told), await store.rows.expire("sides", 1, 10)]).toEqual([["committed"], 1]);
    expect(told(await commit(insert(at("other/items", "s:a"), {})))).toMatch(
      /^unavailable: .*not authorized on other/,
    );
  });
});
