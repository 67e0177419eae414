// An engine's answer to a gateway is a list of pieces, each after its length in four bytes. The first is the call's
// ending in JSON, and the others are its frames.

import { z } from "zod";
import { Failure, FAILURE_CODES } from "../model/failure.js";
import { NoNativeQueries } from "../service/native.js";
import { PACED_BYTES } from "../service/paced-coding.js";
import type { RelayedRequest } from "../service/relay.js";
import type { Services } from "../service/services.js";
import { encoded, type Ending, type Frame } from "./call.js";
import { answerAtEngine } from "./engine.js";
import type { MethodName } from "./methods.js";

const endingShape = z
  .object({
    code: z.enum(FAILURE_CODES),
    message: z.string(),
    retryable: z.boolean(),
    outcomeUnknown: z.boolean(),
    unimplemented: z.boolean(),
  })
  .nullable();

export async function answerRelayed(
  method: MethodName,
  { bytes, caller, idempotencyKey }: RelayedRequest,
  services: Services,
): Promise<Buffer> {
  const frames: Frame[] = [];
  const call = { bytes, caller, idempotencyKey, send: (frame: Frame) => void frames.push(frame) };
  const failure = await answerAtEngine(method, call, services);
  const ending =
    failure && endingShape.parse({ ...failure, unimplemented: failure instanceof NoNativeQueries });
  const pieces: Buffer[] = [];
  let unpacedBytes = 0;
  for (const frame of [Buffer.from(JSON.stringify(ending ?? null)), ...frames]) {
    const piece = encoded(frame);
    const length = Buffer.allocUnsafe(4);
    length.writeUInt32BE(piece.length);
    pieces.push(length, piece);
    if ((unpacedBytes += piece.length) <= PACED_BYTES) continue;
    await new Promise<void>((resolve) => services.environment.clock.defer(resolve));
    unpacedBytes = 0;
  }
  return Buffer.concat(pieces);
}

/** It throws on what no engine wrote. */
export function readRelayed(bytes: Buffer, store: string): { ending: Ending; frames: Buffer[] } {
  const frames: Buffer[] = [];
  for (let at = 0; at < bytes.length;) {
    const end = at + 4 + bytes.readUInt32BE(at);
    if (end > bytes.length) throw new RangeError("It is cut short");
    frames.push(bytes.subarray(at + 4, (at = end)));
  }
  const head = endingShape.parse(JSON.parse(frames.shift()?.toString() ?? ""));
  if (head === null) return { ending: undefined, frames };
  const { code, message, retryable, outcomeUnknown, unimplemented } = head;
  const ending = unimplemented
    ? new NoNativeQueries(store)
    : new Failure(code, message, retryable, outcomeUnknown);
  return { ending, frames };
}
