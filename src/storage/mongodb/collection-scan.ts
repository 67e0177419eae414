import { type Address, keySegment, MAX_URI_BYTES, SCHEME, type StorePath } from "../../model/address.js";
import { Failure } from "../../model/failure.js";
import type { ScanPage } from "../store.js";
import { keyOfStored } from "./document-reads.js";
import { beyond } from "./id-seek.js";
import type { MongoCall } from "./mongo-call.js";
import { idOf } from "./stored-form.js";

/** The cursor is the last `_id`, as a document in base64url. */
export async function scanKeys(
  call: MongoCall,
  path: StorePath,
  cursor: string | undefined,
  limit: number,
): Promise<ScanPage | Failure> {
  const filter = beyond(cursor === undefined ? undefined : Buffer.from(cursor, "base64url"));
  if (filter instanceof Failure) return filter;
  const ids = await call.find({ filter, projection: { _id: 1 }, sort: { _id: 1 }, limit });
  if (ids instanceof Failure) return ids;
  const addresses = ids.flatMap((id) => addressOfStored(path, id) ?? []);
  const next = ids.length === limit ? ids.at(-1)?.toString("base64url") : undefined;
  return { addresses, skipped: ids.length - addresses.length, cursor: next };
}

/** Undefined where no address spells the `_id`, or a view has given a document that does not start with one. */
export function addressOfStored({ store, path, segments }: StorePath, document: Buffer): Address | undefined {
  const key = idOf(document).nameIs("_id") ? keyOfStored(document) : undefined;
  if (!key) return undefined;
  const uri = `${SCHEME}${store}/${path}/${keySegment(key)}`;
  return uri.length <= MAX_URI_BYTES ? { uri, store, path, segments, key } : undefined;
}
