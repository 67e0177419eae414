import { randomInt } from "node:crypto";
import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { program } from "commander";
import kafkajs from "kafkajs";
import { MongoClient } from "mongodb";
import { startShared } from "../../scripts/servers/control.js";
import { servers } from "../../scripts/servers/shared-servers.js";
import { type SluiceProcess, startSluice } from "../../scripts/servers/sluice.js";
import { waitFor } from "../../scripts/servers/wait-for.js";
import { Teller } from "./teller.js";

interface Account {
  readonly customer_id: string;
  readonly balance: number;
}

const { name, kills } = program
  .name("npm run bank --")
  .description("Folds bank transactions into balances, and feeds those to a topic and an index")
  .option("--name <name>", "of the database, the topics and the index", `bank-${Date.now()}`)
  .option("--kills <count>", "how often to kill Sluice on the way", Number, 0)
  .parse()
  .opts<{ name: string; kills: number }>();

const fileAt = (path: string): Promise<string> => readFile(new URL(path, import.meta.url), "utf8");
const byCustomer = (accounts: readonly Account[]): Record<string, number> =>
  Object.fromEntries(accounts.map((account) => [account.customer_id, account.balance]));

async function indexed(): Promise<Record<string, number>> {
  const answer = await fetch(`${servers.elasticsearch.endpoint}/${name}/_search?size=1000`);
  const { hits } = (await answer.json()) as { hits?: { hits: { _source: Account }[] } };
  return byCustomer(hits?.hits.map((hit) => hit._source) ?? []);
}

/** Resolves some time after this process has begun to apply transactions. */
async function atWork(sluice: SluiceProcess): Promise<void> {
  await waitFor("Sluice to apply a transaction", async () =>
    /^sluice_log_applied_total\S* [1-9]/m.test((await sluice.get("/metrics")).text),
  );
  await sleep(randomInt(1500));
}

const failed = await startShared(["mongodb8", "kafka", "elasticsearch"], { untilExit: true });
if (failed.length > 0) throw new Error(`The example needs ${failed.join(" and ")}.`);

const { brokers } = servers.kafka;
const kafka = new kafkajs.Kafka({
  brokers: [...brokers],
  logLevel: kafkajs.logLevel.NOTHING,
  connectionTimeout: 30_000,
});
const admin = kafka.admin();
const producer = kafka.producer({
  idempotent: true,
  createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
});
const consumer = kafka.consumer({ groupId: `${name}-reader`, maxWaitTimeInMs: 500 });
const mongo = new MongoClient(servers.mongodb8.uri);
await Promise.all([admin.connect(), producer.connect(), consumer.connect()]);
const topics = ["transactions", "balances"].map((topic) => ({ topic: `${name}-${topic}`, numPartitions: 4 }));
await admin.createTopics({ topics, waitForLeaders: false });

const sluice = await startSluice({
  config: await fileAt("sluice.yaml"),
  files: { "programs/balance.lua": await fileAt("programs/balance.lua") },
  env: {
    BANK: name,
    MONGODB_URI: servers.mongodb8.uri,
    KAFKA_BROKER: brokers[0],
    SEARCH_URL: servers.elasticsearch.endpoint,
  },
});
const teller = new Teller(producer, `${name}-transactions`);
try {
  const lastEvents: Record<string, number> = {};
  let events = 0;
  await consumer.subscribe({ topic: `${name}-balances`, fromBeginning: true });
  await consumer.run({
    eachMessage({ message: { key, value } }) {
      events++;
      lastEvents[String(key)] = (JSON.parse(String(value)) as Account).balance;
      return Promise.resolve();
    },
  });

  for (let killed = 0; killed < kills; killed++) {
    await atWork(sluice);
    await sluice.kill("SIGKILL");
    console.log(`Killed Sluice after ${teller.sent} transactions.`);
    await sluice.start({ readyPath: "/livez" });
  }
  await atWork(sluice);
  await teller.stop();

  const views = {
    MongoDB: async () => byCustomer(await mongo.db(name).collection<Account>("accounts").find().toArray()),
    "The last events": () => lastEvents,
    "The index": indexed,
  };
  console.log(`Sent ${teller.sent} transactions of ${Object.keys(teller.sums).length} customers.`);
  for (const [view, balances] of Object.entries(views)) {
    await waitFor(`${view} to equal the plain sum`, async () =>
      isDeepStrictEqual(await balances(), teller.sums),
    );
    console.log(`${view}: equal to the plain sum.`);
  }
  console.log(`The feed published ${events} events.`);
} finally {
  await teller.stop();
  await sluice.kill("SIGTERM");
  await Promise.all([
    sluice.stop(),
    admin.disconnect(),
    producer.disconnect(),
    consumer.disconnect(),
    mongo.close(),
  ]);
}
