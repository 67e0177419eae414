import type { Address } from "./address.js";
import type { Document } from "./document.js";
import { Failure } from "./failure.js";
import { parseRecordValue } from "./operation-reader.js";
import type { Put } from "./operation.js";
import type { RequestContext } from "./request-context.js";

/**
 * A record's Upsert that has passed validation, and keeps no document while it waits. On a busy address most are
 * replaced by the next before anything looks at them. The others are read from their record again.
 */
export class DeferredUpsert implements Put {
  readonly action = "upsert";
  readonly returnDocument = false;
  readonly address: Address;
  readonly deferredBytes: number;
  readonly #context: RequestContext;
  /** The record's value, until the document has been read from it. */
  #bytes: Buffer;
  #isRead = false;

  constructor(validated: Put, value: Buffer, context: RequestContext) {
    this.address = validated.address;
    this.deferredBytes = validated.document.length;
    this.#context = context;
    this.#bytes = value;
  }

  get document(): Document {
    this.read();
    return this.#bytes;
  }

  /** Lets go of the record. */
  read(): void {
    if (this.#isRead) return;
    const { operation } = parseRecordValue(this.#bytes, this.address, this.#context);
    if (operation instanceof Failure || operation.action !== "upsert")
      throw new Error("A record was read differently the second time");
    this.#bytes = operation.document;
    this.#isRead = true;
  }
}
