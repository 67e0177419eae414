import { Failure, invalid, tooLarge } from "../model/failure.js";
import { ProtoMessage } from "../model/wire/proto-message.js";
import {
  type Command,
  nativeCount,
  nativeExecute,
  nativeQuery,
  nativeScan,
  type QueryRequest,
  type ScanRequest,
} from "../service/native.js";
import type { Services } from "../service/services.js";
import type { Call, Ending } from "./call.js";
import type { NativeMethod } from "./methods.js";
import { ENCODING_NAMES } from "./results.js";
import { SINK } from "./schema.js";

const COMMAND = 1;
const PAYLOAD = 7;
/** The rest of a request is decoded into objects, which are many times its size. */
const MAX_BYTES_BESIDE_PAYLOAD = 256 * 1024;

/** It has the fields of its own method. */
type NativeRequest = QueryRequest & ScanRequest;

export function readNative(method: NativeMethod, bytes: Buffer): NativeRequest | Failure {
  const payload = new ProtoMessage(bytes).message(COMMAND).bytes(PAYLOAD);
  if (bytes.length - payload.length > MAX_BYTES_BESIDE_PAYLOAD)
    return tooLarge(`Beside its payload, a request may have ${MAX_BYTES_BESIDE_PAYLOAD} bytes.`);
  let request;
  try {
    request = SINK[method].requestDeserialize(bytes) as NativeRequest & { command: Command | null };
  } catch (error) {
    return invalid(`The message is not valid Protobuf: ${(error as Error).message}`);
  }
  if (request.command === null) return invalid("The request has no command.");
  return { ...request, projection: request.projection ?? undefined };
}

export async function answerNative(method: NativeMethod, call: Call, services: Services): Promise<Ending> {
  const request = readNative(method, call.bytes);
  if (request instanceof Failure) return request;
  const encode = SINK[method].responseSerialize;
  const { caller } = call;
  if (method === "Count" || method === "Execute") {
    const reply = await (method === "Count"
      ? nativeCount(services, request.command)
      : nativeExecute(services, request.command, caller));
    return reply instanceof Failure ? reply : void call.send(encode(reply));
  }
  const page = await (method === "Query" ? nativeQuery : nativeScan)(services, request, caller);
  if (page instanceof Failure) return page;
  const { documents, encoding, ...end } = page;
  for (const payload of documents) {
    const frame = { documents: [{ encoding: ENCODING_NAMES[encoding], payload }] };
    call.send({ bytes: payload.length, encode: () => encode(frame) });
  }
  call.send(encode({ ...end, complete: true }));
  return undefined;
}
