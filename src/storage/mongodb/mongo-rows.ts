import { BSON, type Document as Fields } from "mongodb";
import * as Bson from "../../model/codec/bson-types.js";
import { BsonWalker, numberAt } from "../../model/codec/bson-walker.js";
import { Failure, tooLarge, unavailable } from "../../model/failure.js";
import { rowVersions } from "../row-versions.js";
import { splitBySize } from "../size-split.js";
import { type CommitOutcome, CONFLICT, type Row, type Rows, type RowWrite, type Table } from "../store.js";
import { bulkWrite, outcomeOf, type Statement, type Verb } from "./bulk-write.js";
import { type Connection, DURABLE, MongoCall, type WriteReply } from "./mongo-call.js";
import { RAISE_CONFLICT } from "./statements.js";
import { laterFormat, MAX_DOCUMENT_BYTES } from "./stored-form.js";

const MAX_VALUE_BYTES = MAX_DOCUMENT_BYTES - 1024;
const MAX_QUERY_KEYS = 10_000;

/** One collection per table. A row is `{ _id: key, version, value, expires_at? }`. */
export class MongoRows implements Rows {
  readonly #connection: Connection;
  readonly #database: string;
  readonly #store: string;
  readonly #nextVersion = rowVersions();
  readonly #indexed = new Set<Table>();

  constructor(connection: Connection, database: string, store: string) {
    this.#connection = connection;
    this.#database = database;
    this.#store = store;
  }

  get(table: Table, keys: readonly string[]): Promise<(Row | undefined)[] | Failure> {
    return getRows(this.#call(table), keys);
  }

  async write(table: Table, writes: readonly RowWrite[]): Promise<CommitOutcome[]> {
    const call = this.#call(table);
    if (!this.#indexed.has(table) && writes.some(({ expiresAtMs }) => expiresAtMs !== undefined)) {
      const failure = await indexExpiry(call);
      if (failure) return writes.map(() => ({ kind: "unavailable", failure }));
      this.#indexed.add(table);
    }
    const steps = writes.map((write) => this.#stepFor(call, write));
    const verdicts = await bulkWrite(
      call,
      steps.filter((step) => "verb" in step),
    );
    return Promise.all(steps.map(async (step) => ("verb" in step ? outcomeOf(verdicts.get(step)) : step)));
  }

  list(table: Table, prefix: string, after: string | undefined, limit: number): Promise<Row[] | Failure> {
    const start = after !== undefined && after >= prefix ? { $gt: after } : { $gte: prefix };
    const filter = { _id: { ...start, $lt: `${prefix}\x7f` } };
    return findRows(this.#call(table), { filter, sort: { _id: 1 }, limit });
  }

  async expire(table: Table, nowMs: number, limit: number): Promise<number | Failure> {
    const call = this.#call(table);
    const due = { expires_at: { $lte: nowMs } };
    const rows = await findRows(call, {
      filter: due,
      projection: { _id: 1 },
      limit: Math.min(limit, MAX_QUERY_KEYS),
    });
    if (rows instanceof Failure) return rows;
    if (rows.length === 0) return 0;
    // The time is tested again as each row is removed, so a rewritten one stays.
    const deletes = [{ q: { _id: { $in: rows.map(({ key }) => key) }, ...due }, limit: 0 }];
    try {
      const reply = await call.command<WriteReply>({
        delete: call.collection,
        deletes,
        writeConcern: DURABLE,
      });
      const [error] = reply.writeErrors ?? [];
      return error ? unavailable(`MongoDB could not remove expired rows (code ${error.code})`) : reply.n;
    } catch (error) {
      return call.failureOf(error);
    }
  }

  #call(table: Table): MongoCall {
    return new MongoCall(this.#connection, {
      database: this.#database,
      collection: `${this.#store}.${table}`,
    });
  }

  /** The statement for a write, or its outcome where it needs none. */
  #stepFor(
    call: MongoCall,
    { key, value, expect, expiresAtMs }: RowWrite,
  ): Statement | Promise<CommitOutcome> {
    const q = { _id: key };
    const unchanged = typeof expect === "object" && { $eq: ["$version", { $literal: expect.version }] };
    if (value === undefined) {
      if (expect === "absent") return checkAbsent(call, key);
      if (!unchanged) return statementOf("purge", { q, limit: 1 });
      return statementOf("delete", {
        q: { ...q, $expr: { $cond: [unchanged, true, RAISE_CONFLICT] } },
        limit: 1,
      });
    }
    if (value.length * 3 > MAX_VALUE_BYTES && Buffer.byteLength(value) > MAX_VALUE_BYTES) {
      return Promise.resolve({
        kind: "rejected",
        failure: tooLarge("One of Sluice's own records would pass 16 MiB"),
      });
    }
    const version = this.#nextVersion();
    const row = { _id: key, version, value, ...(expiresAtMs !== undefined && { expires_at: expiresAtMs }) };
    if (expect === "absent") return statementOf("insert", row, version);
    const u = unchanged ? [{ $replaceWith: { $cond: [unchanged, { $literal: row }, RAISE_CONFLICT] } }] : row;
    return statementOf("update", { q, u, upsert: true }, version);
  }
}

function statementOf(verb: Verb, fields: Fields, version?: string): Statement {
  const encoded = BSON.serialize(fields);
  return { verb, bytes: encoded.length, encode: (out) => out.copy(encoded), version };
}

async function getRows(call: MongoCall, keys: readonly string[]): Promise<(Row | undefined)[] | Failure> {
  const found = new Map<string, Row>();
  for (const part of splitBySize(keys, () => 0, 0, MAX_QUERY_KEYS)) {
    const rows = await findRows(call, { filter: { _id: part.length === 1 ? part[0] : { $in: part } } });
    if (rows instanceof Failure) return rows;
    for (const row of rows) found.set(row.key, row);
  }
  return keys.map((key) => (found.size === 0 ? undefined : found.get(key)));
}

async function findRows(call: MongoCall, query: Fields): Promise<Row[] | Failure> {
  const documents = await call.find(query);
  if (documents instanceof Failure) return unavailable(documents.message);
  const rows: Row[] = [];
  for (const document of documents) {
    const row = { key: "", version: "", value: "" };
    for (const field = new BsonWalker(document); field.next();) {
      if (field.nameIs("format") && numberAt(field) !== 1) {
        return laterFormat(`A row of ${call.database}.${call.collection}`, numberAt(field));
      }
      if (field.type !== Bson.STRING) continue;
      if (field.nameIs("_id")) row.key = field.string();
      else if (field.nameIs("version")) row.version = field.string();
      else if (field.nameIs("value")) row.value = field.string();
    }
    rows.push(row);
  }
  return rows;
}

async function checkAbsent(call: MongoCall, key: string): Promise<CommitOutcome> {
  const rows = await getRows(call, [key]);
  if (rows instanceof Failure) return { kind: "unavailable", failure: rows };
  return rows[0] ? CONFLICT : { kind: "committed" };
}

/** Not a TTL index: rows expire by Sluice's clock, and only while Sluice runs. */
async function indexExpiry(call: MongoCall): Promise<Failure | undefined> {
  const indexes = [{ name: "expires_at", key: { expires_at: 1 }, sparse: true }];
  try {
    // By default the build would wait for every member, even one that is down.
    const quorum = call.connection.deployment === "standalone" ? {} : { commitQuorum: "majority" };
    await call.command({ createIndexes: call.collection, indexes, ...quorum });
    return undefined;
  } catch (error) {
    return unavailable(call.failureOf(error).message);
  }
}
