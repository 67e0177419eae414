import type { Address, StorePath } from "../../model/address.js";
import { canBeId } from "../../model/document-id.js";
import { NO_ID } from "../../model/document-rules.js";
import { Failure, invalid, unavailable } from "../../model/failure.js";
import { quote } from "../../model/quote.js";
import type { CommitOutcome, LoadOutcome, Oversized, ScanPage, Store, StoreTraits, Write } from "../store.js";
import { mongoTraits } from "../traits.js";
import { lateStore, type Outline } from "../late-store.js";
import type { Native } from "../native.js";
import { CollectionCheck } from "./collection-check.js";
import { scanKeys } from "./collection-scan.js";
import { DocumentCommits } from "./document-commits.js";
import { loadDocuments } from "./document-reads.js";
import { type Connection, DURABLE, MongoCall, type Namespace } from "./mongo-call.js";
import { connect } from "./mongo-connect.js";
import { MongoListing, type Reach } from "./mongo-listing.js";
import { databaseProblem, namespaceOf } from "./mongo-names.js";
import { MongoRows } from "./mongo-rows.js";
import { mongoNative } from "./native/mongo-native.js";
import { withTimeLimit } from "./time-limit.js";

export interface MongoStoreOptions {
  /** The Store's name, which its collections in the internal database carry. */
  readonly name: string;
  readonly uri: string;
  readonly metadataField: string;
  /** Where Sluice keeps its own records. No address can reach it. */
  readonly internalDatabase: string;
  /** Where other Stores keep theirs. */
  readonly barredDatabases?: readonly string[];
  /** The longest that one call may take. */
  readonly timeoutMs: number;
  /** To each server. */
  readonly maxConnections: number;
}

/** A ping or a goodbye is not worth a longer wait. */
const COURTESY_MS = 2000;

export async function openMongoStore(options: MongoStoreOptions): Promise<Store | Failure> {
  const { uri, metadataField, internalDatabase, timeoutMs, maxConnections } = options;
  if (/^(_id|\d*)$|^\$|[.\0]/.test(metadataField)) {
    return invalid(
      `the metadata field ${quote(metadataField)} cannot be _id or a number, start with "$" or hold "."`,
    );
  }
  const problem = databaseProblem(internalDatabase);
  if (problem) return invalid(`the internal database ${quote(internalDatabase)} ${problem}`);

  const connection = await connect(uri, timeoutMs, maxConnections);
  if (connection instanceof Failure) return connection;
  const store = new MongoStore(connection, options);
  // Missing credentials or privileges are better told now than with the first write.
  const probe = await store.rows.get("sides", ["probe"]);
  if (!(probe instanceof Failure)) return store;
  await store.close();
  return unavailable(
    `cannot read the database ${internalDatabase}, where Sluice keeps its own records: ${probe.message}`,
  );
}

/** The same, but a server that cannot be used now is tried again on each call. Bad options still fail. */
export async function openMongoStoreWhenUp(options: MongoStoreOptions): Promise<Store | Failure> {
  const store = await openMongoStore(options);
  if (!(store instanceof Failure) || !store.retryable) return store;
  return lateStore(new MongoOutline(options), () => openMongoStore(options));
}

class MongoOutline implements Outline {
  readonly traits: StoreTraits;
  readonly inKeyOrder = true;
  readonly reach: Reach;
  /** `check` runs for every operation, and nearly always on the path of the one before. */
  #lastPath: { readonly path: string; readonly namespace: Namespace | Failure } | undefined;

  constructor({ metadataField, internalDatabase, barredDatabases = [] }: MongoStoreOptions) {
    this.reach = (segments) => namespaceOf(segments, [internalDatabase, ...barredDatabases]);
    this.traits = mongoTraits(metadataField);
  }

  readonly check = (address: Address): Failure | undefined => {
    const namespace = this.namespaceOf(address);
    if (namespace instanceof Failure) return namespace;
    return canBeId(address.key) ? undefined : NO_ID;
  };

  namespaceOf({ path, segments }: Pick<Address, "path" | "segments">): Namespace | Failure {
    if (this.#lastPath?.path !== path) this.#lastPath = { path, namespace: this.reach(segments) };
    return this.#lastPath.namespace;
  }
}

class MongoStore implements Store {
  readonly traits: StoreTraits;
  readonly rows: MongoRows;
  readonly listing: MongoListing;
  readonly native: Native;
  readonly #connection: Connection;
  readonly #metadataField: string;
  readonly #outline: MongoOutline;
  readonly #commits: DocumentCommits;
  readonly #collections = new CollectionCheck();

  constructor(connection: Connection, options: MongoStoreOptions) {
    const { name, metadataField, internalDatabase } = options;
    const outline = (this.#outline = new MongoOutline(options));
    this.#connection = connection;
    this.#metadataField = metadataField;
    this.#commits = new DocumentCommits(metadataField);
    this.rows = new MongoRows(connection, internalDatabase, name);
    this.listing = new MongoListing(connection, metadataField, outline.reach);
    this.native = mongoNative(connection, metadataField, outline.reach);
    this.traits = outline.traits;
  }

  check(address: Address): Failure | undefined {
    return this.#outline.check(address);
  }

  async load(addresses: readonly Address[], maxBytes = Infinity): Promise<(LoadOutcome | Oversized)[]> {
    if (!addresses[0]) return [];
    const call = this.#callOn(addresses[0]);
    if (call instanceof Failure) return addresses.map(() => ({ kind: "rejected", failure: call }));
    return loadDocuments(call, addresses, this.#metadataField, maxBytes);
  }

  async commit(writes: readonly Write[]): Promise<CommitOutcome[]> {
    if (!writes[0]) return [];
    const { address } = writes[0];
    const refuse = (failure: Failure): CommitOutcome[] =>
      writes.map(() => ({ kind: failure.retryable ? "unavailable" : "rejected", failure }));
    const call = this.#callOn(address);
    if (call instanceof Failure) return refuse(call);
    const obstacle = await this.#collections.obstacle(call);
    return obstacle ? refuse(obstacle) : this.#commits.commit(call, address.path, writes);
  }

  async scan(
    store: string,
    path: string,
    cursor: string | undefined,
    limit: number,
  ): Promise<ScanPage | Failure> {
    const place = { store, path, segments: path.split("/").map((segment) => decodeURIComponent(segment)) };
    const call = this.#callOn(place);
    return call instanceof Failure ? call : scanKeys(call, place, cursor, limit);
  }

  async removePath(path: StorePath): Promise<Failure | undefined> {
    const call = this.#callOn(path);
    if (call instanceof Failure) return call;
    return call.command({ drop: call.collection, writeConcern: DURABLE }).then(
      () => undefined,
      (error: unknown) => call.failureOf(error),
    );
  }

  async ping(): Promise<Failure | undefined> {
    const timeoutMs = Math.min(COURTESY_MS, this.#connection.timeoutMs);
    const call = new MongoCall(this.#connection, { database: "admin", collection: "" }, timeoutMs);
    return call.command({ ping: 1 }).then(
      () => undefined,
      (error: unknown) => call.failureOf(error),
    );
  }

  close(): Promise<void> {
    return withTimeLimit(COURTESY_MS, () => this.#connection.client.close()).catch(() => undefined);
  }

  #callOn(place: Pick<Address, "path" | "segments">): MongoCall | Failure {
    const namespace = this.#outline.namespaceOf(place);
    return namespace instanceof Failure ? namespace : new MongoCall(this.#connection, namespace);
  }
}
