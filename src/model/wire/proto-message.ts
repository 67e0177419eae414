import { isUtf8 } from "node:buffer";
import protobuf from "protobufjs/minimal.js";
import { BadInput } from "../codec/bad-input.js";

const VARINT = 0;
const DELIMITED = 2;
/** No message of Sink's has a higher one. */
const MAX_FIELD = 7;
/** Protobuf merges the occurrences of a message field. No encoder writes more than one. */
const MAX_OCCURRENCES = 16;
const NO_BYTES = Buffer.alloc(0);

/**
 * One Protobuf message, read by field number. A generated decoder makes an object of every two bytes of a list before
 * any limit can be checked. This one counts the items first, and leaves each where it lies until it is asked for.
 * Bytes that are no Protobuf throw a `BadInput`.
 */
export class ProtoMessage {
  readonly #bytes: Buffer;
  /** Three for each field: how often it occurs, and where its last occurrence starts and ends, or its value and -1. */
  readonly #fields = new Array<number>(3 * (MAX_FIELD + 1)).fill(0);

  constructor(bytes: Buffer) {
    const fields = this.#fields;
    this.#bytes = bytes;
    walk(bytes, (field, start, end) => {
      fields[3 * field] = (fields[3 * field] ?? 0) + 1;
      fields[3 * field + 1] = start;
      fields[3 * field + 2] = end;
    });
  }

  count(field: number): number {
    return this.#fields[3 * field] ?? 0;
  }

  /** An enum, a bool or a uint32. */
  number(field: number): number {
    if (this.count(field) > 0 && this.#end(field) >= 0) throw malformed(`field ${field} must be a number`);
    return this.#fields[3 * field + 1] ?? 0;
  }

  /** Not a copy. */
  bytes(field: number): Buffer {
    if (this.count(field) === 0) return NO_BYTES;
    return this.#slice(field, this.#fields[3 * field + 1] ?? 0, this.#end(field));
  }

  text(field: number): string {
    const bytes = this.bytes(field);
    const text = bytes.toString();
    if (text.includes("\ufffd") && !isUtf8(bytes)) throw malformed(`field ${field} is not UTF-8`);
    return text;
  }

  /** One that is absent reads as an empty one. */
  message(field: number): ProtoMessage {
    const count = this.count(field);
    if (count > MAX_OCCURRENCES) throw malformed(`field ${field} occurs ${count} times`);
    return new ProtoMessage(count > 1 ? Buffer.concat(this.list(field)) : this.bytes(field));
  }

  /** Check `count` first. */
  list(wanted: number): Buffer[] {
    if (this.count(wanted) <= 1) return this.count(wanted) === 0 ? [] : [this.bytes(wanted)];
    const items: Buffer[] = [];
    walk(this.#bytes, (field, start, end) => {
      if (field === wanted) items.push(this.#slice(field, start, end));
    });
    return items;
  }

  /** Of two fields of a oneof, the one that counts. */
  later(one: number, other: number): number | undefined {
    if (this.count(one) + this.count(other) === 0) return undefined;
    return this.#end(one) > this.#end(other) ? one : other;
  }

  #end(field: number): number {
    return this.#fields[3 * field + 2] ?? 0;
  }

  #slice(field: number, start: number, end: number): Buffer {
    if (end < 0) throw malformed(`field ${field} must not be a number`);
    return this.#bytes.subarray(start, end);
  }
}

function walk(bytes: Buffer, visit: (field: number, start: number, end: number) => void): void {
  const reader = new protobuf.Reader(bytes);
  try {
    while (reader.pos < reader.len) {
      const tag = reader.uint32();
      const field = tag >>> 3;
      const type = tag & 7;
      if (field === 0) throw new Error("a field has the number 0");
      if (field > MAX_FIELD || (type !== VARINT && type !== DELIMITED)) {
        reader.skipType(type);
      } else if (type === VARINT) {
        visit(field, reader.uint32(), -1);
      } else {
        const length = reader.uint32();
        reader.skip(length);
        visit(field, reader.pos - length, reader.pos);
      }
    }
  } catch (error) {
    throw error instanceof BadInput ? error : malformed((error as Error).message);
  }
}

function malformed(reason: string): BadInput {
  return new BadInput(`The message is not valid Protobuf: ${reason}`, "syntax");
}
