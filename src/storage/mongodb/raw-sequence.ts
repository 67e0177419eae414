import { createRequire } from "node:module";

interface DocumentSequence {
  push(document: object, bytes: Uint8Array): number;
  toBin(): Uint8Array;
}

// The driver has no public way to send BSON that is already encoded, and decoding documents only for it to
// encode them again would cost more than all the rest of a commit. So this one class of its own is extended, and never
// changed: package.json pins the driver's version, and every MongoDB test sends through it.
const driver = createRequire(import.meta.url)("mongodb/lib/cmap/commands.js") as {
  DocumentSequence: new (field: string) => DocumentSequence;
};

/** Encoded documents, as the value of a command's array field. */
export class RawSequence extends driver.DocumentSequence {
  /** False while the driver has not begun to put it on a connection, so no server can have seen it. */
  sent = false;

  constructor(field: string, documents: Uint8Array) {
    super(field);
    this.push({}, documents);
  }

  override toBin(): Uint8Array {
    this.sent = true;
    return super.toBin();
  }
}
