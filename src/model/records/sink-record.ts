// What Sink left on its topics. A record's value is `SNKQ`, a version, a kind, and one operation in Protobuf with its
// whole program. A dead letter is that record again, with headers that say where it lay and why it failed.

import { hash } from "node:crypto";
import { type Address, MAX_URI_BYTES } from "../address.js";
import { BadInput } from "../codec/bad-input.js";
import { Failure, invalid } from "../failure.js";
import type { Operation } from "../operation.js";
import { quote } from "../quote.js";
import { ProtoMessage } from "../wire/proto-message.js";
import type { RequestContext } from "../wire/request-context.js";
import { sinkAddress, sinkDelete, sinkWrite } from "../wire/sink-operation.js";
import type { DeadLetterNote } from "./dead-letter.js";

const MAGIC = Buffer.from("SNKQ").readInt32LE();
const VERSION = 2;
const WRITE = 1;
const DELETE = 2;
const HEAD_BYTES = 6;
const MAX_ERROR_BYTES = 4096;

export function isSinkRecord(value: Buffer): boolean {
  return value.length >= 4 && value.readInt32LE() === MAGIC;
}

/** The address is the value's, as it was for Sink, whatever the record's key says. */
export function readSinkRecord(
  value: Buffer,
  store: string,
  context: RequestContext,
): { readonly address: Address; readonly operation: Operation | Failure } | Failure {
  const [version, kind] = [value[4], value[5]];
  if (version !== VERSION || (kind !== WRITE && kind !== DELETE)) {
    return invalid(
      `The record is Sink's, of version ${version ?? "none"} and kind ${kind ?? "none"}. ` +
        `Sluice reads version ${VERSION}, with kind ${WRITE} or ${DELETE}.`,
    );
  }
  try {
    const message = new ProtoMessage(value.subarray(HEAD_BYTES));
    const address = sinkAddress(message);
    if (address instanceof Failure) return address;
    if (address.store !== store) {
      return invalid(
        `The record is for the Store ${quote(address.store)}, but lies in the Log of ${quote(store)}.`,
      );
    }
    const operation = kind === WRITE ? sinkWrite(message, address, context) : sinkDelete(address, context);
    const returns = !(operation instanceof Failure) && operation.returnDocument;
    return {
      address,
      operation: returns ? invalid("A logged operation cannot return its document.") : operation,
    };
  } catch (error) {
    return BadInput.failure(error);
  }
}

export interface LetterRecord {
  readonly key: Buffer | null;
  readonly value: Buffer | null;
  readonly headers: Readonly<Record<string, Buffer | undefined>>;
  readonly timestampMs: number;
}

/** What Sluice would have noted on a dead letter of Sink's. Undefined for any other record. */
export function noteOfSinkLetter(
  { key, value, headers, timestampMs }: LetterRecord,
  store: string,
): DeadLetterNote | undefined {
  const topic = headers["sink-source-topic"]?.toString();
  const partition = decimal(headers["sink-source-partition"]);
  const offset = decimal(headers["sink-source-offset"]);
  if (topic === undefined || partition === undefined || offset === undefined) return undefined;
  // The value tells two records apart that had one offset in two makings of the topic.
  const identity = `${topic}/${partition}/${offset}/${hash("sha256", value ?? "")}`;
  const timeMs = Math.min(Math.max(0, timestampMs), 8.64e15);
  return {
    id: `sink:${hash("sha256", identity, "base64url").slice(0, 22)}`,
    origin: "log",
    name: store,
    topic,
    partition,
    offset,
    timestamp_ms: timeMs,
    uri: key?.toString("utf8", 0, MAX_URI_BYTES),
    // Sink kept the text of a failure, and not its code.
    code: "INVALID_ARGUMENT",
    message: `Sink: ${headers["sink-error"]?.toString("utf8", 0, MAX_ERROR_BYTES) ?? "no reason given"}`,
    failed_at_ms: timeMs,
  };
}

function decimal(header: Buffer | undefined): number | undefined {
  const text = header?.toString() ?? "";
  return /^\d{1,15}$/.test(text) ? Number(text) : undefined;
}
