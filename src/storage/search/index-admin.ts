import type { Failure } from "../../model/failure.js";
import type { FieldType } from "../store.js";
import type { SearchCluster } from "./search-cluster.js";
import { classifyReply, errorOf } from "./search-failures.js";
import { indexUrl } from "./search-names.js";

/** An integer past 64 bits stays in the document, unindexed, and does not make the index refuse it. */
const MAPPINGS: Readonly<Record<FieldType, object>> = {
  integer: { type: "long", ignore_malformed: true },
  float: { type: "double" },
  boolean: { type: "boolean" },
  date: { type: "date" },
  opaque: { type: "object", enabled: false },
};

export function createIndex(
  cluster: SearchCluster,
  index: string,
  fields: ReadonlyMap<string, FieldType>,
): Promise<Failure | undefined> {
  const properties = Object.fromEntries([...fields].map(([name, type]) => [name, MAPPINGS[type]]));
  const body = JSON.stringify({ mappings: { date_detection: false, properties } });
  return putIndex(cluster, index, body);
}

/** One that exists is left as it is. */
export async function putIndex(
  cluster: SearchCluster,
  index: string,
  body: string,
): Promise<Failure | undefined> {
  const reply = await cluster.send({ method: "PUT", path: indexUrl(index), body, repeatable: true });
  const exists =
    reply.kind === "answered" && errorOf(reply.body)?.type === "resource_already_exists_exception";
  return exists || (reply.kind === "answered" && reply.status === 200)
    ? undefined
    : classifyReply(reply).failure;
}

export async function deleteIndex(cluster: SearchCluster, index: string): Promise<Failure | undefined> {
  const reply = await cluster.send({ method: "DELETE", path: indexUrl(index), repeatable: true });
  const isGone = reply.kind === "answered" && (reply.status === 200 || reply.status === 404);
  return isGone ? undefined : classifyReply(reply).failure;
}
