import { BSON } from "mongodb";
import { type Address, addressOf, MAX_URI_BYTES } from "../../model/address.js";
import * as Bson from "../../model/codec/bson-types.js";
import { validateBson } from "../../model/codec/bson-validator.js";
import { BsonWalker } from "../../model/codec/bson-walker.js";
import { ByteWriter } from "../../model/codec/byte-writer.js";
import { Failure, invalid } from "../../model/failure.js";
import type { ScanPage } from "../store.js";
import { keyOfStored } from "./document-reads.js";
import type { MongoCall } from "./mongo-call.js";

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
