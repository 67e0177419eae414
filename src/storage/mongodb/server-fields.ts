import { BsonWalker } from "../../model/codec/bson-walker.js";
import type { Document } from "../../model/document.js";
import { type Failure, invalid } from "../../model/failure.js";

// A pipeline update reads these top-level fields of a stored document as the server's own query metadata. A value
// of the wrong type then fails every update of the document, and for `$pt` it aborts mongod (8.0.23, 7.0.34).
const SERVER_FIELDS = new Set([
  ...["$dis", "$indexKey", "$pt", "$randVal", "$score", "$scoreDetails", "$sortKey", "$stream", "$textScore"],
  ...[
    "$searchHighlights",
    "$searchScore",
    "$searchScoreDetails",
    "$searchSequenceToken",
    "$searchSortValues",
  ],
  "$vectorSearchScore",
]);
const DOLLAR = 0x24;

/** Why no pipeline may ever run on this document. `whose` begins the message. */
export function checkServerFields(document: Document, whose: string): Failure | undefined {
  for (const field = new BsonWalker(document); field.next();) {
    if (document[field.start + 1] === DOLLAR && SERVER_FIELDS.has(field.name())) {
      return invalid(`${whose} has a top-level field ${field.name()}, a name that MongoDB keeps for itself`);
    }
  }
  return undefined;
}
