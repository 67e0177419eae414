import { MongoClient } from "mongodb";
import { afterAll, expect, test } from "vitest";
import { ADD, serve } from "../../http/harness.js";
import { dropTopics } from "../../support/kafka.js";
import { uniqueName } from "../../support/names.js";
import { describeOn, servers } from "../../support/servers.js";

const search = (driver) => ({
  needs: [driver],
  storage: (name) => ({ driver, endpoints: [servers[driver].endpoint], namespace: name }),
  path: (name) => name,
  drop: (name) => fetch(`${servers[driver].endpoint}/${name},~sluice~${name}~rows`, { method: "DELETE" }),
});

const STORES = {
  embedded: {
    needs: [],
    storage: () => ({ driver: "embedded" }),
    path: () => "items",
    drop: () => undefined,
  },
  mongodb: {
    needs: ["mongodb8"],
    storage: (name) => ({ driver: "mongodb", uri: servers.mongodb8.uri, internal_database: `${name}-own` }),
    path: (name) => `${name}/items`,
    async drop(name) {
      const client = new MongoClient(servers.mongodb8.uri);
      for (const database of [name, `${name}-own`]) await client.db(database).dropDatabase();
      await client.close();
    },
  },
  opensearch: search("opensearch"),
  elasticsearch: search("elasticsearch"),
};

const LOGS = {
  embedded: { needs: [], log: () => ({ driver: "embedded", partitions: 2 }), drop: () => undefined },
  kafka: {
    needs: ["kafka"],
    log: (name) => ({
      driver: "kafka",
      brokers: servers.kafka.brokers,
      topic: name,
      group: name,
      partitions: 2,
      replication_factor: 1,
    }),
    drop: (name) => dropTopics(servers.kafka.brokers, name),
  },
};

for (const [storeName, store] of Object.entries(STORES)) {
  for (const [logName, log] of Object.entries(LOGS)) {
    describeOn([...store.needs, ...log.needs], `the ${storeName} Store with the ${logName} Log`, () => {
      const name = uniqueName("producers");
      const uris = ["a", "b", "c", "d"].map((key) => `sink://db/${store.path(name)}/s:${key}`);
      const adding = (n) => uris.map((uri) => ({ uri, action: "merge", program: "add", document: { n } }));
      afterAll(() => Promise.all([store.drop(name), log.drop(name)]));

      test("a writer's batches and a txid count once, and a flush waits for the batches", async () => {
        // No tick comes in time, so only the flush's marker can commit an offset.
        const config = {
          bundle: { max_time: "1h" },
          stores: { db: { storage: store.storage(name), log: log.log(name) } },
        };
        const a = await serve(config);
        const shared = storeName !== "embedded" && logName !== "embedded";
        const b = shared ? await serve(config, { role: "engine" }) : a;
        const open = async (sluice) =>
          (await sluice.post("/v1/writers", { writer_id: "job/é", store: "db" })).body;
        const path = `/v1/writers/${encodeURIComponent("job/é")}`;
        const send = async (sluice, epoch, sequence, n) => {
          const batch = { epoch, sequence, programs: { add: ADD }, operations: adding(n) };
          return (await sluice.post(`${path}/records`, batch)).body;
        };
        const flushed = async () => {
          expect((await b.post("/v1/flush", { store: "db", timeout_ms: 90_000 })).status).toBe(200);
          return (await b.read(...uris)).map(({ document }) => document?.n);
        };

        const { epoch } = await open(a);
        const [{ offsets }, raced] = await Promise.all([send(a, epoch, 0, 1), send(b, epoch, 0, 1)]);
        expect([offsets.length, raced.offsets]).toEqual([expect.toBeOneOf([1, 2]), offsets]);
        await send(b, epoch, 1, 10);
        expect(await flushed()).toEqual([11, 11, 11, 11]);

        for (const sluice of [a, b])
          await sluice.write(adding(100), { transaction: { source: "job", txid: 1, mode: "strict" } });

        expect(await open(b)).toEqual({ epoch: epoch + 1, next_sequence: 2 });
        expect(await send(a, epoch, 2, 5)).toMatchObject({ reason: "fenced" });
        expect(await send(a, epoch + 1, 0, 1)).toEqual({ offsets, duplicate: true });
        expect(await send(a, epoch + 1, 1, 5)).toMatchObject({ reason: "different_body" });
        await send(a, epoch + 1, 2, 1000);
        expect((await b.post(`${path}/close`, { epoch: epoch + 1 })).status).toBe(200);
        expect(await send(a, epoch + 1, 3, 5)).toMatchObject({ reason: "closed" });
        expect(await flushed()).toEqual([1111, 1111, 1111, 1111]);
      });
    });
  }
}
