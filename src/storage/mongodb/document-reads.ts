import { Binary, Long, ObjectId } from "mongodb";
import { type Address, type Key, keySegment } from "../../model/address.js";
import { idDocument, keyOfId, OBJECT_ID_TYPE } from "../../model/document-id.js";
import { Failure } from "../../model/failure.js";
import { splitBySize } from "../size-split.js";
import type { LoadOutcome, Oversized } from "../store.js";
import { treeOf } from "./bson-tree.js";
import type { MongoCall } from "./mongo-call.js";
import { fromStored, idOf } from "./stored-form.js";

const MAX_QUERY_BYTES = 4 * 1024 * 1024;
const MAX_QUERY_KEYS = 10_000;
/** For a commit that looks at its own documents again. Other writers may have made them any size since. */
const SECOND_LOOK_BYTES = 32 * 1024 * 1024;
const ABSENT: LoadOutcome = { kind: "loaded", stored: undefined };
const UNREACHED: Oversized = { kind: "oversized" };

/** The server ends a batch at 16 MiB. What passes `maxBytes` is not copied out of it, and no further batch is fetched. */
export async function loadDocuments(
  call: MongoCall,
  addresses: readonly Address[],
  field: string,
  maxBytes = SECOND_LOOK_BYTES,
): Promise<(LoadOutcome | Oversized)[]> {
  const found = new Map<string, LoadOutcome | Oversized>();
  let bytes = 0;
  let stopped = false;
  const keep = (raw: Buffer): LoadOutcome | Oversized => {
    if (bytes + raw.length > maxBytes) return { kind: "oversized", bytes: raw.length };
    bytes += raw.length;
    const stored = fromStored(raw, field);
    return stored instanceof Failure ? failed(stored) : { kind: "loaded", stored };
  };
  const take = (batch: Buffer[], last: boolean): boolean => {
    let full = false;
    for (const raw of batch) {
      const key = keyOfStored(raw);
      if (!key) continue;
      const outcome = keep(raw);
      found.set(keySegment(key), outcome);
      full ||= outcome.kind === "oversized";
    }
    stopped = full && !last;
    return !stopped;
  };

  const outcomes: (LoadOutcome | Oversized)[] = [];
  for (const part of splitBySize(addresses, ({ uri }) => uri.length, MAX_QUERY_BYTES, MAX_QUERY_KEYS)) {
    const ids = part.map(({ key }) => idValue(key));
    // The collection's own collation lets its index serve. That may find another key's document, which no address claims.
    const query = {
      find: call.collection,
      // The server answers a lone `_id` without planning a query.
      filter: { _id: ids.length === 1 ? ids[0] : { $in: ids } },
      batchSize: ids.length + 1,
    };
    const failure = stopped ? undefined : await call.read(query, take);
    const missing = failure ? failed(failure) : stopped ? UNREACHED : ABSENT;
    for (const { key } of part) outcomes.push((found.size > 0 && found.get(keySegment(key))) || missing);
  }
  return outcomes;
}

export function idValue(key: Key): unknown {
  switch (key.kind) {
    case "string":
      return key.text;
    case "int64":
      return Long.fromBigInt(key.value);
    case "bytes":
      return new Binary(key.bytes);
    case "opaque":
      return key.type === OBJECT_ID_TYPE ? new ObjectId(key.bytes) : treeOf(idDocument(key)).get("_id");
  }
}

export function keyOfStored(document: Buffer): Key | undefined {
  const key = keyOfId(idOf(document));
  return key instanceof Failure ? undefined : key;
}

function failed(failure: Failure): LoadOutcome {
  return { kind: failure.retryable ? "unavailable" : "rejected", failure };
}
