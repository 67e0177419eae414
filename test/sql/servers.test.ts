// The property test's cases on real servers: two workers that are killed in turn, and views added in mid-stream.

import { setTimeout as sleep } from "node:timers/promises";
import { MongoClient } from "mongodb";
import { afterAll, beforeAll, expect, it } from "vitest";
import { waitFor } from "../../scripts/servers/wait-for.js";
import { dropTopics, stockKafka, withAdmin } from "../support/kafka.js";
import { uniqueName } from "../support/names.js";
import { describeOn, servers } from "../support/servers.js";
import { startSluice } from "../support/sluice-process.js";
import { caseOf } from "./property/cases.js";
import { canonicalJson, startOracle } from "./property/oracle.js";

const { brokers } = servers.kafka;
const RECORDS = 600;
const PARTS = 6;

const STORES = {
  MongoDB: {
    storage: (name) => ({ driver: "mongodb", uri: servers.mongodb8.uri, internal_database: `${name}-own` }),
    into: (name) => `sink://db/${name}/{name}`,
    async remove(name) {
      const client = await MongoClient.connect(servers.mongodb8.uri);
      for (const database of [name, `${name}-own`]) await client.db(database).dropDatabase();
      await client.close();
    },
  },
  search: {
    storage: (name) => ({ driver: "opensearch", endpoints: [servers.opensearch.endpoint], namespace: name }),
    into: (name) => `sink://db/${name}-{name}`,
    remove: (name) =>
      fetch(`${servers.opensearch.endpoint}/*${name}*?expand_wildcards=all`, { method: "DELETE" }),
  },
};

/** Each document's own text, since parsing would round its numbers. */
async function exported(worker, path) {
  const { text, body } = await worker.post("/v1/scan", { path, limit: 1000 });
  expect(body.next_cursor).toBeNull();
  const quoted = text.replace(/"(?:[^"\\]|\\.)*"|(-?\d[\d.eE+-]*)/g, (token, number) =>
    number ? `"${number}"` : token,
  );
  return JSON.parse(quoted).documents.map(({ document }) => JSON.stringify(document));
}

async function lastEvents(topic) {
  const ends = await withAdmin(brokers, (admin) => admin.fetchTopicOffsets(topic));
  const consumer = stockKafka(brokers).consumer({ groupId: `${topic}-check`, maxWaitTimeInMs: 100 });
  const last = new Map();
  let left = ends.reduce((sum, { high }) => sum + Number(high), 0);
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    eachMessage: async ({ message }) => void (last.set(String(message.key), message.value), left--),
  });
  await waitFor("the sink's events", async () => left <= 0);
  await consumer.disconnect();
  return [...last.values()].filter((value) => value !== null).map(String);
}

describeOn(["kafka", "mongodb8", "opensearch"], "SQL on Kafka", () => {
  let oracle;
  beforeAll(async () => void (oracle = await startOracle()), 600_000);
  afterAll(() => oracle?.stop());

  it.concurrent.for([
    ["MongoDB", 3],
    ["search", 12],
  ])("keeps views and a sink in %s", { timeout: 400_000 }, async ([kind, seed], context) => {
    const { storage, into, remove } = STORES[kind];
    const name = uniqueName("sql");
    const topics = { t: `${name}-t`, ev: `${name}-ev` };
    const made = caseOf(seed, topics, RECORDS);
    const { sources, history } = made;
    const sums = "select g as c0, sum(d) as c1, count(*) as c2, max(s) as c3 from t group by g";
    const columns = ["text", "decimal", "int", "text"].map((of, index) => ({ sql: `c${index}`, kind: of }));
    const views = [...made.views, { name: "late", columns, sluice: sums, mysql: sums }];
    const statements = [
      ...sources,
      ...views.map((view) => `create materialized view ${view.name} as ${view.sluice}`),
      `create sink out as select * from late with (topicname = "${name}-out", numpartitions = 2)`,
    ];
    const log = {
      driver: "kafka",
      brokers,
      topic: `${name}-log`,
      group: name,
      partitions: 2,
      session_timeout: "6s",
    };
    const config = {
      stores: { db: { storage: storage(name), log } },
      sql: { file: "test.sql", into: into(name) },
    };
    const filesWith = (count) => ({ "test.sql": statements.slice(0, count).join(";\n") });

    await withAdmin(brokers, (admin) =>
      admin.createTopics({ topics: Object.values(topics).map((topic) => ({ topic, numPartitions: 2 })) }),
    );
    const producer = stockKafka(brokers).producer();
    const workers = await Promise.all([1, 2].map(() => startSluice({ config, files: filesWith(4) })));
    context.onTestFinished(async () => {
      await Promise.all([producer.disconnect(), ...workers.map((worker) => worker.stop())]);
      await Promise.all([remove(name), dropTopics(brokers, name)]);
    });
    await producer.connect();
    const size = Math.ceil(history.length / PARTS);
    const produce = async (part) => {
      const records = history.slice(part * size, (part + 1) * size);
      const messagesOf = (source) =>
        records.filter(({ topic }) => topic === source).map(({ key, value }) => ({ key, value }));
      await producer.sendBatch({
        topicMessages: Object.entries(topics).map(([source, topic]) => ({
          topic,
          messages: messagesOf(source),
        })),
      });
    };
    const flush = async () =>
      expect(
        (await workers[0].post("/v1/flush", { store: "db", deep: true, timeout_ms: 250_000 })).body,
      ).toEqual({ store: "db", partitions: 2 });

    await produce(0);
    await flush();
    for (const [index, worker] of workers.entries()) {
      await produce(1 + 2 * index);
      // So that it dies with those records in hand.
      await sleep(100);
      await worker.kill("SIGKILL");
      await Promise.all([worker.start({ files: filesWith(statements.length) }), produce(2 + 2 * index)]);
    }
    await produce(5);
    await flush();

    const expected = await oracle.answer({ ...made, views });
    for (const view of views) {
      const documents = await exported(workers[1], into(name).replace("{name}", view.name));
      expect(canonicalJson(view.columns, documents), view.sluice).toEqual(expected[view.name]);
    }
    expect(canonicalJson(columns, await lastEvents(`${name}-out`))).toEqual(expected.late);
    expect((await workers[0].get("/v1/dead-letters/db")).body.dead_letters).toEqual([]);
  });
});
