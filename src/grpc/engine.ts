import { Failure } from "../model/failure.js";
import type { Services } from "../service/services.js";
import { readBatch } from "./batch.js";
import { type Call, type Ending, unlessMalformed } from "./call.js";
import { isBatch, type MethodName } from "./methods.js";
import { answerNative } from "./native.js";
import { answerRead } from "./read.js";
import { answerWrite } from "./write.js";

/** Answers from this process's own Stores. */
export function answerAtEngine(method: MethodName, call: Call, services: Services): Promise<Ending> {
  return unlessMalformed(() => {
    if (!isBatch(method)) return answerNative(method, call, services);
    const batch = readBatch(method, call.bytes, services.requestContext.limits);
    if (batch instanceof Failure) return batch;
    return method === "Read" ? answerRead(batch, call, services) : answerWrite(batch, call, services);
  });
}
