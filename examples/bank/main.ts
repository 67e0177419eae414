import { randomInt } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { program } from "commander";
import kafkajs from "kafkajs";
import { type Decimal128, MongoClient } from "mongodb";
import { startShared } from "../../scripts/servers/control.js";
import { servers } from "../../scripts/servers/shared-servers.js";
import { type SluiceProcess, startSluice } from "../../scripts/servers/sluice.js";
import { waitFor } from "../../scripts/servers/wait-for.js";
import { fileOf, programsOf } from "../files.js";
import { CUSTOMERS, OPENING_BALANCE, Teller } from "./teller.js";

interface Account {
  readonly _id: string;
  readonly balance: Decimal128 | number;
}

const { name, kills } = program
  .name("npm run bank --")
  .description("Applies a topic of transfers to accounts, and feeds the balances to a topic and an index")
  .option("--name <name>", "of the database, the topics and the index", `bank-${Date.now()}`)
  .option("--kills <count>", "how often to kill Sluice on the way", Number, 0)
  .parse()
  .opts<{ name: string; kills: number }>();

const centsOf = ({ balance }: Account): number => Math.round(Number(balance.toString()) * 100);

async function indexed(): Promise<Record<string, number>> {
  const answer = await fetch(`${servers.elasticsearch.endpoint}/${name}/_search?size=1000`);
  const { hits } = (await answer.json()) as { hits?: { hits: { _id: string; _source: Account }[] } };
  return Object.fromEntries(hits?.hits.map((hit) => [hit._id, centsOf(hit._source)]) ?? []);
}

async function openAccounts(sluice: SluiceProcess): Promise<void> {
  const operations = CUSTOMERS.map((id) => ({
    uri: `sink://primary/${name}/accounts/s:${id}`,
    action: "merge",
    program: "open",
    document: { balance: OPENING_BALANCE },
  }));
  const { status, text } = await sluice.post("/v1/write", {
    completion_mode: "RETURN_AFTER_ACCEPTED",
    operations,
  });
  const flushed = await sluice.post("/v1/flush", { store: "primary", timeout_ms: 120_000 });
  if (status !== 200 || flushed.status !== 200)
    throw new Error(`Cannot open accounts: ${text} ${flushed.text}`);
}

/** Resolves some time after this process has begun to apply records. */
async function atWork(sluice: SluiceProcess): Promise<void> {
  await waitFor("Sluice to apply a record", async () =>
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
const topics = ["transfers", "balances"].map((topic) => ({ topic: `${name}-${topic}`, numPartitions: 4 }));
await admin.createTopics({ topics, waitForLeaders: false });

const sluice = await startSluice({
  // Sluice runs in a temporary folder, with a copy of the programs beside its configuration.
  config: fileOf("bank", "sluice.yaml").replace("../transfers/", ""),
  files: programsOf("transfers"),
  env: {
    BANK: name,
    MONGODB_URI: servers.mongodb8.uri,
    KAFKA_BROKER: brokers[0],
    SEARCH_URL: servers.elasticsearch.endpoint,
  },
});
await openAccounts(sluice);
const teller = new Teller(producer, `${name}-transfers`);
try {
  const lastEvents: Record<string, number> = {};
  let events = 0;
  await consumer.subscribe({ topic: `${name}-balances`, fromBeginning: true });
  await consumer.run({
    eachMessage({ message: { key, value } }) {
      events++;
      lastEvents[String(key)] = centsOf(JSON.parse(String(value)) as Account);
      return Promise.resolve();
    },
  });

  for (let killed = 0; killed < kills; killed++) {
    await atWork(sluice);
    await sluice.kill("SIGKILL");
    console.log(`Killed Sluice after ${teller.sent} transfers.`);
    await sluice.start({ readyPath: "/livez" });
  }
  await atWork(sluice);
  await teller.stop();

  const views = {
    async MongoDB() {
      const accounts = await mongo.db(name).collection<Account>("accounts").find().toArray();
      return Object.fromEntries(accounts.map((account) => [account._id, centsOf(account)]));
    },
    "The last events": () => lastEvents,
    "The index": indexed,
  };
  console.log(`Sent ${teller.sent} transfers between ${CUSTOMERS.length} customers.`);
  for (const [view, balances] of Object.entries(views)) {
    await waitFor(`${view} to equal the teller's books`, async () =>
      isDeepStrictEqual(await balances(), teller.cents),
    );
    console.log(`${view}: equal to the teller's books.`);
  }
  console.log(`The feed published ${events} events.`);
} catch (error) {
  console.error(`Sluice printed:\n${sluice.output}`);
  throw error;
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
