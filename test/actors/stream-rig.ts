import { MongoClient } from "mongodb";
import { expect, onTestFinished } from "vitest";
import { openKafkaLog } from "../support/drivers.js";
import { Failure } from "../../src/model/failure.js";
import { partitionOf } from "../../src/model/records/partitioner.js";
import { must, readAll } from "../mailboxes/log-probes.js";
import { testEnvironment } from "../support/environment.js";
import { dropTopics } from "../support/kafka.js";
import { uniqueName } from "../support/names.js";
import { servers } from "../support/servers.js";

export const EMBEDDED = { storage: { driver: "embedded" }, log: { driver: "embedded", partitions: 2 } };

const bytesOf = (given) =>
  given === null || Buffer.isBuffer(given)
    ? given
    : Buffer.from(typeof given === "string" ? given : JSON.stringify(given));

/** Topics of one test on the shared broker. Call it before `serve`, so that they are dropped after Sluice stops. */
export async function kafkaTopics(
  options = { brokers: servers.kafka.brokers },
  prefix = uniqueName("streams"),
) {
  const log = await must(openKafkaLog(options, testEnvironment()));
  onTestFinished(async () => {
    await log.close();
    if (options.brokers === servers.kafka.brokers) await dropTopics(options.brokers, prefix);
  });
  const name = (suffix) => `${prefix}-${suffix}`;
  const reader = (suffix) => ({
    brokers: options.brokers,
    topic: name(suffix),
    group: name(suffix),
    session_timeout: "6s",
  });
  const all = async (suffix) => {
    const info = await log.describe(name(suffix));
    const count = info instanceof Failure ? 0 : info.partitions;
    const read = async (_, partition) =>
      (await readAll(log, name(suffix), partition)).map((record) => ({ ...record, partition }));
    return (await Promise.all(Array.from({ length: count }, read))).flat();
  };
  const events = async (suffix) => (await all(suffix)).filter(({ key }) => key !== null);
  return {
    log,
    name,
    reader,
    events,
    storeLog: (suffix = "log", more = {}) => ({ driver: "kafka", ...reader(suffix), partitions: 2, ...more }),
    create: (suffix, partitions = 1) =>
      must(log.ensureTopic({ name: name(suffix), partitions, replicationFactor: 1 })),
    markers: async (suffix) => (await all(suffix)).filter(({ headers }) => headers["sluice-flush"]),
    /** Each record is `[key, value, headers]`. Text and bytes go as they are, and anything else as JSON. */
    async send(suffix, records) {
      const { partitions } = await must(log.describe(name(suffix)));
      const outgoing = records.map(([key, value, headers]) => ({
        key: bytesOf(key),
        value: bytesOf(value),
        headers,
      }));
      for (let partition = 0; partition < partitions; partition++) {
        const here = outgoing.filter(({ key }) => (key ? partitionOf(key, partitions) : 0) === partition);
        expect((await log.append(name(suffix), partition, here)).failure).toBeUndefined();
      }
    },
    /** Waits until the group named like the topic has committed all of it. */
    async drained(suffix) {
      const behind = async () => {
        const ends = await must(log.watermarks(name(suffix)));
        const committed = await must(log.committed(name(suffix), name(suffix)));
        return ends.filter(({ end }, partition) => committed[partition] !== end);
      };
      await expect.poll(behind, { interval: 100 }).toEqual([]);
    },
    /** The last value of each key, as JSON. */
    latest: async (suffix) =>
      Object.fromEntries((await events(suffix)).map(({ key, value }) => [key, value && JSON.parse(value)])),
  };
}

export function mongoDatabase() {
  const name = uniqueName("streams");
  const { uri } = servers.mongodb8;
  const client = new MongoClient(uri);
  onTestFinished(async () => {
    await Promise.all([name, `${name}-own`].map((database) => client.db(database).dropDatabase()));
    await client.close();
  });
  return { name, db: client.db(name), storage: { driver: "mongodb", uri, internal_database: `${name}-own` } };
}

export function searchIndex(driver) {
  const name = uniqueName("streams");
  const { endpoint } = servers[driver];
  const call = async (method, path, body?) => {
    const headers = { "content-type": "application/json" };
    return (await fetch(endpoint + path, { method, headers, body: body && JSON.stringify(body) })).json();
  };
  onTestFinished(async () => {
    const indices = Object.keys(await call("GET", `/*${name}*/_settings?expand_wildcards=all`));
    if (indices.length > 0) await call("DELETE", `/${indices.join(",")}`);
  });
  return {
    name,
    call,
    storage: { driver, endpoints: [endpoint], namespace: name },
    /** By `_id`, without Sluice's metadata. */
    async documents() {
      await call("POST", `/${name}/_refresh`);
      const { hits } = await call("GET", `/${name}/_search?size=10000&_source_excludes=__sink`);
      return Object.fromEntries((hits?.hits ?? []).map((hit) => [hit._id, hit._source]));
    },
  };
}

export { folderWith } from "../support/folders.js";

export async function applied(sluice, operations) {
  const { body } = await sluice.write(operations);
  expect(body.results ?? body).toEqual(operations.map(() => ({ status: "APPLIED" })));
}

export async function flush(sluice, store = "local") {
  expect((await sluice.post("/v1/flush", { store, timeout_ms: 90_000 })).status).toBe(200);
}

export async function lettersOf(sluice, store = "local") {
  return (await sluice.get(`/v1/dead-letters/${store}`)).body.dead_letters;
}

export async function feedOf(sluice, name) {
  return (await sluice.get("/v1/actors/feeds")).body.feeds.find((feed) => feed.name === name);
}

/** Waits until nothing is left to publish. */
export async function published(sluice, name) {
  const { actor } = sluice.services.stores.get((await feedOf(sluice, name)).store);
  await expect.poll(() => actor.store.rows.list("feeds", `changes/${name}/`, undefined, 1)).toEqual([]);
}
