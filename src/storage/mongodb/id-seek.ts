// A scan goes on from the last `_id` that it saw, which it keeps as a document with that one field.

import { validateBson } from "../../model/codec/bson-validator.js";
import { findElement } from "../../model/codec/bson-walker.js";
import { ByteWriter } from "../../model/codec/byte-writer.js";
import { type Failure, invalid } from "../../model/failure.js";
import { treeOf } from "./bson-tree.js";

/** Undefined for a document without an `_id`, which a view can give. */
export function positionOf(document: Buffer): Buffer | undefined {
  const id = findElement(document, "_id");
  if (!id) return undefined;
  const out = new ByteWriter(id.end - id.start + 5);
  const start = out.open();
  out.copy(document, id.start, id.end);
  out.close(start);
  return out.take();
}

/** The filter for what comes after a position. Unlike a plain `$gt`, it goes on from one type of `_id` to the next. */
export function beyond(position: Buffer | undefined, descending = false): object | Failure {
  if (position === undefined) return {};
  const id = validateBson(position, "bson") ? undefined : treeOf(position).get("_id");
  if (id === undefined) return invalid("The cursor is not one that this Store gave");
  return { $expr: { [descending ? "$lt" : "$gt"]: ["$_id", { $literal: id }] } };
}
