import type { Work } from "../service/admission.js";
import { NATIVE_EXECUTE, NATIVE_READ } from "../service/native.js";

/** The calls of `sink.v1.Sink`, as admission sees them. */
export const METHODS = {
  Read: { scope: "read", bringsWork: true },
  Write: { scope: "write", bringsWork: true },
  Delete: { scope: "write", bringsWork: true },
  Query: NATIVE_READ,
  Count: NATIVE_READ,
  Scan: NATIVE_READ,
  Execute: NATIVE_EXECUTE,
} as const satisfies Record<string, Work>;

export type MethodName = keyof typeof METHODS;
export type BatchMethod = "Read" | "Write" | "Delete";
export type NativeMethod = Exclude<MethodName, BatchMethod>;

export const METHOD_NAMES = Object.keys(METHODS) as MethodName[];

export function isBatch(method: MethodName): method is BatchMethod {
  return method === "Read" || method === "Write" || method === "Delete";
}
