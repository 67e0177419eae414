import protobuf from "protobufjs/minimal.js";
import { Failure, invalid, tooLarge } from "../model/failure.js";
import type { CompletionMode, Program } from "../model/operation.js";
import { ProtoMessage } from "../model/wire/proto-message.js";
import type { RequestLimits } from "../model/wire/request-context.js";
import { asksForDocument, type DeclaredPrograms, sinkProgram } from "../model/wire/sink-operation.js";
import type { BatchMethod } from "./methods.js";

const MODE = 1;
const OPERATIONS = { Read: 1, Write: 2, Delete: 2 };
const PROGRAMS = 3;
const MODES = [undefined, "WAIT_UNTIL_APPLIED", "RETURN_AFTER_ACCEPTED", "WAIT_UNTIL_VISIBLE"] as const;

/** A Read, Write or Delete that is valid as a whole. Its operations have not been judged. */
export interface Batch {
  readonly method: BatchMethod;
  readonly mode: CompletionMode;
  readonly operations: readonly ProtoMessage[];
  readonly declared: DeclaredPrograms;
  readonly request: ProtoMessage;
}

/** It needs to know no Store, so a gateway refuses the same requests as an engine. */
export function readBatch(method: BatchMethod, bytes: Buffer, limits: RequestLimits): Batch | Failure {
  const request = new ProtoMessage(bytes);
  const count = request.count(OPERATIONS[method]);
  const programs = method === "Write" ? request.count(PROGRAMS) : 0;
  if (count === 0) return invalid("The request has no operations; send at least one.");
  if (Math.max(count, programs) > limits.maxOperations) {
    const what = count > limits.maxOperations ? `${count} operations` : `${programs} lua_programs`;
    return tooLarge(`The request has ${what}, and may have ${limits.maxOperations} (limits.max_operations).`);
  }
  const mode = method === "Read" ? "WAIT_UNTIL_APPLIED" : MODES[request.number(MODE)];
  if (mode === undefined) return invalid(`completion_mode must be one of ${MODES.slice(1).join(", ")}.`);
  const operations = request.list(OPERATIONS[method]).map((item) => new ProtoMessage(item));
  if (method === "Write" && mode === "RETURN_AFTER_ACCEPTED" && operations.some(asksForDocument))
    return invalid("return_document needs a write that waits, and not RETURN_AFTER_ACCEPTED.");
  const declared = new Map<string, Program>();
  for (const [index, item] of (programs > 0 ? request.list(PROGRAMS) : []).entries()) {
    const found = sinkProgram(new ProtoMessage(item));
    if (found instanceof Failure) return invalid(`lua_programs[${index}]: ${found.message}.`);
    declared.set(found.digest, found.program);
  }
  return { method, mode, operations, declared, request };
}

/** The request with only the operations at these places. */
export function partOf({ method, request }: Batch, places: readonly number[]): Buffer {
  const writer = protobuf.Writer.create();
  const add = (field: number, item: Buffer): void => void writer.uint32((field << 3) | 2).bytes(item);
  if (method !== "Read") writer.uint32(MODE << 3).uint32(request.number(MODE));
  const operations = request.list(OPERATIONS[method]);
  for (const place of places) add(OPERATIONS[method], operations[place] as Buffer);
  if (method === "Write") for (const program of request.list(PROGRAMS)) add(PROGRAMS, program);
  return writer.finish() as Buffer;
}
