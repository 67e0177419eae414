import { Decimal128, MongoClient } from "mongodb";
import { expect, it, onTestFinished } from "vitest";
import { parse } from "yaml";
import { EXAMPLES, fileOf, programsOf } from "../../examples/files.js";
import { waitFor } from "../../scripts/servers/wait-for.js";
import { kafkaTopics } from "../actors/stream-rig.js";
import { describeOn, servers } from "../support/servers.js";
import { startSluice } from "../support/sluice-process.js";
import * as inputs from "./cookbook-inputs.js";

const SEED = 1;
const PARTITIONS = 2;
/** The input goes in this many parts. Sluice is killed in the middle of some, and flushed after the others. */
const PARTS = 5;
const KILLED_IN = [1, 3];
/** Users whose keys reach every partition, so that their last clicks move the stream time. */
const CLOSERS = ["z0", "z1", "z2", "z3", "z4", "z5"];

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object ?? {}).map(([key, value]) => [key, change(value, key)]));
const partOf = (all, part) =>
  all.slice(Math.floor((all.length * part) / PARTS), Math.floor((all.length * (part + 1)) / PARTS));

/** Runs the examples in one process, with their Store on MongoDB and Kafka. All but the input is named after `run`. */
async function deploy(kafka, run, examples) {
  const own = (suffix) => kafka.name(`${run}-${suffix}`);
  const renamed = (text) => text.replaceAll("sink://local/", `sink://local/${own("")}`);
  const configs = examples.map((example) => parse(renamed(fileOf(example, "sluice.yaml"))));
  const merged = (section) => Object.assign({}, ...configs.map((config) => config[section]));

  const { uri } = servers.mongodb8;
  const mongo = new MongoClient(uri);
  onTestFinished(async () => {
    await Promise.all(
      ["own", "shop", "bank", "web", "catalogue"].map((db) => mongo.db(own(db)).dropDatabase()),
    );
    await mongo.close();
  });
  const sluice = await startSluice({
    files: mapValues(Object.assign({}, ...examples.map(programsOf)), renamed),
    config: {
      programs: "programs",
      stores: {
        local: {
          storage: { driver: "mongodb", uri, internal_database: own("own") },
          log: kafka.storeLog(`${run}-log`),
        },
      },
      sources: mapValues(merged("sources"), (source, name) => ({
        ...source,
        topic: kafka.name(source.topic),
        group: own(name),
        // However slow the machine, no partition may go idle, and so jump to the present.
        ...(source.time && { idle: "1h" }),
      })),
      outputs: mapValues(merged("outputs"), ({ topic }) => ({ topic: own(topic), partitions: 1 })),
    },
  });
  onTestFinished(() => sluice.stop());

  async function documents(database, collection) {
    const stored = await mongo.db(own(database)).collection(collection).find().toArray();
    const plain = (value) => (value instanceof Decimal128 ? value.toString() : value);
    return Object.fromEntries(stored.map(({ _id, __sink, ...fields }) => [_id, mapValues(fields, plain)]));
  }

  /** The values of each key, in order, less the copies that a kill may leave. */
  async function events(topic) {
    const records = await kafka.events(`${run}-${topic}`);
    const byKey = {};
    for (const { key, value } of new Map(
      records.map((one) => [String(one.headers["sluice-event-id"]), one]),
    ).values())
      (byKey[key] ??= []).push(JSON.parse(value));
    return byKey;
  }

  return {
    sluice,
    documents,
    events,
    async flush() {
      const answer = await sluice.post("/v1/flush", { store: "local", deep: true, timeout_ms: 200_000 });
      expect(answer.status, answer.text).toBe(200);
    },
    /** Merges into accounts as a careful caller does: under one key, until every result is final. */
    bank(key, program, merges) {
      const operations = merges.map(([id, document]) => ({
        uri: renamed(`sink://local/bank/accounts/s:${id}`),
        action: "merge",
        program,
        document,
      }));
      const request = { completion_mode: "WAIT_UNTIL_APPLIED", operations };
      return waitFor(`an answer to ${key}`, async () => {
        const { results } = (await sluice.post("/v1/write", request, { "idempotency-key": key })).body;
        const final = results.every(({ failure }) => !failure?.retryable && !failure?.outcome_unknown);
        return final && results.map(({ status, failure }) => failure?.reason ?? status);
      });
    },
    sessions: async () => ({
      summaries: await events("summaries"),
      traffic: await events("traffic"),
      sessions: Object.keys(await documents("web", "sessions")).sort(),
      minutes: Object.keys(await documents("web", "minutes")),
    }),
    deadLetters: async () => (await sluice.get("/v1/dead-letters/local")).body.dead_letters,
  };
}

async function appliedBy(sluice) {
  const counts = (await sluice.get("/metrics")).text.matchAll(/^sluice_log_applied_total\S* (\d+)/gm);
  return [...counts].reduce((sum, [, count]) => sum + Number(count), 0);
}

describeOn(["mongodb8", "kafka"], "the cookbook on MongoDB and Kafka", () => {
  it(
    "equals plain reductions though killed, and a replay equals the live run",
    { timeout: 600_000 },
    async () => {
      const orders = inputs.orders(SEED);
      const transfers = inputs.transfers(SEED);
      const clicks = inputs.clicks(SEED, CLOSERS);
      const catalogue = inputs.catalogue(SEED);
      const topics = {
        orders: orders.records,
        clicks: clicks.records,
        products: catalogue.products,
        brands: catalogue.brands,
      };
      const kafka = await kafkaTopics();
      await Promise.all(Object.keys(topics).map((topic) => kafka.create(topic, PARTITIONS)));
      const live = await deploy(kafka, "live", EXAMPLES);
      await live.bank("opening", "open", transfers.openings);

      const outcomes = [];
      for (let part = 0; part < PARTS; part++) {
        const before = await appliedBy(live.sluice);
        const pay = () => live.bank(`part-${part}`, "debit", partOf(transfers.requests, part));
        await Promise.all(
          Object.entries(topics).map(([topic, records]) => kafka.send(topic, partOf(records, part))),
        );
        const paying = pay();
        if (KILLED_IN.includes(part)) {
          await waitFor("a record to be applied", async () => (await appliedBy(live.sluice)) > before);
          await live.sluice.kill("SIGKILL");
          await live.sluice.start();
          // The kill may have come just after the answer, so this caller retries in any case.
          expect(await pay()).toEqual(await paying);
        }
        outcomes.push(...(await paying));
        if (!KILLED_IN.includes(part)) await live.flush();
      }

      for (const [totals, expected] of Object.entries(orders.expected))
        expect(await live.documents("shop", totals)).toEqual(expected);
      const refunds = Object.entries(await live.events("refunds")).flatMap(([payer, values]) =>
        values.map(({ amount, reason }) => `${payer} ${amount} ${reason}`),
      );
      const accounts = await live.documents("bank", "accounts");
      expect({ accounts, outcomes, refunds: refunds.sort() }).toEqual(transfers.expected);
      expect(await live.documents("catalogue", "products")).toEqual(catalogue.expected);
      expect(await live.sessions()).toEqual(clicks.expected);
      expect(await live.deadLetters()).toEqual([]);
      await live.sluice.kill();

      const replay = await deploy(kafka, "replay", ["sessions"]);
      await replay.flush();
      expect(await replay.sessions()).toEqual(clicks.expected);
    },
  );
});
