import type { Caller } from "../actors/ports/store-port.js";
import { BadInput } from "../model/codec/bad-input.js";
import type { Failure } from "../model/failure.js";

/** One response. A large one is encoded only when its reader is ready for it, and holds `bytes` until then. */
export type Frame = Buffer | { readonly bytes: number; encode(): Buffer };

/** A call whose request has arrived, on the gRPC port or through a gateway. */
export interface Call {
  readonly bytes: Buffer;
  readonly caller: Caller;
  readonly idempotencyKey?: string | undefined;
  send(frame: Frame): void;
}

/** How a call ends, after its last frame. Undefined is OK. */
export type Ending = Failure | undefined;

export function encoded(frame: Frame): Buffer {
  return Buffer.isBuffer(frame) ? frame : frame.encode();
}

/** A request is read whole before any of it starts, so one that is no Protobuf changes nothing. */
export async function unlessMalformed(answer: () => Promise<Ending> | Ending): Promise<Ending> {
  try {
    return await answer();
  } catch (error) {
    return BadInput.failure(error);
  }
}
