import { type Collection, MongoClient } from "mongodb";
import { servers } from "../servers/shared-servers.js";
import { type Baseline, type Dataset, type OpenDataset, RUN_NAME } from "./dataset.js";
import { counterDocument, idOf } from "./documents.js";
import { Ledger } from "./ledger.js";
import { range } from "./traffic.js";

/**
 * As durable as Sluice's own writes, and like them not retryable: MongoDB keeps a record of each retryable statement,
 * which makes an upsert about half as dear again.
 */
export const DURABLE_URI = `${servers.mongodb8.uri}&w=majority&journal=true&retryWrites=false`;

const COLLECTION = "documents";
export const MONGO_PATH = `${RUN_NAME}/${COLLECTION}`;

export interface MongoDataset extends Dataset {
  readonly collection: Collection<{ _id: string; n: number }>;
}

export const openMongo: OpenDataset<MongoDataset> = async (documents, make = counterDocument) => {
  const client = await MongoClient.connect(DURABLE_URI);
  const collection: MongoDataset["collection"] = client.db(RUN_NAME).collection(COLLECTION);
  const internal = `${RUN_NAME}-internal`;
  const ledger = new Ledger();
  await client.db(RUN_NAME).createCollection(COLLECTION);
  if (documents > 0)
    await collection.insertMany(range(documents).map((key) => ({ _id: idOf(key), ...make(key, 0) })));
  ledger.set(range(documents), 0);
  return {
    path: MONGO_PATH,
    storage: { driver: "mongodb", uri: servers.mongodb8.uri, internal_database: internal },
    ledger,
    collection,
    async check() {
      const stored = new Map<string, number>();
      for await (const { _id, n } of collection.find({}, { projection: { n: 1 } })) stored.set(_id, n);
      ledger.check(stored);
    },
    async [Symbol.asyncDispose]() {
      for (const name of [RUN_NAME, internal]) await client.db(name).dropDatabase();
      await client.close();
    },
  };
};

// In these the counter is its own revision, which spares the baseline a field.

export const findAndReplace: Baseline<MongoDataset> = {
  label: "findOne + replaceOne",
  caller({ collection, ledger }, keys) {
    const _id = idOf(keys[0]!);
    return async () => {
      const current = (await collection.findOne({ _id }))!;
      const { matchedCount } = await collection.replaceOne(
        { _id, n: current.n },
        { ...current, n: current.n + 1 },
      );
      return matchedCount === 1 ? ledger.add(keys) : 0;
    };
  },
};

export const bulkReplace: Baseline<MongoDataset> = {
  label: "bulkWrite of conditional replaces",
  caller({ collection, ledger }, keys) {
    return async () => {
      const replaces = keys.map((key) => {
        const n = ledger.get(key);
        return { replaceOne: { filter: { _id: idOf(key), n }, replacement: counterDocument(key, n + 1) } };
      });
      await collection.bulkWrite(replaces, { ordered: false });
      return ledger.add(keys);
    };
  },
};

export const bulkIncrement: Baseline<MongoDataset> = {
  label: "bulkWrite of $inc",
  caller({ collection, ledger }, keys) {
    const updates = keys.map((key) => ({
      updateOne: { filter: { _id: idOf(key) }, update: { $inc: { n: 1 } } },
    }));
    return async () => {
      await collection.bulkWrite(updates, { ordered: false });
      return ledger.add(keys);
    };
  },
};
