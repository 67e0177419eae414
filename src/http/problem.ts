import { STATUS_CODES } from "node:http";
import type { Failure, FailureCode } from "../model/failure.js";
import { KeyReused } from "../model/idempotency-key.js";
import { BadField, Refusal } from "../service/refusal.js";
import { Encoded } from "./message.js";

export const PROBLEM_TYPE = "application/problem+json";
const RETRY_AFTER_SECONDS = "1";

const STATUS_OF_CODE: Record<FailureCode, number> = {
  INVALID_ARGUMENT: 400,
  NOT_FOUND: 404,
  CONFLICT: 409,
  PRECONDITION_FAILED: 412,
  RESOURCE_EXHAUSTED: 429,
  INTERNAL: 500,
  UNAVAILABLE: 503,
  DEADLINE_EXCEEDED: 504,
};

/** The refusal of a whole request, sent as an RFC 9457 problem document. */
export class Problem {
  constructor(
    readonly status: number,
    /** Names the cause and, where there is one, the fix. */
    readonly detail: string,
    /** Further members of the document. */
    readonly members: Readonly<Record<string, unknown>> = {},
  ) {}

  get encoded(): Encoded<string> {
    const { status, detail, members } = this;
    const text = JSON.stringify({
      type: "about:blank",
      title: STATUS_CODES[status],
      status,
      detail,
      ...members,
    });
    const retry = (status === 429 || status === 503) && members["outcome_unknown"] !== true;
    return new Encoded(text, PROBLEM_TYPE, status, {
      ...(retry && { "retry-after": RETRY_AFTER_SECONDS }),
      ...(status === 401 && { "www-authenticate": "Bearer" }),
    });
  }
}

export function problemOf(failure: Failure, status = statusOf(failure)): Problem {
  const { code, message, retryable } = failure;
  if (failure instanceof BadField) return new Problem(status, message, { code, field: failure.field });
  return new Problem(status, message, {
    code,
    retryable,
    ...(failure.outcomeUnknown && { outcome_unknown: true }),
    ...(failure instanceof Refusal && failure.facts),
    ...failure.grounds,
  });
}

function statusOf(failure: Failure): number {
  if (failure instanceof KeyReused) return 422;
  // A writer's refusal keeps its status even where the batch may have landed: the producer must act on its `reason`.
  if (failure instanceof Refusal && "reason" in failure.facts) return STATUS_OF_CODE[failure.code];
  // Proxies and clients resend on 429 and 503, so neither may stand for a write that may have landed.
  if (failure.outcomeUnknown) return failure.code === "DEADLINE_EXCEEDED" ? 504 : 502;
  if (failure.code === "RESOURCE_EXHAUSTED" && !failure.retryable) return 413;
  return STATUS_OF_CODE[failure.code];
}
