import { MongoClient } from "mongodb";
import { afterAll, describe, expect, test } from "vitest";
import { uniqueName } from "../support/names.js";
import { describeOn, servers } from "../support/servers.js";
import { serve } from "./harness.js";

const name = uniqueName("transactions");

/** `shared` says that two processes can open the Store. */
function transactionSuite(storage, path, shared) {
  const uri = (key) => `sink://db/${path}/s:${key}`;
  const add = (key, n) => ({ uri: uri(key), action: "merge", program: "add", document: { n } });
  const start = async () => {
    const first = await serve({ stores: { db: { storage } } });
    return [first, shared ? await serve({ stores: { db: { storage } } }) : first];
  };
  const send = async (sluice, operations, source, mode, txid) =>
    (await sluice.write(operations, { transaction: { source, txid, mode } })).body.results;
  const counts = async (sluice, ...keys) =>
    (await sluice.read(...keys.map(uri))).map(({ document }) => document?.n);

  test("a new txid adds, a strict repeat is skipped, and an opaque repeat is recomputed", async () => {
    const [first, second] = await start();
    const rows = [
      ["strict", 456, 155, undefined, 255],
      ["strict", 123, 120, true, 100],
      ["opaque", "9007199254740993", 200, undefined, 300],
      ["opaque", 123, 123, undefined, 173],
    ];
    for (const [index, [mode, txid, n, duplicate, stored]] of rows.entries()) {
      const key = `row${index}`;
      expect((await first.write([add(key, 50)])).body.results).toEqual([{ status: "APPLIED" }]);
      expect(await send(first, [add(key, 50)], key, mode, 123)).toEqual([{ status: "APPLIED" }]);
      expect(await send(second, [add(key, n)], key, mode, txid)).toEqual([{ status: "APPLIED", duplicate }]);
      const [stale] = await send(first, [add(key, 1)], key, mode, 122);
      expect(stale.failure).toMatchObject({
        code: "PRECONDITION_FAILED",
        retryable: false,
        message: expect.stringContaining(`expected ${txid}`),
      });
      expect(await counts(first, key)).toEqual([stored]);
    }
  });

  test("an opaque repeat restores what it leaves out, and refuses what someone else has changed", async () => {
    const [first, second] = await start();
    await first.write([add("changed", 5), add("deleted", 5)]);
    const batch = [
      add("kept", 1),
      add("changed", 1),
      add("created", 1),
      { uri: uri("deleted"), action: "delete" },
    ];
    await send(first, batch, "moving", "opaque", 1);
    await send(second, [add("kept", 2)], "moving", "opaque", 1);
    expect(await counts(first, "kept", "changed", "created", "deleted")).toEqual([2, 5, undefined, 5]);
    await first.write([add("kept", 10)]);
    const [refused] = await send(second, [add("kept", 3)], "moving", "opaque", 1);
    expect([refused.failure, await counts(first, "kept")]).toMatchObject([
      { code: "CONFLICT", retryable: false },
      [12],
    ]);
  });

  test.each(["strict", "opaque"])("processes that race with each %s txid count it once", async (mode) => {
    const processes = await start();
    const key = `raced-${mode}`;
    const repeatUntilFinal = async (sluice, txid) => {
      const results = await send(sluice, [add(key, 1), add(key, 10)], key, mode, txid);
      if (results.some(({ failure }) => failure?.retryable)) await repeatUntilFinal(sluice, txid);
    };
    for (let txid = 1; txid <= 10; txid++)
      await Promise.all(processes.map((sluice) => repeatUntilFinal(sluice, txid)));
    expect(await counts(processes[0], key)).toEqual([110]);
  });
}

describe("transactions on the embedded Store", () =>
  transactionSuite({ driver: "embedded" }, "items", false));

describeOn(["mongodb8"], "transactions on MongoDB", () => {
  const { uri } = servers.mongodb8;
  transactionSuite({ driver: "mongodb", uri, internal_database: `${name}-own` }, `${name}/items`, true);
  afterAll(async () => {
    const client = new MongoClient(uri);
    for (const database of [name, `${name}-own`]) await client.db(database).dropDatabase();
    await client.close();
  });
});

for (const driver of ["opensearch", "elasticsearch"]) {
  describeOn([driver], `transactions on ${driver}`, () => {
    const { endpoint } = servers[driver];
    transactionSuite({ driver, endpoints: [endpoint], namespace: name }, name, true);
    afterAll(() => fetch(`${endpoint}/${name},~sluice~${name}~rows`, { method: "DELETE" }));
  });
}
