import type { Caller } from "../actors/ports/store-port.js";
import { findElement } from "../model/codec/bson-walker.js";
import { withoutField } from "../model/codec/document-rewrite.js";
import { Failure, invalid, withUnknownOutcome } from "../model/failure.js";
import type { Operation, Result } from "../model/operation.js";
import type { ProtoMessage } from "../model/wire/proto-message.js";
import { RequestProblem } from "../model/wire/request-context.js";
import { putPayload, sinkAddress, sinkDelete, sinkWrite } from "../model/wire/sink-operation.js";
import type { Unread, WriteRequest } from "../model/wire/write-request.js";
import { dialectOf } from "../service/by-store.js";
import { whenParsed } from "../service/paced-coding.js";
import type { Services } from "../service/services.js";
import { write } from "../service/write.js";
import type { Batch } from "./batch.js";
import type { Call, Ending } from "./call.js";
import { Results } from "./results.js";

/** Sink has no way to say that a write is applied and its document left out. This keeps a caller from repeating it. */
const NOT_RETURNED = withUnknownOutcome(
  new Failure("NOT_FOUND", "an earlier try under this key applied it, and its document is not kept; read it"),
);

/** A Write or a Delete. */
export function answerWrite(batch: Batch, call: Call, services: Services): Promise<Ending> | Ending {
  const { requestContext } = services;
  const operationOf = (message: ProtoMessage): Operation | Failure => {
    const address = sinkAddress(message);
    if (address instanceof Failure) return address;
    return batch.method === "Delete"
      ? sinkDelete(address, requestContext)
      : sinkWrite(message, address, requestContext, batch.declared);
  };
  function* later(message: ProtoMessage): Unread {
    yield;
    return operationOf(message);
  }
  const parse = (unread: Unread[] | undefined): WriteRequest => {
    if (unread) for (const message of batch.operations) unread.push(later(message));
    const operations = unread ? [] : batch.operations.map(operationOf);
    return { mode: batch.mode, transaction: undefined, operations };
  };
  const ending = whenParsed(services, call, parse, (request) => submit(batch, request, call, services));
  return ending instanceof RequestProblem ? invalid(ending.message) : ending;
}

async function submit(batch: Batch, request: WriteRequest, call: Call, services: Services): Promise<Ending> {
  const { operations } = request;
  const { idempotencyKey } = call;
  const results = new Results(batch, call);
  const give = (index: number, result: Result): void => {
    const operation = operations[index];
    if (results.has(index)) return;
    if ("failure" in result) return results.fail(index, result.failure);
    if (result.status === "ACCEPTED" || operation instanceof Failure || !operation?.returnDocument)
      return results.succeed(index, result.status);
    if (!result.document) return results.fail(index, NOT_RETURNED);
    const dialect = dialectOf(services, operation.address);
    // Sink returns the document that it was given or that the program made, and not the one that it stored.
    const lacksId =
      operation.action === "merge"
        ? result.addedId
        : dialect === "bson" && !findElement(putPayload(batch.operations[index] as ProtoMessage), "_id");
    const document = lacksId ? withoutField(result.document, "_id") : result.document;
    results.withDocument(index, "APPLIED", document, dialect);
  };
  // Under a key, a result is final only once the key's row holds it.
  const streams = operations.length > 1 && batch.method === "Write" && idempotencyKey === undefined;
  const places = streams ? new Map<object, number>() : undefined;
  if (places) operations.forEach((operation, index) => places.set(operation, index));
  const onResult = (operation: object, result: Result): void => {
    const index = places?.get(operation);
    if (index !== undefined) give(index, result);
  };
  const caller = new SinkCaller(call.caller, streams ? onResult : undefined);
  const written = write(services, request, { caller, idempotencyKey });
  if (written instanceof Failure) return written;
  if (streams) operations.forEach((each, index) => each instanceof Failure && results.fail(index, each));
  const all = await written;
  if (all instanceof Failure && !results.hasBegun) return all;
  if (all instanceof Failure) operations.forEach((_, index) => results.fail(index, all));
  else all.forEach((result, index) => give(index, result));
  return results.end();
}

class SinkCaller implements Caller {
  readonly needsDocuments = true;
  readonly memory: Caller["memory"];
  readonly onResult: Caller["onResult"];
  readonly #caller: Caller;

  constructor(caller: Caller, onResult: Caller["onResult"]) {
    this.#caller = caller;
    this.memory = caller.memory;
    this.onResult = onResult;
  }

  get left(): boolean {
    return this.#caller.left;
  }
}
