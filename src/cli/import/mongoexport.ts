// What `mongoexport` writes: Extended JSON, or CSV in which a few types have a spelling and the rest are bare text.

import * as Bson from "../../model/codec/bson-types.js";
import { findElement } from "../../model/codec/bson-walker.js";
import { withoutField } from "../../model/codec/document-rewrite.js";
import { documentFromJson } from "../../model/codec/json-reader.js";
import { documentToJson } from "../../model/codec/json-writer.js";
import { toPlainJson } from "../../model/codec/plain-json.js";
import { parseRfc3339 } from "../../model/codec/rfc3339.js";
import { idFromJson } from "../../model/document-id.js";
import { DEFAULT_METADATA_FIELD, type Document } from "../../model/document.js";
import { Failure, invalid } from "../../model/failure.js";
import { decoded } from "./csv-records.js";

export const OBJECT_ID_CELL = /^ObjectId\(([0-9a-f]{24})\)$/;
const DATETIME_CELL = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$/;

export const WAS_DELETED = invalid("The row is what a Delete in progress had left, and no document");

/** The Extended JSON of a cell that is an ObjectId, a datetime, an array or an object. */
export function typedCell(text: string): string | undefined {
  const hex = OBJECT_ID_CELL.exec(text)?.[1];
  if (hex !== undefined) return `{"$oid":"${hex}"}`;
  if (DATETIME_CELL.test(text) && parseRfc3339(text) !== undefined) return `{"$date":"${text}"}`;
  return /^[[{]/.test(text) && !(idFromJson(decoded(text)) instanceof Failure) ? text : undefined;
}

/** Without the metadata of a collection that Sluice wrote: its marks say nothing of the copy. */
export function readMongoRow(json: Buffer): Document | Failure {
  const row = documentFromJson(json, "bson");
  if (row instanceof Failure) return row;
  const metadata = findElement(row, DEFAULT_METADATA_FIELD);
  if (metadata?.type === Bson.OBJECT && findElement(row, "deleted", metadata.valueStart)) return WAS_DELETED;
  return metadata ? withoutField(row, DEFAULT_METADATA_FIELD) : row;
}

/** As a feed into a search Store converts it, so that one can take over from the import. */
export function asPlainJson(row: Document, dropsId: boolean): string | Failure {
  const plain = toPlainJson(dropsId ? withoutField(row, "_id") : row);
  return plain instanceof Failure ? plain : documentToJson(plain, "json");
}
