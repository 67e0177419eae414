import { LRUCache } from "lru-cache";
import { type Db, MongoClient } from "mongodb";
import { type Failure, invalid, unavailable } from "../../model/failure.js";
import { FreshReads } from "./fresh-reads.js";
import type { Connection } from "./mongo-call.js";
import { errorDescriber } from "./mongo-errors.js";

/** With no primary, a call fails this soon, and says that it wrote nothing. */
const MAX_SELECTION_MS = 5000;
const KEPT_DATABASES = 100;

interface Hello {
  readonly isWritablePrimary?: boolean;
  readonly setName?: string;
  readonly msg?: string;
}

export async function connect(
  uri: string,
  timeoutMs: number,
  maxConnections: number,
): Promise<Connection | Failure> {
  const describe = errorDescriber(uri);
  let client: MongoClient;
  try {
    client = new MongoClient(withoutReadPreference(uri), {
      // Whether a write may be sent again is the address actor's decision.
      retryWrites: false,
      retryReads: false,
      maxPoolSize: maxConnections,
      serverSelectionTimeoutMS: Math.min(timeoutMs, MAX_SELECTION_MS),
      connectTimeoutMS: timeoutMs,
      // For what takes no abort signal: the end of a transaction, and of the client.
      socketTimeoutMS: 2 * timeoutMs,
    });
  } catch (error) {
    return invalid(`the MongoDB uri is not valid: ${describe(error)}`);
  }
  const { srvHost, hosts } = client.options;
  const place = describe(srvHost ?? hosts.join(","));
  try {
    const hello = (await client.db("admin").command({ hello: 1 })) as Hello;
    if (!hello.isWritablePrimary)
      throw new Error("it is not the primary; name the replica set, not one member");
    const deployment = hello.msg === "isdbgrid" ? "sharded" : hello.setName ? "replica set" : "standalone";
    const databases = new LRUCache<string, Db>({
      max: KEPT_DATABASES,
      memoMethod: (name) => client.db(name),
    });
    const database = (name: string): Db => databases.memo(name);
    return {
      client,
      database,
      deployment,
      freshReads: new FreshReads(client, deployment),
      timeoutMs,
      describe,
    };
  } catch (error) {
    await client.close();
    return unavailable(`cannot use MongoDB at ${place}: ${describe(error)}`);
  }
}

/** Overriding the preference would not do: the driver refuses its tags and staleness beside `primary`. */
function withoutReadPreference(uri: string): string {
  return uri.replace(/(?<=[?&])(?:readPreference(?:Tags)?|maxStalenessSeconds)=[^&]*&?/gi, "");
}
