import { randomBytes } from "node:crypto";
import { BSON } from "bson";
import { type Address, parseAddress } from "../../src/model/address.js";
import { ByteWriter } from "../../src/model/codec/byte-writer.js";
import type { Dialect } from "../../src/model/document.js";
import { writeIdElement } from "../../src/model/document-id.js";
import { Failure } from "../../src/model/failure.js";
import type { CommitOutcome, Metadata, Store, Stored, Write } from "../../src/storage/store.js";

type Fields = Record<string, unknown> | Map<string, unknown>;

/** The value, where a test expects no failure. */
export function ok<T>(value: T | Failure): T {
  if (value instanceof Failure) throw new Error(`${value.code}: ${value.message}`);
  return value;
}

export function at(path: string, typedKey: string): Address {
  return ok(parseAddress(`sink://test/${path}/${typedKey}`));
}

export function fresh(extra: Omit<Metadata, "revision"> = {}): Metadata {
  return { revision: randomBytes(16), ...extra };
}

export function documentFor(dialect: Dialect, address: Address, fields: Fields): Buffer {
  const out = new ByteWriter();
  const start = out.open();
  if (dialect === "bson") writeIdElement(out, address.key);
  out.copy(BSON.serialize(fields).subarray(4, -1));
  out.close(start);
  return out.take();
}

export function kinds(outcomes: readonly { readonly kind: string }[]): string[] {
  return outcomes.map((outcome) => outcome.kind);
}

/** Short ways to write and load, for tests of one Store. */
export function helpersFor(store: () => Store) {
  const content = (address: Address, fields: Fields, metadata = fresh()) => ({
    address,
    document: documentFor(store().traits.dialect, address, fields),
    metadata,
  });
  const insert = (address: Address, fields: Fields, metadata?: Metadata) =>
    ({ kind: "insert", ...content(address, fields, metadata) }) as const;
  const overwrite = (address: Address, fields: Fields) =>
    ({ kind: "overwrite", ...content(address, fields) }) as const;
  const replace = (address: Address, over: Pick<Stored, "version">, fields: Fields, metadata?: Metadata) =>
    ({ kind: "replace", version: over.version, ...content(address, fields, metadata) }) as const;
  const remove = (address: Address, { version }: Pick<Stored, "version">) =>
    ({ kind: "remove", address, version }) as const;
  const commit = async (write: Write): Promise<CommitOutcome> => (await store().commit([write], false))[0]!;
  const load = async (address: Address): Promise<Stored | undefined> => {
    const outcome = (await store().load([address]))[0]!;
    if (outcome.kind !== "loaded") throw new Error(`${outcome.kind}: ${outcome.failure.message}`);
    return outcome.stored;
  };
  /** Commits, and gives what a load then shows. */
  const put = async (write: Write): Promise<Stored> => {
    const outcome = await commit(write);
    if (outcome.kind !== "committed") throw new Error(`not committed: ${JSON.stringify(outcome)}`);
    return (await load(write.address))!;
  };
  const fieldsOf = async (address: Address): Promise<BSON.Document | undefined> => {
    const stored = await load(address);
    if (!stored) return undefined;
    const fields = BSON.deserialize(stored.document);
    delete fields._id;
    return fields;
  };
  return { insert, overwrite, replace, remove, commit, load, put, fieldsOf };
}
