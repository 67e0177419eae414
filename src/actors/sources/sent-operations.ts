import type { RouteOutput } from "../../lua/routing.js";
import type { Address } from "../../model/address.js";
import { int32At } from "../../model/codec/bson-walker.js";
import { ByteWriter } from "../../model/codec/byte-writer.js";
import type { SpeltOperation } from "../../model/effects.js";
import { Failure, tooLarge } from "../../model/failure.js";
import type { Action, Operation, Program } from "../../model/operation.js";

export const MAX_OPERATIONS = 10_000;
export const MAX_RECORD_BYTES = 32 * 1024 * 1024;
/** A batch ends with the record that takes it past this. */
const BATCH_BYTES = 512 * 1024;
/** An operation's cells in the columns, and an address if it is the first to have that. */
const OPERATION_BYTES = 200;

const TOO_MANY = tooLarge(`a record may give at most ${MAX_OPERATIONS} operations`);
const TOO_LARGE = tooLarge(`the operations of one record may come to at most ${MAX_RECORD_BYTES} bytes`);

/** What a route has sent for one batch, in columns. */
export class SentOperations implements RouteOutput {
  count = 0;
  readonly #check: (spelt: SpeltOperation) => Operation | Failure;
  readonly #addresses: Address[] = [];
  /** A Merge's is its program. */
  readonly #actions: (Exclude<Action, "merge"> | Program)[] = [];
  /** Where each document starts, and the last one ends. */
  readonly #starts = [0];
  /** What the operations before each weigh, and all of them. */
  readonly #weights = [0];
  readonly #documents = new ByteWriter();
  #recordFrom = 0;

  constructor(check: (spelt: SpeltOperation) => Operation | Failure) {
    this.#check = check;
  }

  get bytes(): number {
    return this.#weights[this.count] ?? 0;
  }

  get isFull(): boolean {
    return this.bytes >= BATCH_BYTES;
  }

  beginAt(count: number): void {
    this.count = this.#recordFrom = count;
  }

  add(spelt: SpeltOperation): Failure | undefined {
    const index = this.count;
    if (index - this.#recordFrom === MAX_OPERATIONS) return TOO_MANY;
    const operation = this.#check(spelt);
    if (operation instanceof Failure) return operation;
    const document = operation.action === "delete" ? undefined : operation.document;
    const weight = this.bytes + OPERATION_BYTES + 2 * spelt.uri.length + (document?.length ?? 0);
    if (weight - (this.#weights[this.#recordFrom] ?? 0) > MAX_RECORD_BYTES) return TOO_LARGE;
    this.#documents.length = this.#starts[index] ?? 0;
    if (document) this.#documents.copy(document);
    this.#addresses[index] = operation.address;
    this.#actions[index] = operation.action === "merge" ? operation.program : operation.action;
    this.#starts[index + 1] = this.#documents.length;
    this.#weights[index + 1] = weight;
    this.count++;
    return undefined;
  }

  addressAt(index: number): Address {
    return this.#addresses[index] as Address;
  }

  /** Its document is a view of the batch's memory. */
  at(index: number): Operation {
    const address = this.addressAt(index);
    const action = this.#actions[index] ?? "delete";
    if (action === "delete") return { action, address, returnDocument: false };
    const { bytes } = this.#documents;
    const start = this.#starts[index] ?? 0;
    const document = bytes.subarray(start, start + int32At(bytes, start));
    return typeof action === "string"
      ? { action, address, returnDocument: false, document }
      : { action: "merge", address, returnDocument: false, document, program: action };
  }
}
