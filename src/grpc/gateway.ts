import { Failure, unavailable, withUnknownOutcome } from "../model/failure.js";
import { answerFull } from "../model/wire/answers.js";
import { sinkAddress } from "../model/wire/sink-operation.js";
import { parseCommandUri } from "../service/native.js";
import type { Tunnel, TunnelOutcome } from "../service/tunnel.js";
import type { Services } from "../service/services.js";
import { type Batch, partOf, readBatch } from "./batch.js";
import { type Call, type Ending, unlessMalformed } from "./call.js";
import { isBatch, type MethodName, type NativeMethod } from "./methods.js";
import { readNative } from "./native.js";
import { readTunnelled } from "./tunnelled-answer.js";
import { Results, type SinkResult } from "./results.js";
import { SINK } from "./schema.js";

export interface GatewayCall extends Call {
  readonly authorization: string | undefined;
  /** Aborts when the caller leaves. */
  readonly signal: AbortSignal;
}

interface Slot {
  readonly index: number;
  readonly uri: string;
}

/** Answers from the engines. The results of each are passed on when it has them all. */
export function answerAtGateway(
  method: MethodName,
  call: GatewayCall,
  services: Services,
  tunnel: Tunnel,
): Promise<Ending> {
  return unlessMalformed(() => {
    if (!isBatch(method)) return forward(method, call, tunnel);
    const batch = readBatch(method, call.bytes, services.requestContext.limits);
    return batch instanceof Failure ? batch : scatter(batch, call, tunnel, services.maxAnswerDocumentBytes);
  });
}

async function forward(method: NativeMethod, call: GatewayCall, tunnel: Tunnel): Promise<Ending> {
  const request = readNative(method, call.bytes);
  if (request instanceof Failure) return request;
  const place = parseCommandUri(request.command.uri);
  if (place instanceof Failure) return place;
  const writes = method === "Execute";
  let ending: Ending;
  await tunnel.send(place.store, [request.command.uri], {
    method,
    writes,
    authorization: call.authorization,
    idempotencyKey: undefined,
    signal: call.signal,
    keyOf: (uri) => uri,
    bodyOf: () => call.bytes,
    settle(_, outcome) {
      const opened = open(outcome, place.store, writes, (frames) => frames);
      if ("failure" in opened) ending = opened.failure;
      else for (const frame of opened.answer) call.send(frame);
    },
  });
  return ending;
}

async function scatter(batch: Batch, call: GatewayCall, tunnel: Tunnel, maxBytes: number): Promise<Ending> {
  const { method } = batch;
  const writes = method !== "Read";
  const idempotencyKey = writes ? call.idempotencyKey : undefined;
  const results = new Results(batch, call);
  /** These wait for the end: when no engine takes its part, the call is refused as a whole. */
  const unstarted = new Map<number, Failure>();
  let refusal: Failure | undefined;
  let roomBytes = maxBytes;
  const byStore = new Map<string, Slot[]>();
  batch.operations.forEach((message, index) => {
    const address = sinkAddress(message);
    if (address instanceof Failure) return void unstarted.set(index, address);
    const slot = { index, uri: address.uri };
    if (byStore.get(address.store)?.push(slot) === undefined) byStore.set(address.store, [slot]);
  });

  const settle = (store: string, slots: readonly Slot[], outcome: TunnelOutcome): void => {
    const opened = open(outcome, store, writes, (frames) => resultsIn(batch, frames, slots));
    if ("answer" in opened) {
      for (const result of opened.answer) {
        // Each engine keeps to the limit for its own part. A write that is applied must keep its document.
        if (!writes && result.document && roomBytes < 0)
          results.fail(result.operationIndex, answerFull(maxBytes));
        else results.add(result);
        roomBytes -= result.document?.payload.length ?? 0;
      }
    } else if (opened.kind === "failed") {
      for (const { index } of slots) results.fail(index, opened.failure);
    } else {
      refusal ??= opened.failure;
      for (const { index } of slots) unstarted.set(index, opened.failure);
    }
  };
  const send = ([store, slots]: [string, Slot[]]): Promise<void> =>
    tunnel.send(store, slots, {
      method,
      writes,
      authorization: call.authorization,
      idempotencyKey,
      signal: call.signal,
      // An idempotency key is bound to all of a request's operations on a Store, so they follow the first.
      keyOf: (slot) => ((idempotencyKey !== undefined && slots[0]) || slot).uri,
      bodyOf: (part) =>
        part.length === batch.operations.length
          ? call.bytes
          : partOf(
              batch,
              part.map(({ index }) => index),
            ),
      settle: (part, outcome) => settle(store, part, outcome),
    });
  await Promise.all([...byStore].map(send));
  if (refusal && !results.hasBegun) return refusal;
  for (const [index, failure] of unstarted) results.fail(index, failure);
  return results.end();
}

/** With their places in the caller's request. It throws unless each slot has exactly one. */
function resultsIn({ method }: Batch, frames: readonly Buffer[], slots: readonly Slot[]): SinkResult[] {
  const results = frames
    .flatMap((frame) => (SINK[method].responseDeserialize(frame) as { results: SinkResult[] }).results)
    .sort((a, b) => a.operationIndex - b.operationIndex);
  if (results.length !== slots.length || results.some(({ operationIndex }, at) => operationIndex !== at))
    throw new RangeError("It does not line up with the request");
  return results.map((result, at) => ({ ...result, operationIndex: (slots[at] as Slot).index }));
}

function open<Answer>(
  outcome: TunnelOutcome,
  store: string,
  writes: boolean,
  read: (frames: Buffer[]) => Answer,
): { readonly answer: Answer } | Exclude<TunnelOutcome, { kind: "answered" }> {
  if (outcome.kind !== "answered") return outcome;
  try {
    const { ending, frames } = readTunnelled(outcome.bytes, store);
    if (ending === undefined) return { answer: read(frames) };
    return { kind: ending.outcomeUnknown ? "failed" : "refused", failure: ending };
  } catch (error) {
    const failure = unavailable(
      `The answer of an engine of "${store}" cannot be read: ${(error as Error).message}`,
    );
    return { kind: "failed", failure: writes ? withUnknownOutcome(failure) : failure };
  }
}
