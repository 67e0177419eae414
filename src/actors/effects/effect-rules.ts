import * as Bson from "../../model/codec/bson-types.js";
import { ByteWriter } from "../../model/codec/byte-writer.js";
import { reused } from "../../model/codec/reused.js";
import { documentFromJson } from "../../model/codec/json-reader.js";
import { wireFailure } from "../../model/wire/answers.js";
import type { Dialect, Document } from "../../model/document.js";
import {
  type EffectLimits,
  type EffectRules,
  type Event,
  type Message,
  nextHop,
  outgoingBytes,
  type Sender,
  type SpeltOperation,
  type Timer,
} from "../../model/effects.js";
import { Failure, invalid, tooLarge } from "../../model/failure.js";
import type { Program } from "../../model/operation.js";
import { quote } from "../../model/quote.js";
import { encodeMessage } from "../../model/records/message.js";
import type { Target } from "../../model/wire/request-context.js";
import { configuredProgram, operationOf, type SpellingContext } from "../../model/wire/spelt-operation.js";

/** The relay's tag, and the names of the headers. */
const TAG_BYTES = 128;

/** A Store that has a Log. */
export interface Receiver extends Target {
  readonly maxRecordBytes: number;
}

export interface OutputRules {
  readonly maxRecordBytes: number;
  encode(output: string, fields: Document, dialect: Dialect): Event | Failure;
}

export interface EffectContext extends SpellingContext {
  readonly limits: EffectLimits;
  target(store: string): Receiver | Failure;
  output(name: string): OutputRules | Failure;
}

const scratch = reused(new ByteWriter());

export class ConfiguredEffects implements EffectRules {
  readonly limits: EffectLimits;
  readonly #context: EffectContext;

  constructor(context: EffectContext) {
    this.limits = context.limits;
    this.#context = context;
  }

  program(name: string): Program | Failure {
    return configuredProgram(name, this.#context);
  }

  message(from: Sender, spelt: SpeltOperation, onFailure: string | undefined): Message | Failure {
    const operation = operationOf(spelt, from.rules.dialect, this.#context);
    if (operation instanceof Failure) return operation;
    const handler = onFailure === undefined ? undefined : this.program(onFailure);
    if (handler instanceof Failure) return invalid(`on_failure: ${handler.message}`);
    const { address, action } = operation;
    const receiver = this.#context.target(address.store);
    if (receiver instanceof Failure) return receiver;
    const content = {
      address,
      action,
      program: spelt.program,
      document: action === "delete" ? undefined : operation.document,
    };
    const cause = nextHop(from.cause, from.address.uri, onFailure);
    const message = encodeMessage(content, receiver.rules.dialect, from.timeMs, cause);
    return (
      oversize(
        "message",
        messageBytes(message),
        receiver.maxRecordBytes,
        `the Log of Store ${address.store}`,
      ) ?? message
    );
  }

  event(from: Sender, name: string, fields: Document): Event | Failure {
    const output = this.#context.output(name);
    if (output instanceof Failure) return output;
    const event = output.encode(name, fields, from.rules.dialect);
    if (event instanceof Failure) return event;
    // Base64 has made it a third longer.
    const bytes = Math.ceil(outgoingBytes(event) * 0.75) + TAG_BYTES;
    return oversize("event", bytes, output.maxRecordBytes, `the output ${quote(name)}`) ?? event;
  }

  bounce(at: Sender, document: Document | undefined, failure: Failure): Message | Failure {
    const uri = at.cause.senders.at(-1) ?? "";
    const reason = documentFromJson(JSON.stringify(wireFailure(failure)), at.rules.dialect);
    if (reason instanceof Failure) return reason;
    const start = scratch.open();
    scratch.element(Bson.STRING, "uri");
    scratch.string(at.address.uri);
    for (const [name, member] of [
      ["document", document],
      ["failure", reason],
    ] as const) {
      if (!member) continue;
      scratch.element(Bson.OBJECT, name);
      scratch.copy(member);
    }
    scratch.close(start);
    return this.message(
      at,
      { uri, action: "merge", program: at.cause.onFailure, document: scratch.take() },
      undefined,
    );
  }

  letter(
    { address, rules }: Sender,
    { name, atMs, program, document, cause }: Timer,
    { code, message }: Failure,
  ): Message {
    const content = {
      address,
      action: program === undefined ? "delete" : "merge",
      program,
      document,
    } as const;
    const subject = program === undefined ? "The expiry" : `The timer ${quote(name)}`;
    return encodeMessage(
      content,
      rules.dialect,
      atMs,
      nextHop(cause, address.uri),
      new Failure(code, `${subject} failed. ${message}`),
    );
  }
}

function messageBytes([, uri, , value, header]: Message): number {
  return uri.length + Buffer.byteLength(value) + Buffer.byteLength(header) + TAG_BYTES;
}

function oversize(what: string, bytes: number, maxBytes: number, taker: string): Failure | undefined {
  return bytes > maxBytes
    ? tooLarge(`the ${what}'s record would be ${bytes} bytes, and ${taker} takes ${maxBytes}`)
    : undefined;
}
