import * as Bson from "../../model/codec/bson-types.js";
import type { ByteWriter } from "../../model/codec/byte-writer.js";
import { bsonTemplate, type Hole, type Shape } from "./bson-template.js";
import type { Statement } from "./bulk-write.js";
import { SIMPLE_COLLATION } from "./mongo-call.js";
import { idOf, writeRevision } from "./stored-form.js";

/** A stored document as it was read, and as it is to be. */
export interface Change {
  readonly before: Buffer;
  readonly after: Buffer;
}

interface Overwrite {
  readonly document: Buffer;
  readonly revision: Buffer;
}

/** A bulk reply has only totals, and errors by item. So a failed condition raises one: no object is an integer. */
export const RAISE_CONFLICT = { $toInt: "$$ROOT" };

const OVERHEAD_BYTES = 400;

function writeId(out: ByteWriter, name: Buffer | number, document: Buffer): void {
  const id = idOf(document);
  writeHead(out, id.type, name);
  out.copy(document, id.valueStart, id.end);
}

function writeDocument(out: ByteWriter, name: Buffer | number, document: Buffer): void {
  writeHead(out, Bson.OBJECT, name);
  out.copy(document);
}

function writeHead(out: ByteWriter, type: number, name: Buffer | number): void {
  if (typeof name === "number") return out.item(type, name);
  out.byte(type);
  out.copy(name);
}

function listOf(write: (out: ByteWriter, index: number, change: Change) => void): Hole<readonly Change[]> {
  return (out, name, changes) => {
    writeHead(out, Bson.ARRAY, name);
    const start = out.open();
    changes.forEach((change, index) => write(out, index, change));
    out.close(start);
  };
}

/** A pipeline, unlike a plain replacement, takes a `$set` key in a literal for data. */
function becomes<T>(newRoot: Shape<T>): Shape<T> {
  return [{ $replaceRoot: { newRoot } }];
}

const changedId: Hole<Change> = (out, name, { before }) => writeId(out, name, before);
const before: Hole<Change> = (out, name, change) => writeDocument(out, name, change.before);
const after: Hole<Change> = (out, name, change) => writeDocument(out, name, change.after);

const ids = listOf((out, index, change) => writeId(out, index, change.before));
const befores = listOf((out, index, change) => writeDocument(out, index, change.before));
const afters = listOf((out, index, change) => writeDocument(out, index, change.after));
/** The entry of a list that belongs to the document at hand. */
const own = (list: Hole<readonly Change[]>): Shape<readonly Change[]> => ({
  $arrayElemAt: [{ $literal: list }, { $indexOfArray: [{ $literal: ids }, "$_id"] }],
});
const replaceGroup = bsonTemplate({
  q: { _id: { $in: ids }, $expr: { $eq: ["$$ROOT", own(befores)] } },
  u: becomes(own(afters)),
  multi: true,
  collation: SIMPLE_COLLATION,
});

/** At least what a change adds to a statement, in which its `_id` stands three more times. */
export function changeBytes({ before, after }: Change): number {
  return before.length + after.length + 3 * idOf(before).end + 32;
}

export function insertStatement(stored: Buffer): Statement {
  return { verb: "insert", bytes: stored.length, encode: (out) => out.copy(stored), version: stored };
}

/** One statement for many replaces. It leaves a changed document alone, and tells only how many it replaced. */
export function groupStatement(changes: readonly Change[]): Statement {
  const bytes = changes.reduce((sum, change) => sum + changeBytes(change), OVERHEAD_BYTES);
  return { verb: "update", bytes, encode: (out) => replaceGroup(out, changes) };
}

/** The statements that find one document by its `_id`. `checked`: a transaction has compared the document already. */
export interface KeyedStatements {
  replace(change: Change, checked?: boolean): Statement;
  remove(stored: Buffer, checked?: boolean): Statement;
  /** Keeps the stored `_id` and marks without reading them. */
  overwrite(overwrite: Overwrite): Statement;
}

/**
 * `collated` ones run under the collection's own collation, which its `_id` index needs. That may hold "a" and "A"
 * equal, so they also compare hashes, which go by a string's bytes. A hash alone would miss a number's fraction.
 */
export function keyedStatements(metadataField: string, collated: boolean): KeyedStatements {
  const collation: Record<string, typeof SIMPLE_COLLATION> = collated ? {} : { collation: SIMPLE_COLLATION };
  const equals = <T>(field: string, value: Hole<T>): Shape<T> => {
    if (!collated) return { $eq: [field, { $literal: value }] };
    const pair = [field, "$$value"];
    const hashes = pair.map((each) => ({ $toHashedIndexKey: each }));
    return { $let: { vars: { value: { $literal: value } }, in: { $and: [{ $eq: pair }, { $eq: hashes }] } } };
  };

  // The upsert never inserts. It makes a vanished document fail the condition, as a changed one does.
  const conditionalReplace = (filter: Record<string, null>) => {
    const u = becomes({ $cond: [equals("$$ROOT", before), { $literal: after }, RAISE_CONFLICT] });
    return bsonTemplate({ q: { _id: changedId, ...filter }, u, upsert: true, ...collation });
  };
  const replace = conditionalReplace({});
  // An upsert starts from its filter's fields. With `_id` alone, that would equal a document that has nothing else.
  const replaceBare = conditionalReplace({ absent: null });
  const replaceChecked = bsonTemplate({
    q: { _id: changedId },
    u: becomes({ $literal: after }),
    ...collation,
  });

  // Where no index serves the filter, it also meets other documents, and those must raise nothing.
  const raiseIfOwn: Shape<Buffer> = {
    $cond: [{ $eq: ["$_id", { $literal: writeId }] }, RAISE_CONFLICT, false],
  };
  const remove = bsonTemplate<Buffer>({
    q: { _id: writeId, $expr: { $cond: [equals("$$ROOT", writeDocument), true, raiseIfOwn] } },
    limit: 1,
    ...collation,
  });
  const removeChecked = bsonTemplate<Buffer>({ q: { _id: writeId }, limit: 1, ...collation });

  const id: Hole<Overwrite> = (out, name, { document }) => writeId(out, name, document);
  const content: Hole<Overwrite> = (out, name, { document }) => writeDocument(out, name, document);
  const revision: Hole<Overwrite> = (out, _, overwrite) => writeRevision(out, overwrite.revision);
  // The filter may find the document of another key. Changing its `_id` makes the server refuse the write.
  const _id = collated ? { $cond: [equals("$_id", id), "$_id", { $literal: id }] } : "$_id";
  const kept = { _id, [metadataField]: { revision, marks: `$${metadataField}.marks` } };
  const u = becomes({ $mergeObjects: [{ $literal: content }, kept] });
  const overwrite = bsonTemplate({ q: { _id: id }, u, upsert: true, ...collation });

  return {
    replace(change, checked = false) {
      const bare = idOf(change.before).end === change.before.length - 1;
      const template = checked ? replaceChecked : bare ? replaceBare : replace;
      const bytes = (checked ? change.after.length : changeBytes(change)) + OVERHEAD_BYTES;
      return { verb: "update", bytes, encode: (out) => template(out, change), version: change.after };
    },
    remove(stored, checked = false) {
      const bytes = (checked ? 0 : stored.length) + 2 * idOf(stored).end + OVERHEAD_BYTES;
      return { verb: "delete", bytes, encode: (out) => (checked ? removeChecked : remove)(out, stored) };
    },
    overwrite(input) {
      const bytes = input.document.length + 3 * idOf(input.document).end + OVERHEAD_BYTES;
      return { verb: "update", bytes, encode: (out) => overwrite(out, input) };
    },
  };
}
