import { Failure, unavailable } from "../../model/failure.js";
import type { SearchCluster } from "./search-cluster.js";
import { garbled } from "./search-failures.js";
import { indexUrl } from "./search-names.js";
import type { Position } from "./search-version.js";

/** The most hits that an index gives for one search by default. */
export const MAX_HITS = 10_000;

interface Hit<Source> extends Position {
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
  const answer = await cluster.ask<Answer<Source>>({
    method: "POST",
    path: indexUrl(index, "/_search"),
    query: `allow_partial_search_results=false${preference ? `&preference=${encodeURIComponent(preference)}` : ""}`,
    body: JSON.stringify({ ...search, track_total_hits: false, seq_no_primary_term: true }),
  });
  if (answer instanceof Failure) return answer;
  if (answer.timed_out) return unavailable(`a search of "${index}" timed out`);
  return Array.isArray(answer.hits?.hits) ? answer.hits.hits : garbled();
}
