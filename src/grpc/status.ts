import { Metadata, status } from "@grpc/grpc-js";
import protobuf from "protobufjs/minimal.js";
import type { Failure, FailureCode } from "../model/failure.js";
import { NOT_ON_A_WORKER } from "../service/admission.js";
import { NoNativeQueries } from "../service/native.js";
import { sinkCode, sinkMessage } from "./failures.js";

export interface Status {
  readonly code: status;
  readonly details: string;
  readonly metadata?: Metadata;
}

export const OK: Status = { code: status.OK, details: "" };

const STATUS_OF_CODE: Record<FailureCode, status> = {
  INVALID_ARGUMENT: status.INVALID_ARGUMENT,
  PRECONDITION_FAILED: status.FAILED_PRECONDITION,
  NOT_FOUND: status.NOT_FOUND,
  CONFLICT: status.ABORTED,
  RESOURCE_EXHAUSTED: status.RESOURCE_EXHAUSTED,
  UNAVAILABLE: status.UNAVAILABLE,
  DEADLINE_EXCEEDED: status.DEADLINE_EXCEEDED,
  INTERNAL: status.INTERNAL,
};

/** The status of a call that failed as a whole. */
export function statusOf(failure: Failure, method: string): Status {
  const details = sinkMessage(failure);
  if (failure instanceof NoNativeQueries || failure === NOT_ON_A_WORKER)
    return { code: status.UNIMPLEMENTED, details };
  const code = STATUS_OF_CODE[sinkCode(failure)];
  const again = method === "Scan" && code === status.RESOURCE_EXHAUSTED && failure.retryable;
  return again ? { code, details, metadata: scanRejection(code, details) } : { code, details };
}

/** A `google.rpc.Status` that holds the `ErrorInfo` on which Sink's client sends a Scan again. */
function scanRejection(code: status, details: string): Metadata {
  const field = (number: number): number => (number << 3) | 2;
  const writer = protobuf.Writer.create().uint32(1 << 3);
  writer.int32(code).uint32(field(2)).string(details);
  writer.uint32(field(3)).fork().uint32(field(1)).string("type.googleapis.com/google.rpc.ErrorInfo");
  writer.uint32(field(2)).fork().uint32(field(1)).string("SCAN_ADMISSION_REJECTED");
  writer.uint32(field(2)).string("sink").ldelim().ldelim();
  const metadata = new Metadata();
  metadata.set("grpc-status-details-bin", Buffer.from(writer.finish()));
  return metadata;
}
