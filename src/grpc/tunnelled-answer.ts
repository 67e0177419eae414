// An engine's answer to a gateway is a list of pieces, each after its length in four bytes. The first is the call's
// ending in JSON, and the others are its frames.

import { z } from "zod";
import { Failure, FAILURE_CODES } from "../model/failure.js";
import { NoNativeQueries } from "../service/native.js";
import type { Ending } from "./call.js";

export const endingShape = z
  .object({
    code: z.enum(FAILURE_CODES),
    message: z.string(),
    retryable: z.boolean(),
    outcomeUnknown: z.boolean(),
    unimplemented: z.boolean(),
  })
  .nullable();

/** It throws on what no engine wrote. */
export function readTunnelled(bytes: Buffer, store: string): { ending: Ending; frames: Buffer[] } {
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
