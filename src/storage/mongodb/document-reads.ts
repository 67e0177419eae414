import { Binary, BSON, Long, ObjectId } from "mongodb";
import { type Address, addressOf, type Key, keySegment, MAX_URI_BYTES } from "../../model/address.js";
import * as Bson from "../../model/bson-types.js";
import { validateBson } from "../../model/bson-validator.js";
import { BsonWalker } from "../../model/bson-walker.js";
import { ByteWriter } from "../../model/byte-writer.js";
import { keyOfId } from "../../model/document-id.js";
import { Failure, invalid } from "../../model/failure.js";
import { LOAD_OVERFLOW, MAX_LOAD_BYTES } from "../load-limit.js";
import { splitBySize } from "../size-split.js";
import type { LoadOutcome, ScanPage } from "../store.js";
import { type MongoCall, SIMPLE_COLLATION } from "./mongo-call.js";
import { fromStored, idOf } from "./stored-form.js";

const MAX_QUERY_BYTES = 4 * 1024 * 1024;
const MAX_QUERY_KEYS = 10_000;
const ABSENT: LoadOutcome = { kind: "loaded", stored: undefined };

export async function loadDocuments(
  call: MongoCall,
  addresses: readonly Address[],
  field: string,
): Promise<LoadOutcome[]> {
  const found = new Map<string, LoadOutcome>();
  let bytes = 0;
  const take = (batch: Buffer[]): boolean => {
    for (const raw of batch) {
      const key = keyOfStored(raw);
      const stored = fromStored(raw, field);
      bytes += raw.length;
      if (key)
        found.set(keySegment(key), stored instanceof Failure ? failed(stored) : { kind: "loaded", stored });
    }
    return bytes <= MAX_LOAD_BYTES;
  };

  const outcomes: LoadOutcome[] = [];
  for (const part of splitBySize(addresses, ({ uri }) => uri.length, MAX_QUERY_BYTES, MAX_QUERY_KEYS)) {
    const ids = part.map(({ key }) => idValue(key));
    const query = {
      find: call.collection,
      // The server answers a lone `_id` without planning a query.
      filter: { _id: ids.length === 1 ? ids[0] : { $in: ids } },
      batchSize: ids.length + 1,
      collation: SIMPLE_COLLATION,
    };
    let failure = bytes > MAX_LOAD_BYTES ? undefined : await call.read(query, take);
    if (bytes > MAX_LOAD_BYTES) failure ??= LOAD_OVERFLOW;
    const missing = failure ? failed(failure) : ABSENT;
    for (const { key } of part) outcomes.push((found.size > 0 && found.get(keySegment(key))) || missing);
  }
  return outcomes;
}

/** The cursor is the last `_id`, as a document in base64url. */
export async function scanKeys(
  call: MongoCall,
  { store, path }: Pick<Address, "store" | "path">,
  cursor: string | undefined,
  limit: number,
): Promise<ScanPage | Failure> {
  const last = cursor === undefined ? undefined : Buffer.from(cursor, "base64url");
  if (last && validateBson(last, "bson")) return invalid("The scan cursor is not one that this Store gave");
  // Unlike a plain $gt, this goes on from one type of `_id` to the next.
  const filter = last ? { $expr: { $gt: ["$_id", { $literal: inOrder(last, 0).get("_id") }] } } : {};
  const ids = await call.find({ filter, projection: { _id: 1 }, sort: { _id: 1 }, limit });
  if (ids instanceof Failure) return ids;
  const addresses = ids
    .flatMap((id) => keyOfStored(id) ?? [])
    .map((key) => addressOf(store, path, key))
    .filter(({ uri }) => uri.length <= MAX_URI_BYTES);
  const next = ids.length === limit ? ids.at(-1)?.toString("base64url") : undefined;
  return { addresses, skipped: ids.length - addresses.length, cursor: next };
}

export function idValue(key: Key): string | Long | Binary | ObjectId {
  switch (key.kind) {
    case "string":
      return key.text;
    case "int64":
      return Long.fromBigInt(key.value);
    case "bytes":
      return new Binary(key.bytes);
    case "opaque":
      return new ObjectId(key.bytes);
  }
}

/** To MongoDB a symbol equals the string of the same text. */
export function keyOfStored(document: Buffer): Key | undefined {
  const { type, valueStart } = idOf(document);
  return keyOfId(document, type === Bson.SYMBOL ? Bson.STRING : type, valueStart);
}

function failed(failure: Failure): LoadOutcome {
  return { kind: failure.retryable ? "unavailable" : "rejected", failure };
}

/** Decodes into Maps. An object would move a key such as `"1"` to the front, and so sort elsewhere. */
function inOrder(bytes: Buffer, start: number): Map<string, unknown> {
  const members = new Map<string, unknown>();
  for (const element = new BsonWalker(bytes, start); element.next();) {
    if (element.type === Bson.OBJECT || element.type === Bson.ARRAY) {
      const inner = inOrder(bytes, element.valueStart);
      members.set(element.name(), element.type === Bson.ARRAY ? [...inner.values()] : inner);
    } else {
      const out = new ByteWriter();
      out.open();
      out.element(element.type, "value");
      out.copy(element.value());
      out.close(0);
      members.set(
        element.name(),
        BSON.deserialize(out.take(), { promoteValues: false, bsonRegExp: true }).value,
      );
    }
  }
  return members;
}
