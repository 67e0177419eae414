import { type Key, keySegment } from "./address.js";
import { BadInput, tooBig } from "./codec/bad-input.js";
import { BsonWalker } from "./codec/bson-walker.js";
import { ByteWriter } from "./codec/byte-writer.js";
import { canBeId, keyOfId, writeIdElement } from "./document-id.js";
import type { Document, DocumentRules } from "./document.js";
import { Failure, invalid } from "./failure.js";
import { valueToJson } from "./codec/json-writer.js";
import { quote } from "./quote.js";

const scratch = new ByteWriter(16 * 1024);

/**
 * The document as it is stored: in the `bson` dialect, with the key as its first field. Depth is the reader's check.
 * A `borrowed` one holds only until the next call.
 */
export function preparePut(
  document: Document,
  key: Key,
  rules: DocumentRules,
  borrowed = false,
): Document | Failure {
  const id = checkFields(document, key, rules);
  if (id instanceof Failure) return id;
  if (rules.dialect === "json") return document;
  const start = scratch.open();
  writeIdElement(scratch, key);
  scratch.copy(document, 4, id?.start ?? document.length - 1);
  if (id !== undefined) scratch.copy(document, id.end, document.length - 1);
  scratch.close(start);
  const prepared = borrowed ? scratch.lend() : scratch.take();
  return checkSize(prepared, rules) ?? prepared;
}

/** Why the document cannot be a Merge's input: its size, a reserved field, or an `_id` that is not the key. */
export function checkIncoming(document: Document, key: Key, rules: DocumentRules): Failure | undefined {
  const id = checkFields(document, key, rules);
  return id instanceof Failure ? id : undefined;
}

/** Returns where the document has an `_id` that stands for the key. */
function checkFields(
  document: Document,
  key: Key,
  rules: DocumentRules,
): { start: number; end: number } | Failure | undefined {
  const hasId = rules.dialect === "bson";
  if (hasId && !canBeId(key)) return invalid("The only o: key that this Store takes is an ObjectId");
  let id;
  for (const field = new BsonWalker(document); field.next();) {
    for (const name of rules.reservedFields) {
      if (field.nameIs(name))
        return invalid(`Field ${quote(name)} is reserved in this Store; rename it or leave it out`);
    }
    if (!hasId || !field.nameIs("_id")) continue;
    const given = keyOfId(document, field.type, field.valueStart);
    if (given === undefined || keySegment(given) !== keySegment(key)) {
      const text = valueToJson(document, field.type, field.valueStart, "bson").slice(0, 80);
      return invalid(
        `Field "_id" is ${text}, but the address has the key ${quote(keySegment(key))}; make them equal or leave _id out`,
      );
    }
    id = { start: field.start, end: field.end };
  }
  return checkSize(document, rules) ?? id;
}

function checkSize(document: Document, rules: DocumentRules): Failure | undefined {
  return document.length > rules.maxBytes ? BadInput.failure(tooBig(rules.maxBytes)) : undefined;
}
