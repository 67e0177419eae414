import type { Address } from "../address.js";
import type { Document } from "../document.js";
import { Failure } from "../failure.js";
import { parseRecordValue } from "../wire/operation-reader.js";
import type { Put } from "../operation.js";
import type { RequestContext } from "../wire/request-context.js";

/**
 * A record's Upsert that has passed validation, and keeps no document while it waits. On a busy address most are
 * replaced by the next before anything looks at them. The others are read from their record again.
 */
export class DeferredUpsert implements Put {
  readonly action = "upsert";
  readonly returnDocument = false;
  readonly deferred = true;
  readonly address: Address;
  readonly #context: RequestContext;
  /** The record's value, until the document has been read from it. */
  #bytes: Buffer;
  #isRead = false;

  constructor(address: Address, value: Buffer, context: RequestContext) {
    this.address = address;
    this.#context = context;
    this.#bytes = value;
  }

  get document(): Document {
    if (this.#isRead) return this.#bytes;
    const { operation } = parseRecordValue(this.#bytes, this.address, this.#context);
    if (operation instanceof Failure || operation.action !== "upsert")
      throw new Error("A record was read differently the second time");
    this.#isRead = true;
    return (this.#bytes = operation.document);
  }

  /** Takes a copy of the record's value in place of the original. */
  moveTo(value: Buffer): void {
    if (!this.#isRead) this.#bytes = value;
  }
}
