// A message is a record of the receiver's Log. Its value has version 3, so that a Sluice without messages dead-letters
// it rather than drop what the header says. The header is JSON: [hops, source, senders, on_failure, failure?].

import { z } from "zod";
import { documentToJson } from "../codec/json-writer.js";
import type { Cause, Message } from "../effects.js";
import { Failure, FAILURE_CODES, invalid } from "../failure.js";
import type { Address } from "../address.js";
import type { Dialect, Document } from "../document.js";
import type { Action } from "../operation.js";

export const MESSAGE_HEADER = "sluice-message";
const MESSAGE_VERSION = 3;
const MAX_FAILURE_LENGTH = 1000;

export interface MessageContent {
  readonly address: Address;
  readonly action: Action;
  /** The name of a configured program. A message runs it as it is when the message arrives. */
  readonly program: string | undefined;
  readonly document: Document | undefined;
}

/** With `failure`, the message is not applied but dead-lettered. */
export function encodeMessage(
  { address, action, program, document }: MessageContent,
  dialect: Dialect,
  timeMs: number,
  { hops, source, senders, onFailure }: Cause,
  failure?: Failure,
): Message {
  const lua = program === undefined ? "" : `,"program":${JSON.stringify(program)}`;
  const body = document ? `,"document":${documentToJson(document, dialect)}` : "";
  const value = `{"version":${MESSAGE_VERSION},"accepted_at":${Math.floor(timeMs)},"action":"${action}"${lua}${body}}`;
  const header: unknown[] = [hops, source ?? null, senders, onFailure ?? null];
  if (failure) header.push([failure.code, failure.message.slice(0, MAX_FAILURE_LENGTH)]);
  return ["message", address.uri, hops, value, JSON.stringify(header)];
}

const headerSchema = z.tuple([
  z.int().nonnegative(),
  z.string().nullable(),
  z.array(z.string()).max(64),
  z.string().nullable(),
  z.tuple([z.enum(FAILURE_CODES), z.string()]).optional(),
]);

export interface MessageHeader {
  readonly cause: Cause;
  /** It failed before it was sent. */
  readonly failure: Failure | undefined;
}

export function parseMessageHeader(header: Buffer): MessageHeader | Failure {
  let parsed;
  try {
    parsed = headerSchema.parse(JSON.parse(header.toString()));
  } catch {
    return invalid(`The \`${MESSAGE_HEADER}\` header is not one that Sluice wrote.`);
  }
  const [hops, source, senders, onFailure, failure] = parsed;
  return {
    cause: { hops, source: source ?? undefined, senders, onFailure: onFailure ?? undefined },
    failure: failure && new Failure(...failure),
  };
}

export function senderOf(header: Buffer | string | undefined): string | undefined {
  const parsed = header === undefined ? undefined : parseMessageHeader(Buffer.from(header));
  return parsed && !(parsed instanceof Failure) ? parsed.cause.senders.at(-1) : undefined;
}

export function tooManyHops({ hops, senders }: Cause, receiver: string, maxHops: number): Failure {
  const path = [...(hops > senders.length ? ["…"] : []), ...senders, receiver].join(" → ");
  return new Failure(
    "RESOURCE_EXHAUSTED",
    `The message is number ${hops} of its chain, and limits.max_message_hops is ${maxHops}. Its path is ${path}`,
  );
}
