import * as Bson from "../../model/codec/bson-types.js";
import { BsonWalker, findElement, firstElement, int32At, numberAt } from "../../model/codec/bson-walker.js";
import { ByteWriter, copyOf } from "../../model/codec/byte-writer.js";
import { reused } from "../../model/codec/reused.js";
import type { Document } from "../../model/document.js";
import { type Failure, invalid, unavailable } from "../../model/failure.js";
import { quote } from "../../model/quote.js";
import type { Metadata, Stored } from "../store.js";

export const MAX_DOCUMENT_BYTES = 16 * 1024 * 1024;
const REVISION_BYTES = 16;

const scratch = reused(new ByteWriter(16 * 1024));

/**
 * The bytes that MongoDB will hold, which are also their version: the document, then the metadata field.
 * Over a stored document it keeps that one's `_id`, whose numbers may be of other types.
 */
export function toStored(document: Document, field: string, metadata: Metadata, over?: Buffer): Buffer {
  const out = scratch;
  const start = out.open();
  if (over && (over[4] !== document[4] || hasManyForms(document[4]))) {
    const id = idOf(over);
    out.copy(over, id.start, id.end);
    out.copy(document, idOf(document).end, document.length - 1);
  } else {
    out.copy(document, 4, document.length - 1);
  }
  out.element(Bson.OBJECT, field);
  const inner = out.open();
  writeRevision(out, metadata.revision);
  if (metadata.marks !== undefined) {
    out.element(Bson.STRING, "marks");
    out.string(metadata.marks);
  }
  if (metadata.born !== undefined) {
    out.element(Bson.INT64, "born");
    out.int64(metadata.born);
  }
  if (metadata.deleted) {
    out.element(Bson.BOOLEAN, "deleted");
    out.byte(1);
  }
  out.close(inner);
  out.close(start);
  return out.take();
}

/** Equal values of these types can differ in their bytes. */
function hasManyForms(type: number | undefined): boolean {
  return type !== Bson.STRING && type !== Bson.INT64 && type !== Bson.OBJECT_ID;
}

export function writeRevision(out: ByteWriter, revision: Buffer): void {
  out.element(Bson.BINARY, "revision");
  out.binary(revision);
}

/** Copies out of `raw`, which is a slice of a whole reply. The metadata field may stand anywhere. */
export function fromStored(raw: Buffer, field: string): Stored | Failure {
  const version = copyOf(raw, 0, raw.length);
  const element = findElement(version, field);
  if (!element) return { document: version, metadata: undefined, version };
  if (element.type !== Bson.OBJECT) {
    return invalid(
      `The stored document has a field ${quote(field)} that Sluice did not write: remove it, or give the Store another metadata field`,
    );
  }
  const document = Buffer.allocUnsafe(version.length - (element.end - element.start));
  version.copy(document, 0, 0, element.start);
  version.copy(document, element.start, element.end);
  document.writeInt32LE(document.length);

  let revision, marks, born, deleted: true | undefined;
  for (const item = new BsonWalker(version, element.valueStart); item.next();) {
    const { type, valueStart } = item;
    if (type === Bson.BINARY && item.nameIs("revision") && int32At(version, valueStart) === REVISION_BYTES) {
      revision = version.subarray(valueStart + 5, item.end);
    } else if (type === Bson.STRING && item.nameIs("marks")) marks = item.string();
    else if (item.nameIs("born")) born = numberAt(item);
    else if (type === Bson.BOOLEAN && item.nameIs("deleted"))
      deleted = version[valueStart] === 1 || undefined;
    else if (item.nameIs("format") && numberAt(item) !== 1)
      return laterFormat(`The document's ${field}`, numberAt(item));
  }
  return { document, metadata: revision && { revision, marks, born, deleted }, version };
}

/** The filter that leaves flagged documents out. */
export function notFlagged(field: string): Record<string, unknown> {
  return { [`${field}.deleted`]: { $ne: true } };
}

/** Retryable, since a newer process can read it: nothing is wrong with the operation. */
export function laterFormat(what: string, format: number | undefined): Failure {
  return unavailable(
    `${what} has format ${format ?? "unknown"}, and this Sluice reads format 1; upgrade Sluice`,
  );
}

/** A walker that stands on the first field, which MongoDB and Sluice both make `_id`. */
export const idOf = firstElement;
