import { BSON } from "mongodb";
import { escapeSegment, type StorePath } from "../../model/address.js";
import { Failure, invalid } from "../../model/failure.js";
import {
  type Listed,
  type ListedPage,
  type Listing,
  type Oversized,
  PageFill,
  type PageRequest,
} from "../listing.js";
import { addressOfStored } from "./collection-scan.js";
import { beyond, positionOf } from "./id-seek.js";
import { type Connection, MongoCall, type Namespace } from "./mongo-call.js";
import { fromStored, notFlagged } from "./stored-form.js";

/** The collection that a path names, if an address may reach it. */
export type Reach = (segments: readonly string[]) => Namespace | Failure;

/** Walks the index on `_id`, so its order is MongoDB's: by type, and strings by the collection's collation. */
export class MongoListing implements Listing {
  readonly inKeyOrder = true;
  readonly #connection: Connection;
  readonly #field: string;
  readonly #reach: Reach;

  constructor(connection: Connection, metadataField: string, reach: Reach) {
    this.#connection = connection;
    this.#field = metadataField;
    this.#reach = reach;
  }

  async page(path: StorePath, request: PageRequest): Promise<ListedPage | Oversized | Failure> {
    const { prefix, after, limit, maxBytes } = request;
    const call = this.#callOn(path);
    if (call instanceof Failure) return call;
    const rest = beyond(after === undefined ? undefined : Buffer.from(after, "base64url"));
    if (rest instanceof Failure) return rest;
    const filter = {
      ...rest,
      ...(prefix && { _id: { $regex: startingWith(prefix) } }),
      ...notFlagged(this.#field),
    };
    const fill = new PageFill<Listed>(maxBytes);
    let skipped = 0;
    let last: Buffer | undefined;
    let unreadable: Failure | undefined;
    const take = (raw: Buffer): boolean => {
      if (!fill.admits(raw.length)) return false;
      const address = addressOfStored(path, raw);
      const stored = fromStored(raw, this.#field);
      if (stored instanceof Failure && stored.retryable) unreadable = stored;
      else if (stored instanceof Failure || !address) skipped++;
      else fill.items.push({ address, document: stored.document });
      last = raw;
      return !unreadable;
    };
    const query = { find: call.collection, filter, sort: { _id: 1 }, limit, batchSize: limit + 1 };
    const failure = (await call.read(query, (batch) => batch.every(take))) ?? unreadable;
    if (failure) return failure;
    if (!last) return fill.oversized ?? { documents: [], skipped: 0, position: undefined };
    const more = fill.full || fill.items.length + skipped === limit;
    const position = more ? positionOf(last)?.toString("base64url") : undefined;
    if (more && !position) return invalid("The path is a view whose documents have no _id to go on from");
    return { documents: fill.items, skipped, position };
  }

  async count(path: StorePath): Promise<number | Failure> {
    const call = this.#callOn(path);
    return call instanceof Failure ? call : countOf(call, [{ $match: notFlagged(this.#field) }]);
  }

  async paths(after: string, limit: number): Promise<string[] | Failure> {
    const call = new MongoCall(this.#connection, { database: "admin", collection: "" });
    const paths: string[] = [];
    try {
      // In these forms the commands need no privilege of their own.
      const { databases } = await call.command<{ databases: { name: string }[] }>({
        listDatabases: 1,
        nameOnly: true,
        authorizedDatabases: true,
      });
      const heads = databases.map(({ name }) => `${escapeSegment(name)}/`);
      for (const head of heads.filter((each) => each > after || after.startsWith(each)).sort()) {
        const database = decodeURIComponent(head.slice(0, -1));
        if (this.#reach([database, "any"]) instanceof Failure) continue;
        const collections = await this.#connection.client
          .db(database)
          .listCollections(
            { type: "collection" },
            {
              nameOnly: true,
              authorizedCollections: true,
              maxTimeMS: Math.max(1, call.remainingMs),
              readPreference: "primary",
            },
          )
          .toArray();
        const reachable = collections.filter(
          ({ name }) => !(this.#reach([database, name]) instanceof Failure),
        );
        const spelt = reachable.map(({ name }) => head + escapeSegment(name)).filter((path) => path > after);
        paths.push(...spelt.sort().slice(0, limit - paths.length));
        if (paths.length === limit) break;
      }
      return paths;
    } catch (error) {
      return call.failureOf(error);
    }
  }

  #callOn({ segments }: StorePath): MongoCall | Failure {
    const namespace = this.#reach(segments);
    return namespace instanceof Failure ? namespace : new MongoCall(this.#connection, namespace);
  }
}

/** How many documents a pipeline gives. */
export async function countOf(
  call: MongoCall,
  stages: readonly unknown[],
  options = {},
): Promise<number | Failure> {
  let count = 0;
  const command = {
    aggregate: call.collection,
    ...options,
    pipeline: [...stages, { $count: "n" }],
    cursor: {},
  };
  const failure = await call.read(command, (batch) => {
    for (const total of batch) count += Number(BSON.deserialize(total).n);
    return true;
  });
  return failure ?? count;
}

/** In the form from which MongoDB derives a range of the index. A pattern cannot hold U+0000 itself. */
function startingWith(prefix: string): string {
  return `^${prefix.replace(/[\\^$.|?*+()[\]{}]/g, "\\$&").replaceAll("\0", "\\x00")}`;
}
