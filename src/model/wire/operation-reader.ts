import { type Address, parseAddress } from "../address.js";
import { documentFromJsonInSteps } from "../codec/json-reader.js";
import type { Steps } from "../codec/steps.js";
import { prepareMergeInput, preparePut } from "../document-rules.js";
import type { Document } from "../document.js";
import type { EnvelopeReader, Piece } from "./envelope-reader.js";
import { envelopeOf, KnownFields, oneOf, readBody } from "./envelope.js";
import { Failure, invalid, tooLarge } from "../failure.js";
import { ACTIONS, type Operation, type Program } from "../operation.js";
import { quote } from "../quote.js";
import { type Encoding, type RequestContext, RequestProblem, type Target } from "./request-context.js";

const FIELDS = ["uri", "action", "program", "document", "return_document", "source"] as const;
const RECORD_FIELDS = [...FIELDS, "version", "accepted_at"] as const;

/** Finds a program of the request's own. */
export type InlinePrograms = ReadonlyMap<string, Program | Failure> | undefined;

/** One operation's fields. They come in any order, and its program may even follow the whole list. */
export class OperationDraft {
  version: number | undefined;
  acceptedAt: string | number | undefined;
  readonly #context: RequestContext;
  #failure: Failure | undefined;
  #address: Address | undefined;
  #target: Target | undefined;
  #action: string | undefined;
  #program: string | undefined;
  #source: string | undefined;
  #document: Document | Failure | undefined;
  /** A Put's document that was made ready as it was read. */
  #put: Document | Failure | undefined;
  /** A document that came before the address, which decides how it is read. */
  #unread: Piece | undefined;
  #skipsDocument = false;
  #returnDocument = false;

  constructor(context: RequestContext, address?: Address) {
    this.#context = context;
    if (address !== undefined) this.#locate(address);
  }

  /** Consumes the reader's next value, whatever is wrong with it. With `skipsDocument`, `finish` reads that. */
  read(reader: EnvelopeReader, skipsDocument = false): this {
    this.#skipsDocument = skipsDocument;
    if (reader.kind() === "object") {
      reader.enter();
      return this.readFields(reader, FIELDS);
    }
    reader.skip();
    this.#fail('An operation must be an object, such as {"uri": "…", "action": "upsert", "document": {…}}');
    return this;
  }

  readFields(reader: EnvelopeReader, names: readonly (typeof RECORD_FIELDS)[number][]): this {
    const fields = new KnownFields(reader, names);
    for (let name = fields.next(); name !== undefined; name = fields.next()) {
      switch (name) {
        case "uri":
          this.#locate(readAddress(reader, this.#address));
          break;
        case "action":
          this.#action = reader.word() ?? this.#fail(`"action" must be ${oneOf(ACTIONS, undefined)}`);
          break;
        case "program":
          this.#program = reader.word() ?? this.#fail('"program" must be the name of a program, as a string');
          break;
        case "source":
          this.#source = reader.text() ?? this.#fail('"source" must be Lua, as a string');
          break;
        case "document":
          this.#readDocument(reader);
          break;
        case "return_document":
          this.#returnDocument =
            reader.boolean() ?? this.#fail('"return_document" must be true or false') ?? false;
          break;
        case "version":
          this.version = Number(reader.integer() ?? this.#fail('"version" must be a whole number'));
          break;
        case "accepted_at":
          this.acceptedAt =
            reader.kind() === "string"
              ? reader.text()
              : Number(reader.integer() ?? this.#fail('"accepted_at" must be a time'));
      }
    }
    if (fields.fault !== undefined) this.#failure = invalid(fields.fault.message);
    return this;
  }

  /** `logged`: it is answered before it is applied. */
  finish(encoding: Encoding, programs: InlinePrograms, logged: boolean): Operation | Failure {
    if (this.#failure !== undefined) return this.#failure;
    const address = this.#address;
    const action = this.#action;
    const returnDocument = this.#returnDocument;
    if (address === undefined || this.#target === undefined) return missingUri();
    if (logged && returnDocument) {
      return invalid(
        '"return_document" needs a write that waits; use WAIT_UNTIL_APPLIED, or read the document later',
      );
    }
    if (
      action !== "merge" &&
      action !== "upsert" &&
      action !== "create" &&
      action !== "replace" &&
      action !== "delete"
    ) {
      const fault = action === undefined ? "is missing; it" : `is ${quote(action)}, but`;
      return invalid(`"action" ${fault} must be ${oneOf(ACTIONS, action)}`);
    }
    if (action !== "merge" && (this.#program ?? this.#source) !== undefined) {
      return invalid(
        `Only a merge takes a program; leave it out of this ${action}, or make the action "merge"`,
      );
    }
    if (action === "delete") {
      const bare = (this.#document ?? this.#unread) === undefined;
      return bare
        ? { action, address, returnDocument }
        : invalid('A delete takes no "document"; leave it out');
    }
    const { rules } = this.#target;
    const given =
      this.#put ??
      this.#document ??
      (this.#unread && envelopeOf(this.#unread.bytes, encoding).document(rules));
    if (given === undefined) return invalid(`"document" is missing; the action ${action} needs an object`);
    if (given instanceof Failure) return given;
    if (action !== "merge") {
      const document = this.#put ?? preparePut(given, address.key, rules);
      return document instanceof Failure ? document : { action, address, returnDocument, document };
    }
    const program = this.#findProgram(programs);
    if (program instanceof Failure) return program;
    const document = prepareMergeInput(given, address.key, rules);
    return document instanceof Failure ? document : { action, address, returnDocument, document, program };
  }

  *finishInSteps(encoding: Encoding, programs: InlinePrograms, logged: boolean): Steps<Operation | Failure> {
    yield;
    if (encoding === "json" && this.#unread && this.#target && !this.#failure) {
      this.#document = yield* documentFromJsonInSteps(this.#unread.bytes, this.#target.rules);
      yield;
    }
    const operation = this.finish(encoding, programs, logged);
    // A Put has its own copy, and the drafts of a request live until all are finished.
    this.#document = undefined;
    return operation;
  }

  #locate(address: Address | Failure): void {
    if (address instanceof Failure) {
      this.#failure ??= address;
    } else if (this.#address === undefined) {
      const target = targetOf(address, this.#context);
      this.#address = address;
      if (target instanceof Failure) this.#failure ??= target;
      else this.#target = target;
    } else if (this.#address.uri !== address.uri) {
      this.#fail(`"uri" is ${quote(address.uri)}, but the record's key is ${quote(this.#address.uri)}`);
    }
  }

  #readDocument(reader: EnvelopeReader): void {
    if (reader.kind() !== "object") this.#fail('"document" must be an object');
    if (this.#failure !== undefined) return reader.skip();
    if (this.#target === undefined || this.#skipsDocument) {
      const start = reader.at;
      reader.skip();
      this.#unread = reader.pieceFrom(start);
      return;
    }
    const { rules } = this.#target;
    const action = this.#action;
    // Such a Put is copied to get its `_id`. A first copy would stay alive with it, in the same slab of Node's pool.
    const copied =
      rules.dialect === "bson" && (action === "upsert" || action === "create" || action === "replace");
    const document = reader.document(rules, copied);
    if (document instanceof Failure) this.#failure = document;
    else if (copied && this.#address) this.#put = preparePut(document, this.#address.key, rules);
    else this.#document = document;
  }

  #findProgram(programs: InlinePrograms): Program | Failure {
    const name = this.#program;
    if (this.#source !== undefined) return inlineProgram(name ?? "source", this.#source, this.#context);
    if (name === undefined)
      return invalid('"program" is missing; a merge names one of "programs", or a configured one');
    return (
      programs?.get(name) ??
      this.#context.program(name) ??
      invalid(
        `There is no program ${quote(name)}; add it to "programs", or to the configured folder of programs`,
      )
    );
  }

  #fail(message: string): undefined {
    this.#failure ??= invalid(message);
    return undefined;
  }
}

export function inlineProgram(name: string, source: string, context: RequestContext): Program | Failure {
  if (!context.inlinePrograms) {
    return invalid(`This Sluice runs configured programs only; name one, and send no Lua for ${quote(name)}`);
  }
  const { maxProgramBytes } = context.limits;
  if (source.length * 3 > maxProgramBytes && Buffer.byteLength(source) > maxProgramBytes) {
    return tooLarge(`The program ${quote(name)} is larger than the limit of ${maxProgramBytes} bytes`);
  }
  return { name, source };
}

export function readAddress(reader: EnvelopeReader, expected?: Address): Address | Failure {
  const uri = reader.text();
  if (uri !== undefined) return uri === expected?.uri ? expected : parseAddress(uri);
  return invalid('A "uri" must be a string of Unicode text, such as "sink://store/path/s:key"');
}

export function missingUri(): Failure {
  return invalid('"uri" is missing; an operation needs an address, such as "sink://store/path/s:key"');
}

export function unknownStore(name: string): Failure {
  return invalid(
    `There is no Store named ${quote(name)} here; check the address against the configured stores`,
  );
}

/** The Store that can hold the address. */
export function targetOf(address: Address, context: RequestContext): Target | Failure {
  const target = context.target(address.store);
  return target === undefined ? unknownStore(address.store) : (target.check(address) ?? target);
}

export interface RecordValue {
  readonly operation: Operation | Failure;
  /** Given also when the operation is bad, since a later format explains any fault. */
  readonly version: number | undefined;
  readonly acceptedAt: string | number | undefined;
}

/** Reads a Log record's value: one operation in JSON. `address` is the record's key; a `uri` must agree with it. */
export function parseRecordValue(value: Buffer, address: Address, context: RequestContext): RecordValue {
  const draft = new OperationDraft(context, address);
  const read = readBody(value, "json", Infinity, (reader) => draft.readFields(reader, RECORD_FIELDS));
  const operation =
    read instanceof RequestProblem ? invalid(read.message) : draft.finish("json", undefined, true);
  return { operation, version: draft.version, acceptedAt: draft.acceptedAt };
}
