import { BSON, type Document, type IndexDescription, MongoClient } from "mongodb";
import { launchKafka } from "../../servers/kafka.js";
import { launchMongo } from "../../servers/mongodb.js";
import { readJson, writeJson } from "../fixture-files.js";
import { restoreKafka, type SavedKafka, saveKafka } from "./kafka-topics.js";
import { PARTITIONS, type Site } from "./site.js";

const DATABASES = ["shop", "sluice_internal"];

interface SavedCollection {
  readonly database: string;
  readonly name: string;
  readonly indexes: IndexDescription[];
  /** In canonical Extended JSON, which keeps the width of each number. */
  readonly documents: Document[];
}

async function saveCollections(client: MongoClient): Promise<SavedCollection[]> {
  const saved: SavedCollection[] = [];
  for (const database of DATABASES) {
    for (const collection of await client.db(database).collections()) {
      const documents = await collection.find({}, { promoteValues: false, sort: { _id: 1 } }).toArray();
      saved.push({
        database,
        name: collection.collectionName,
        indexes: (await collection.indexes()) as IndexDescription[],
        documents: documents.map((document) => BSON.EJSON.serialize(document, { relaxed: false })),
      });
    }
  }
  return saved;
}

async function restoreCollections(client: MongoClient, saved: readonly SavedCollection[]): Promise<void> {
  for (const { database, name, indexes, documents } of saved) {
    const collection = client.db(database).collection(name);
    await collection.createIndexes(indexes);
    await collection.insertMany(
      documents.map((document) => BSON.EJSON.deserialize(document, { relaxed: false }) as Document),
      { writeConcern: { w: "majority" } },
    );
  }
}

/**
 * On servers of its own. Partition rows, receipts and offset commits all name the Kafka cluster, so a restored broker
 * takes the id of the one that was saved: an upgrade keeps its cluster too.
 */
export async function openMongoSite(from?: string): Promise<Site> {
  const topics = from === undefined ? undefined : await readJson<SavedKafka>(from, "kafka.json");
  const [mongo, kafka] = await Promise.all([
    launchMongo(),
    // The records are years old, and must outlast the broker's retention.
    launchKafka({ clusterId: topics?.clusterId, properties: { "log.retention.ms": -1 } }),
  ]);
  const client = new MongoClient(mongo.uri);
  if (from !== undefined) await restoreCollections(client, await readJson(from, "mongodb.json"));
  if (topics) await restoreKafka(kafka.brokers, topics);
  return {
    paths: { items: "shop/items", copies: "shop/copies" },
    storage: { driver: "mongodb", uri: "${MONGODB_URI}" },
    log: { driver: "kafka", brokers: ["${KAFKA_BROKER}"], partitions: PARTITIONS },
    env: { MONGODB_URI: mongo.uri, KAFKA_BROKER: kafka.brokers[0]! },
    brokers: kafka.brokers,
    async save(fixture) {
      await writeJson(fixture, "mongodb.json", await saveCollections(client));
      await writeJson(fixture, "kafka.json", await saveKafka(kafka.brokers));
    },
    async stop() {
      await client.close();
      await Promise.all([mongo.stop(), kafka.stop()]);
    },
  };
}
