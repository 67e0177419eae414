import { Binary, Long, ObjectId } from "mongodb";
import { type Address, type Key, keySegment } from "../../model/address.js";
import * as Bson from "../../model/codec/bson-types.js";
import { keyOfId } from "../../model/document-id.js";
import { Failure } from "../../model/failure.js";
import { LOAD_OVERFLOW, MAX_LOAD_BYTES } from "../load-limit.js";
import { splitBySize } from "../size-split.js";
import type { LoadOutcome } from "../store.js";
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
