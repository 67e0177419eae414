import { BSON, type Document, MongoClient } from "mongodb";
import { afterAll, beforeAll, beforeEach } from "vitest";
import type { MongoStoreOptions } from "../../../src/storage/mongodb/mongo-store.js";
import { openMongoStore } from "../../support/drivers.js";
import type { CommitOutcome, LoadOutcome, Store } from "../../../src/storage/store.js";
import { uniqueName } from "../../support/names.js";
import { at, helpersFor, ok } from "../store-fixtures.js";

/** A Store, another program's client, and a fresh collection for each test, in databases that are dropped at the end. */
export function mongoFixture(uri: () => string) {
  const database = uniqueName("stores");
  const internalDatabase = `${database}-internal`;
  let client: MongoClient;
  let store: Store;
  let collections = 0;
  let name = "";

  const open = async (options: Partial<MongoStoreOptions> = {}) =>
    ok(
      await openMongoStore({
        name: "test",
        uri: uri(),
        metadataField: "__sink",
        internalDatabase,
        timeoutMs: 60_000,
        ...options,
      }),
    );
  const freshPath = () => `${database}/${(name = `c${collections++}`)}`;

  beforeAll(async () => {
    client = await new MongoClient(uri(), { w: "majority" }).connect();
    store = await open();
  });
  beforeEach(() => void freshPath());
  afterAll(async () => {
    await store.close();
    for (const each of [database, internalDatabase]) await client.db(each).dropDatabase();
    await client.close();
  });

  const collection = () => client.db(database).collection<Document & { _id: string | number }>(name);
  return {
    ...helpersFor(() => store),
    database,
    internalDatabase,
    open,
    freshPath,
    collection,
    client: () => client,
    store: () => store,
    name: () => name,
    path: () => `${database}/${name}`,
    key: (typedKey: string) => at(`${database}/${name}`, typedKey),
    create: (options: Document) => client.db(database).createCollection(name, options),
    /** The one document of the collection, with every type as it is stored. */
    exact: async () => {
      const [raw] = await collection().find({}, { raw: true }).toArray();
      return BSON.deserialize(raw as unknown as Buffer, { promoteValues: false });
    },
  };
}

/** The kind of an outcome, and its message where it has one. */
export function told(outcome: CommitOutcome | LoadOutcome | undefined): string {
  return outcome && "failure" in outcome
    ? `${outcome.kind}: ${outcome.failure.message}`
    : String(outcome?.kind);
}
