import { type Failure, invalid } from "../../../model/failure.js";
import { quote } from "../../../model/quote.js";
import type { NativeRequest } from "./request-reader.js";

const READS = "GET|HEAD|OPTIONS";

/** Each is matched against the method, a space and the endpoint. */
const anyOf = (patterns: string[]): RegExp => new RegExp(`^(${patterns.join("|")})$`);

const OF_AN_INDEX = anyOf([
  `(${READS}) .*`,
  "(PUT|POST|DELETE) _doc/[^/]+",
  "(PUT|POST) (_create/[^/]+|_mapping|_bulk)",
  "POST (_doc|_update/[^/]+|_explain/[^/]+|_termvectors(/[^/]+)?)",
  "POST (_search|_msearch)(/template)?",
  "POST (_mget|_count|_search_shards|_mtermvectors|_analyze|_field_caps|_rank_eval|_terms_enum|_validate/query)",
  "POST (_pit|_search/point_in_time|_update_by_query|_delete_by_query|_refresh|_flush|_forcemerge|_cache/clear)",
]);

/** With no index, only what describes the cluster, goes on with an earlier search, or names its indices in its body. */
const OF_THE_CLUSTER = anyOf([
  `(${READS}) (|(_cluster|_cat|_nodes|_tasks|_stats|_segments|_recovery|_mapping|_settings|_alias|_aliases)(/.*)?)`,
  `(${READS}) (_template|_index_template|_component_template|_data_stream)(/.*)?`,
  "(GET|POST) (_search|_mget|_mtermvectors|_analyze|_msearch(/template)?|_render/template(/[^/]+)?)",
  "(GET|POST|DELETE) _search/scroll(/[^/]+)?",
  "DELETE (_pit|_search/point_in_time)",
  "(PUT|POST) _bulk",
  "POST _reindex",
]);

export function checkEndpoint({ method, index, endpoint }: NativeRequest): Failure | undefined {
  const line = `${method} ${endpoint}`;
  if ((index === undefined ? OF_THE_CLUSTER : OF_AN_INDEX).test(line)) return undefined;
  const advice = index === undefined && endpoint !== "" && OF_AN_INDEX.test(line) ? " without an index" : "";
  return invalid(`${method} ${quote(`/${endpoint}`)} is not allowed${advice}`);
}

export function onlyReads({ method }: NativeRequest): boolean {
  return READS.split("|").includes(method);
}
