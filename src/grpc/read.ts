import type { Caller } from "../actors/ports/store-port.js";
import type { Address } from "../model/address.js";
import { Failure } from "../model/failure.js";
import type { ReadResult } from "../model/operation.js";
import { answerFull } from "../model/wire/answers.js";
import { targetOf } from "../model/wire/operation-reader.js";
import { sinkAddress } from "../model/wire/sink-operation.js";
import { dialectOf } from "../service/by-store.js";
import { read } from "../service/read.js";
import type { Services } from "../service/services.js";
import type { Batch } from "./batch.js";
import type { Call, Ending } from "./call.js";
import { Results } from "./results.js";

export async function answerRead(batch: Batch, call: Call, services: Services): Promise<Ending> {
  const places = new Map<string, number[]>();
  const addresses = batch.operations.map((message, index): Address | Failure => {
    const address = sinkAddress(message);
    if (address instanceof Failure) return address;
    if (places.get(address.uri)?.push(index) === undefined) places.set(address.uri, [index]);
    const target = targetOf(address, services.requestContext);
    return target instanceof Failure ? target : address;
  });
  const results = new Results(batch, call);
  let roomBytes = services.maxAnswerDocumentBytes;
  const give = (index: number, result: ReadResult): void => {
    if (results.has(index)) return;
    if (result.status === "FAILED") return results.fail(index, result.failure);
    if (result.status === "NOT_FOUND") return results.succeed(index, result.status);
    // A document is read once however often it is asked for, so the Store's own count does not bound the answer.
    if (roomBytes < 0) return results.fail(index, answerFull(services.maxAnswerDocumentBytes));
    roomBytes -= result.document.length;
    results.withDocument(index, "FOUND", result.document, dialectOf(services, addresses[index]));
  };
  const caller: Caller = {
    get left() {
      return call.caller.left;
    },
    memory: call.caller.memory,
    onRead: ({ uri }, result) => places.get(uri)?.forEach((index) => give(index, result)),
  };
  const all = await read(services, addresses, caller);
  if (all instanceof Failure && !results.hasBegun) return all;
  if (all instanceof Failure) addresses.forEach((_, index) => results.fail(index, all));
  else all.forEach((result, index) => give(index, result));
  return results.end();
}
