// Sink's operations, as its clients send them and as they lie on its topics. `src/grpc/sink.proto` names the fields.
// A fault of an operation is returned. Bytes that are no Protobuf throw a `BadInput`.

import { isUtf8 } from "node:buffer";
import { hash } from "node:crypto";
import { LRUCache } from "lru-cache";
import { type Address, parseAddress } from "../address.js";
import { BadInput, tooBig } from "../codec/bad-input.js";
import { validateBson } from "../codec/bson-validator.js";
import { copyOf } from "../codec/byte-writer.js";
import { documentFromJson } from "../codec/json-reader.js";
import { prepareMergeInput, preparePut } from "../document-rules.js";
import type { Document, DocumentRules } from "../document.js";
import { Failure, invalid } from "../failure.js";
import type { Operation, Program } from "../operation.js";
import { quote } from "../quote.js";
import { inlineProgram, targetOf } from "./operation-reader.js";
import type { ProtoMessage } from "./proto-message.js";
import type { RequestContext } from "./request-context.js";

export const SINK_ENCODINGS = { json: 1, bson: 2 } as const;
const OPERATION = { address: 1, put: 2, merge: 3, returnDocument: 4 };
const PUT = { document: 1, mode: 2 };
const MERGE = { document: 1, program: 2 };
const DOCUMENT = { encoding: 1, payload: 2 };
const PROGRAM = { source: 1, sha256: 2 };
const URI = 1;
const PUT_MODES = [undefined, "create", "replace", "upsert"] as const;

/** A request's `lua_programs`, by digest. */
export type DeclaredPrograms = ReadonlyMap<string, Program>;

/** The digest has one character a byte. */
interface Digested {
  readonly digest: string;
  readonly program: Program;
}

/** Every request brings its programs again. One that is known is not hashed, here or by the Lua cache. */
const known = new LRUCache<string, Digested>({
  max: 256,
  maxSize: 1024 * 1024,
  sizeCalculation: (_, source) => source.length,
});

/** Of a read, a write or a delete. */
export function sinkAddress(operation: ProtoMessage): Address | Failure {
  const uri = operation.message(OPERATION.address).text(URI);
  const address = parseAddress(uri);
  if (address instanceof Failure || address.uri === uri) return address;
  return invalid(`The address ${quote(uri)} is not canonical; write ${quote(address.uri, 200)}`);
}

export function asksForDocument(operation: ProtoMessage): boolean {
  return operation.number(OPERATION.returnDocument) !== 0;
}

export function sinkDelete(address: Address, context: RequestContext): Operation | Failure {
  const target = targetOf(address, context);
  return target instanceof Failure ? target : { action: "delete", address, returnDocument: false };
}

export function sinkWrite(
  operation: ProtoMessage,
  address: Address,
  context: RequestContext,
  declared?: DeclaredPrograms,
): Operation | Failure {
  const target = targetOf(address, context);
  if (target instanceof Failure) return target;
  const { rules } = target;
  const returnDocument = asksForDocument(operation);
  const kind = operation.later(OPERATION.put, OPERATION.merge);
  if (kind === undefined) return invalid("An operation needs a put or a merge");
  const body = operation.message(kind);
  if (kind === OPERATION.put) {
    const action = PUT_MODES[body.number(PUT.mode)];
    if (action === undefined) return invalid("A put's mode must be CREATE, REPLACE or UPSERT");
    const given = readDocument(body.message(PUT.document), rules);
    if (given instanceof Failure) return given;
    const document = preparePut(given, address.key, rules);
    if (document instanceof Failure) return document;
    return { action, address, returnDocument, document };
  }
  const given = readDocument(body.message(MERGE.document), rules);
  if (given instanceof Failure) return given;
  const program = findProgram(body.message(MERGE.program), context, declared);
  if (program instanceof Failure) return program;
  // A slice would keep the whole request or fetch alive.
  const own = rules.dialect === "bson" ? copyOf(given, 0, given.length) : given;
  const document = prepareMergeInput(own, address.key, rules);
  if (document instanceof Failure) return document;
  return { action: "merge", address, returnDocument, document, program };
}

/** A Put's document as it was sent. */
export function putPayload(operation: ProtoMessage): Buffer {
  return operation.message(OPERATION.put).message(PUT.document).bytes(DOCUMENT.payload);
}

/** A program with its source. Its name is the start of its digest. */
export function sinkProgram(message: ProtoMessage): Digested | Failure {
  const bytes = message.bytes(PROGRAM.source);
  if (bytes.length === 0) return invalid("The program has no source");
  if (!isUtf8(bytes)) return invalid("The program's source is not UTF-8; write other bytes as \\xNN");
  const source = bytes.toString();
  let digested = known.get(source);
  if (digested === undefined) {
    const digest = hash("sha256", bytes, "buffer");
    const program = { name: `sha256:${digest.toString("hex", 0, 6)}`, source };
    known.set(source, (digested = { digest: digest.toString("latin1"), program }));
  }
  const stated = message.bytes(PROGRAM.sha256);
  const matches = stated.length === 0 || stated.toString("latin1") === digested.digest;
  return matches ? digested : invalid("The program's sha256 is not the 32 bytes of its source's digest");
}

function findProgram(
  message: ProtoMessage,
  context: RequestContext,
  declared: DeclaredPrograms | undefined,
): Program | Failure {
  let program;
  if (message.bytes(PROGRAM.source).length > 0) {
    const digested = sinkProgram(message);
    if (digested instanceof Failure) return digested;
    program = digested.program;
  } else {
    program = declared?.get(message.bytes(PROGRAM.sha256).toString("latin1"));
    if (program === undefined)
      return invalid("A merge needs a program's source, or the sha256 of one in its request's lua_programs");
  }
  // For Sink, a program that is too large is invalid.
  const allowed = inlineProgram(program.name, program.source, context);
  return allowed instanceof Failure ? invalid(allowed.message) : program;
}

function readDocument(message: ProtoMessage, rules: DocumentRules): Document | Failure {
  const { dialect, maxDepth, maxBytes } = rules;
  if (message.number(DOCUMENT.encoding) !== SINK_ENCODINGS[dialect])
    return invalid(`This Store takes a document with the encoding ${dialect.toUpperCase()}`);
  const payload = message.bytes(DOCUMENT.payload);
  if (dialect === "json") return documentFromJson(payload, dialect, maxDepth, maxBytes);
  if (payload.length > maxBytes) return BadInput.failure(tooBig(maxBytes));
  return validateBson(payload, dialect, maxDepth) ?? payload;
}
