// What `elasticdump --type=data` writes: a search hit on each line.

import type { Key } from "../../model/address.js";
import * as Bson from "../../model/codec/bson-types.js";
import { findElement } from "../../model/codec/bson-walker.js";
import { documentToJson } from "../../model/codec/json-writer.js";
import { DEFAULT_METADATA_FIELD, type Document } from "../../model/document.js";
import { Failure, invalid } from "../../model/failure.js";
import { keyOfSearchId } from "../../storage/search/search-names.js";
import { SourceCodec } from "../../storage/search/source-codec.js";
import { WAS_DELETED } from "./mongoexport.js";

export interface Hit {
  readonly index: string | undefined;
  /** The one that its `_id` has in a search Store. */
  readonly key: Key;
  /** For a template: the fields of `_source`, and then the hit's own. */
  readonly fields: Document;
  readonly json: string;
}

const NO_HIT = invalid(
  'The row has no "_id" and "_source", as those of elasticdump --type=data have. Import takes no mappings, settings or aliases',
);

const codec = new SourceCodec(DEFAULT_METADATA_FIELD);

export function isHit(row: Document): boolean {
  return findElement(row, "_id")?.type === Bson.STRING && findElement(row, "_source")?.type === Bson.OBJECT;
}

export function readHit(row: Document): Hit | Failure {
  const [id, index, given] = ["_id", "_index", "_source"].map((name) => findElement(row, name));
  if (!id || !given || !isHit(row)) return NO_HIT;
  const source = withoutMetadata(given.value());
  if (source instanceof Failure) return source;
  const fields = Buffer.concat([source.subarray(0, -1), row.subarray(4)]);
  fields.writeInt32LE(fields.length);
  return {
    index: index?.type === Bson.STRING ? index.string() : undefined,
    key: keyOfSearchId(id.string()) ?? { kind: "string", text: id.string() },
    fields,
    // The escape keeps a MongoDB Store from taking a field such as `$date` for Extended JSON.
    json: documentToJson(source, "json").replaceAll('{"$', '{"\\u0024'),
  };
}

/** The marks of an index that Sluice wrote say nothing of the copy. */
function withoutMetadata(source: Document): Document | Failure {
  if (!findElement(source, codec.field)) return source;
  const stored = codec.decode(Buffer.from(documentToJson(source, "json")), "");
  if (stored instanceof Failure) return stored;
  return stored.metadata?.deleted ? WAS_DELETED : stored.document;
}
