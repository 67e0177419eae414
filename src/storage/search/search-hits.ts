import { Failure, unavailable } from "../../model/failure.js";
import type { Oversized } from "../listing.js";
import type { IndexLayout } from "./index-layout.js";
import { cutSources } from "./json-spans.js";
import type { SearchCluster } from "./search-cluster.js";
import { MAX_REPLY_BYTES } from "./search-endpoint.js";
import { classifyReply, garbled } from "./search-failures.js";
import { indexUrl } from "./search-names.js";
import type { Position } from "./search-version.js";

/** The most hits that an index gives for one search by default. */
export const MAX_HITS = 10_000;
/** What a reply says of a hit besides its source. */
const HIT_BYTES = 1024;

export interface Hit<Source> extends Position {
  readonly _id: string;
  readonly _source: Source;
}

interface Answer<Source> {
  readonly timed_out?: boolean;
  readonly hits?: { readonly hits?: Hit<Source>[] };
}

/** One page of a search, whole or not at all. */
export async function searchHits<Source>(
  cluster: SearchCluster,
  index: string,
  search: object,
  preference?: string,
): Promise<Hit<Source>[] | Failure> {
  const answer = await cluster.ask<Answer<Source>>(requestFor(index, search, preference));
  return answer instanceof Failure ? answer : hitsOf(index, answer);
}

/** The same for users' documents, whose sources stay the reply's own bytes. */
export async function searchSources(
  cluster: SearchCluster,
  layout: IndexLayout,
  search: { readonly size: number },
  preference: string,
  maxBytes: number,
): Promise<Hit<Buffer>[] | Oversized | Failure> {
  const reply = await cluster.send({
    ...requestFor(
      layout.index,
      { ...search, ...(layout.hidesVectors && { _source: { exclude_vectors: false } }) },
      preference,
    ),
    repeatable: true,
    maxReplyBytes: Math.min(MAX_REPLY_BYTES, maxBytes + (search.size + 1) * HIT_BYTES),
  });
  if (reply.kind === "oversized") return reply;
  if (reply.kind !== "answered" || reply.status !== 200) return classifyReply(reply).failure;
  const { envelope, sources } = cutSources(reply.body);
  const hits = hitsOf(layout.index, envelope as Answer<number> | undefined);
  if (hits instanceof Failure) return hits;
  return hits.length === sources.length
    ? hits.map((hit, n) => ({ ...hit, _source: sources[n] as Buffer }))
    : garbled();
}

function requestFor(index: string, search: object, preference: string | undefined) {
  return {
    method: "POST",
    path: indexUrl(index, "/_search"),
    query: `allow_partial_search_results=false${preference ? `&preference=${encodeURIComponent(preference)}` : ""}`,
    body: JSON.stringify({ ...search, track_total_hits: false, seq_no_primary_term: true }),
  } as const;
}

function hitsOf<Source>(index: string, answer: Answer<Source> | undefined): Hit<Source>[] | Failure {
  if (answer?.timed_out) return unavailable(`a search of "${index}" timed out`);
  return Array.isArray(answer?.hits?.hits) ? answer.hits.hits : garbled();
}
