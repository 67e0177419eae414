import { LRUCache } from "lru-cache";
import { BSON } from "mongodb";
import { Failure, invalid, unavailable } from "../../model/failure.js";
import { quote } from "../../model/quote.js";
import { MAJORITY } from "./fresh-reads.js";
import { batchOf, MongoCall } from "./mongo-call.js";

const TRUSTED_MS = 5000;

/** Keeps writes from collections where `_id` does not name one document that Sluice can replace. */
export class CollectionCheck {
  /** Only a pass is remembered, so that mending a collection takes effect at once. */
  readonly #checks = new LRUCache<string, Promise<Failure | undefined>>({ max: 10_000, ttl: TRUSTED_MS });

  /** The failure is retryable when the collection could not be examined. */
  async obstacle(call: MongoCall): Promise<Failure | undefined> {
    const name = `${call.database}.${call.collection}`;
    let check = this.#checks.get(name);
    if (!check) this.#checks.set(name, (check = this.#examine(call, name)));
    const failure = await check;
    if (failure) this.#checks.delete(name);
    return failure;
  }

  async #examine(call: MongoCall, name: string): Promise<Failure | undefined> {
    try {
      // In this form the command needs no privilege of its own.
      const command = {
        listCollections: 1,
        filter: { name: call.collection },
        nameOnly: true,
        authorizedCollections: true,
      };
      const [entry] = batchOf(await call.command(command));
      const type: unknown = entry && BSON.deserialize(entry).type;
      if (type === "view") return invalid(`${quote(name)} is a view; write to the collection behind it`);
      if (type === "timeseries") {
        return invalid(`${quote(name)} is a time-series collection, where _id does not identify a document`);
      }
      return call.connection.deployment === "sharded" ? await checkShardKey(call, name) : undefined;
    } catch (error) {
      return call.failureOf(error);
    }
  }
}

async function checkShardKey(call: MongoCall, name: string): Promise<Failure | undefined> {
  const catalog = new MongoCall(
    call.connection,
    { database: "config", collection: "collections" },
    call.remainingMs,
  );
  const entries = await catalog.find({
    filter: { _id: name },
    projection: { key: 1 },
    readConcern: MAJORITY,
  });
  if (entries instanceof Failure) {
    return unavailable(
      `Cannot read the shard key of ${quote(name)} from config.collections: ${entries.message}`,
    );
  }
  const key = entries[0] && (BSON.deserialize(entries[0]).key as object);
  if (!key || Object.keys(key).join() === "_id") return undefined;
  return invalid(
    `${quote(name)} has the shard key ${JSON.stringify(key)}, so MongoDB does not keep its _id unique. ` +
      'Sluice writes only to collections that are unsharded, or sharded on {"_id":1} or {"_id":"hashed"}',
  );
}
