import { LRUCache } from "lru-cache";
import { BSON } from "mongodb";
import { batchOf, type MongoCall } from "./mongo-call.js";

/** A collection keeps its collation for life, but it may be dropped and made again. */
const TRUSTED_MS = 5000;

interface Index {
  readonly key: object;
  readonly collation?: object;
}

/**
 * An index serves a string only under the index's own collation, and `_id`'s has the collection's. This tells where
 * a statement must therefore use that collation. Either kind of statement is exact anywhere, so a wrong answer costs
 * only speed.
 */
export class IdCollations {
  readonly #answers = new LRUCache<string, Promise<boolean>>({ max: 10_000, ttl: TRUSTED_MS });

  isCollated(call: MongoCall): Promise<boolean> {
    const name = `${call.database}.${call.collection}`;
    let answer = this.#answers.get(name);
    // The command fails for a collection that does not exist yet.
    if (!answer) this.#answers.set(name, (answer = examine(call).catch(() => false)));
    return answer;
  }
}

async function examine(call: MongoCall): Promise<boolean> {
  const reply = await call.command({ listIndexes: call.collection });
  const onId = batchOf(reply)
    .map((entry) => BSON.deserialize(entry) as Index)
    .filter(({ key }) => Object.keys(key)[0] === "_id");
  // A collection that is sharded on a hash of `_id` has a second index on it, under the simple collation.
  return onId.length > 0 && onId.every(({ collation }) => collation !== undefined);
}
