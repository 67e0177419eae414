import { BadInput } from "./bad-input.js";
import { ARRAY, OBJECT } from "./bson-types.js";
import { BsonWalker } from "./bson-walker.js";
import { ByteWriter } from "./byte-writer.js";
import { reused } from "./reused.js";
import type { Document } from "../document.js";
import type { Failure } from "../failure.js";

/** Writes a new value for the element and returns its type, or undefined to keep the value. It may throw BadInput. */
type Rewrite = (out: ByteWriter, element: BsonWalker) => number | undefined;

const scratch = reused(new ByteWriter());

export function withoutField(document: Document, name: string): Document {
  const start = scratch.open();
  for (const field = new BsonWalker(document); field.next();) {
    if (!field.nameIs(name)) scratch.copy(document, field.start, field.end);
  }
  scratch.close(start);
  return scratch.take();
}

/** A copy of the document in which `rewrite` has been offered every element, at every level. */
export function rewriteValues(document: Document, rewrite: Rewrite): Document | Failure {
  try {
    writeMembers(scratch, document, 0, rewrite);
    return scratch.take();
  } catch (error) {
    scratch.reset();
    return BadInput.failure(error);
  }
}

function writeMembers(out: ByteWriter, bytes: Buffer, documentStart: number, rewrite: Rewrite): void {
  const start = out.open();
  for (const element = new BsonWalker(bytes, documentStart); element.next();) {
    const { type, valueStart } = element;
    const typeAt = out.length;
    out.copy(bytes, element.start, valueStart);
    try {
      const newType = rewrite(out, element);
      if (newType !== undefined) out.bytes[typeAt] = newType;
      else if (type === OBJECT || type === ARRAY) writeMembers(out, bytes, valueStart, rewrite);
      else out.copy(bytes, valueStart, element.end);
    } catch (error) {
      throw BadInput.within(error, element.name());
    }
  }
  out.close(start);
}
