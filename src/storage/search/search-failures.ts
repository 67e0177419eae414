// The one place that decides what an error means: whether anything was written, and whether trying again can help.
import { Failure, invalid, overloaded, unavailable } from "../../model/failure.js";
import { parseJson } from "./json-spans.js";
import type { Reply } from "./search-endpoint.js";

export interface ServerError {
  readonly type?: string;
  readonly reason?: string | null;
  readonly caused_by?: ServerError;
  readonly shard?: string;
}

interface Failed<Kind> {
  readonly kind: Kind;
  readonly failure: Failure;
}

/** Permanent for the operation. Nothing was written. */
type Rejected = Failed<"rejected">;
/** Temporary. Nothing was written. */
type Unavailable = Failed<"unavailable">;
type Unknown = Failed<"unknown">;
/** Nothing was written, and the fault is the document's if the index proves to take a blameless one. */
export type Suspect = Failed<"suspect">;

export type Refusal = Rejected | Unavailable;

const MAX_REASON_LENGTH = 600;

/** The name or the index can never take this operation. */
const NAME_ERRORS = new Set(["invalid_index_name_exception", "routing_missing_exception"]);

/** Errors that a document can cause. An index that cannot map Sluice's own field causes the same ones. */
const CONTENT_ERRORS = new Set([
  "mapper_parsing_exception",
  "document_parsing_exception",
  "strict_dynamic_mapping_exception",
  "illegal_argument_exception",
  "parse_exception",
  "x_content_parse_exception",
]);

/** Raised before the request reaches a shard, whatever the status. */
const TURNED_AWAY = new Set([
  "cluster_block_exception",
  "master_not_discovered_exception",
  "cluster_manager_not_discovered_exception",
]);

/** A shard of a new index gives these for a moment. */
const SHARD_STARTING = new Set([
  "no_shard_available_action_exception",
  "illegal_index_shard_state_exception",
  "shard_not_found_exception",
]);

export function rejected(failure: Failure): Rejected {
  return { kind: "rejected", failure };
}

export function notNow(failure: Failure): Unavailable {
  return { kind: "unavailable", failure };
}

export function untilChanged(message: string): Unavailable {
  return notNow(unavailable(message));
}

export function garbled(): Failure {
  return unavailable("the search cluster's reply does not line up with the request");
}

/** A request that failed as a whole. That never proves anything about one document. */
export function classifyReply(reply: Reply): Unavailable | Unknown {
  switch (reply.kind) {
    case "unsent":
      return untilChanged(`cannot reach the search cluster: ${reply.cause}`);
    case "lost": {
      const message = `no reply from the search cluster: ${reply.cause}`;
      return {
        kind: "unknown",
        failure: new Failure(reply.timedOut ? "DEADLINE_EXCEEDED" : "UNAVAILABLE", message, true),
      };
    }
    case "oversized":
      return { kind: "unknown", failure: unavailable("the search cluster's reply is too large to read") };
    case "answered":
      return classifyStatus(reply.status, errorOf(reply.body));
  }
}

function classifyStatus(status: number, error: ServerError | undefined): Unavailable | Unknown {
  // The reason is left out: whoever refuses credentials may quote them.
  if (status === 401) {
    return untilChanged(
      "the search cluster refused the credentials (401): check the username and password, or the API key",
    );
  }
  const message = `the search cluster answered ${status}${error ? `: ${describe(error)}` : ""}`;
  if (TURNED_AWAY.has(error?.type ?? "")) return untilChanged(message);
  if (status === 429) return notNow(overloaded(message));
  // A proxy may answer 408 or 499 after it has passed the request on.
  const refused = status >= 300 && status < 500 && status !== 408 && status !== 499;
  return { kind: refused ? "unavailable" : "unknown", failure: unavailable(message) };
}

/** One item of a bulk. */
export function classifyWrite(
  index: string,
  status: number,
  error: ServerError,
): { readonly kind: "conflict" } | Refusal | Suspect | Unknown {
  const type = error.type ?? "";
  if (type === "version_conflict_engine_exception") return { kind: "conflict" };
  if (type === "index_not_found_exception") {
    return untilChanged(
      `the index "${index}" does not exist, and the cluster will not create it: ${describe(error)}`,
    );
  }
  const message = `the index "${index}" refused the write: ${describe(error)}`;
  if (NAME_ERRORS.has(type)) return rejected(invalid(message));
  if (status === 400 && CONTENT_ERRORS.has(type)) return { kind: "suspect", failure: invalid(message) };
  // A full disk blocks an index with 429. That is no reason to slow the writes to other indices.
  if (TURNED_AWAY.has(type)) return untilChanged(message);
  if (status === 429) return notNow(overloaded(message));
  if (status >= 400 && status < 500) return untilChanged(message);
  // A primary that is lost, or slow to answer, may have taken the write first.
  return {
    kind: "unknown",
    failure: unavailable(`the index "${index}" did not confirm the write: ${describe(error)}`),
  };
}

/** One item of a multi-get, other than one for a missing index. */
export function classifyRead(index: string, error: ServerError): Refusal {
  const type = error.type ?? "";
  const message = `the index "${index}" refused the read: ${describe(error)}`;
  if (NAME_ERRORS.has(type)) return rejected(invalid(message));
  const busy = type.endsWith("rejected_execution_exception") || type === "circuit_breaking_exception";
  return notNow(busy ? overloaded(message) : unavailable(message));
}

export function isShardStarting(error: ServerError | undefined): boolean {
  return SHARD_STARTING.has(error?.type ?? "");
}

/** Only an error in the cluster's own shape is passed on. A proxy's page may hold anything, our headers included. */
export function errorOf(body: Buffer): ServerError | undefined {
  const error = (parseJson(body) as { error?: ServerError } | null | undefined)?.error;
  return typeof error?.type === "string" ? error : undefined;
}

function describe(error: ServerError): string {
  let root = error;
  while (root.caused_by) root = root.caused_by;
  const reasons = [error.type, error.reason, root === error ? undefined : root.reason];
  return reasons
    .filter((text) => typeof text === "string")
    .map((text) => (text.length > MAX_REASON_LENGTH ? `${text.slice(0, MAX_REASON_LENGTH)}…` : text))
    .join(": ");
}
