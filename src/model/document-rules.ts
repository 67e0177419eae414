import { type Key, keySegment } from "./address.js";
import { BadInput, tooBig } from "./codec/bad-input.js";
import { BsonWalker, findElement } from "./codec/bson-walker.js";
import { ByteWriter } from "./codec/byte-writer.js";
import { reused } from "./codec/reused.js";
import { withoutField } from "./codec/document-rewrite.js";
import { canBeId, isValueKey, writeIdElement } from "./document-id.js";
import type { Document, DocumentRules } from "./document.js";
import { Failure, invalid } from "./failure.js";
import { valueToJson } from "./codec/json-writer.js";
import { equalsKey, spellsKey } from "./key-spelling.js";
import { quote } from "./quote.js";

export const NO_ID = invalid(
  "MongoDB has no _id for this o: key; write oid: for an ObjectId, uuid: for a UUID, or id: for any other value",
);

const scratch = reused(new ByteWriter(16 * 1024));

/**
 * The document as it is stored: in the `bson` dialect, with the key as its first field. Depth is the reader's check.
 * A `borrowed` one holds only until the next call.
 */
export function preparePut(
  given: Document,
  key: Key,
  rules: DocumentRules,
  borrowed = false,
): Document | Failure {
  const document = withoutOwnKey(given, key, rules);
  const id = checkFields(document, key, rules);
  if (id instanceof Failure) return id;
  if (rules.dialect === "json") return document;
  const start = scratch.open();
  // Such a key does not say which types its numbers have, and the document does.
  if (id !== undefined && isValueKey(key) && equalsKey(id, key)) scratch.copy(document, id.start, id.end);
  else writeIdElement(scratch, key);
  scratch.copy(document, 4, id?.start ?? document.length - 1);
  if (id !== undefined) scratch.copy(document, id.end, document.length - 1);
  scratch.close(start);
  const prepared = borrowed ? scratch.lend() : scratch.take();
  return checkSize(prepared, rules) ?? prepared;
}

/** What a Merge's program is given. It is not stored, so it may have any field: the rules hold for the result. */
export function prepareMergeInput(document: Document, key: Key, rules: DocumentRules): Document | Failure {
  if (rules.dialect === "bson" && !canBeId(key)) return NO_ID;
  return checkSize(document, rules) ?? document;
}

/** A Merge's result, or why it cannot be stored: its size, a reserved field, or an `_id` that is not the key. */
export function checkMergeResult(result: Document, key: Key, rules: DocumentRules): Document | Failure {
  const document = withoutOwnKey(result, key, rules);
  const id = checkFields(document, key, rules);
  return id instanceof Failure ? id : document;
}

/** A Store that reserves the name `_id` keeps the key beside the document, so one that only repeats it loses nothing. */
function withoutOwnKey(document: Document, key: Key, rules: DocumentRules): Document {
  const id = rules.reservedFields.includes("_id") ? findElement(document, "_id") : undefined;
  return id && spellsKey(id, key, rules.dialect) ? withoutField(document, "_id") : document;
}

/** Returns the document's `_id`, which stands for the key. */
function checkFields(document: Document, key: Key, rules: DocumentRules): BsonWalker | Failure | undefined {
  const hasId = rules.dialect === "bson";
  if (hasId && !canBeId(key)) return NO_ID;
  let id;
  for (const field = new BsonWalker(document); field.next();) {
    for (const name of rules.reservedFields) {
      if (!field.nameIs(name)) continue;
      return name === "_id" && !spellsKey(field, key, rules.dialect)
        ? notTheKey(field, key, rules)
        : invalid(`Field ${quote(name)} is reserved in this Store; rename it or leave it out`);
    }
    if (!hasId || !field.nameIs("_id")) continue;
    if (!spellsKey(field, key, "bson")) return notTheKey(field, key, rules);
    // A walker starts four bytes before the first element that it reads.
    id = new BsonWalker(document, field.start - 4);
    id.next();
  }
  return checkSize(document, rules) ?? id;
}

function notTheKey({ bytes, type, valueStart }: BsonWalker, key: Key, { dialect }: DocumentRules): Failure {
  const text = valueToJson(bytes, type, valueStart, dialect).slice(0, 80);
  return invalid(
    `Field "_id" is ${text}, but the address has the key ${quote(keySegment(key))}; make them equal or leave _id out`,
  );
}

function checkSize(document: Document, rules: DocumentRules): Failure | undefined {
  return document.length > rules.maxBytes ? BadInput.failure(tooBig(rules.maxBytes)) : undefined;
}
