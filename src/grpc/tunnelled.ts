import { NoNativeQueries } from "../service/native.js";
import { PACED_BYTES } from "../service/paced-coding.js";
import type { Tunnel, TunnelledRequest } from "../service/tunnel.js";
import type { Services } from "../service/services.js";
import { encoded, type Frame } from "./call.js";
import { answerAtEngine } from "./engine.js";
import { answerAtGateway } from "./gateway.js";
import type { MethodName } from "./methods.js";
import { endingShape } from "./tunnelled-answer.js";

export async function answerTunnelled(
  method: MethodName,
  { bytes, caller, idempotencyKey }: TunnelledRequest,
  services: Services,
  onward?: Tunnel,
): Promise<Buffer> {
  const frames: Frame[] = [];
  const call = { bytes, caller, idempotencyKey, send: (frame: Frame) => void frames.push(frame) };
  const failure = await (onward
    ? answerAtGateway(
        method,
        { ...call, authorization: undefined, signal: new AbortController().signal },
        services,
        onward,
      )
    : answerAtEngine(method, call, services));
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
