import { Failure, invalid, unavailable } from "../../../model/failure.js";
import { isOversized, type Oversized, PageFill } from "../../listing.js";
import type { NativeCommand, NativeCount, Projection, QueryOptions, SeekOptions } from "../../native.js";
import type { SearchCluster } from "../search-cluster.js";
import { classifyReply, garbled } from "../search-failures.js";
import type { SourceCodec } from "../source-codec.js";
import { excluding, hide, isFlagged } from "./hiding.js";
import { IndexReach } from "./index-reach.js";
import {
  isObject,
  type Json,
  type JsonObject,
  listOf,
  memberOf,
  parseObject,
  print,
  textOf,
  verbatim,
} from "./json-tree.js";
import { assemble, type NativeRequest, readRequest } from "./request-reader.js";

/** As parameters or in the body, these would page in another way, or give part of an answer. */
const REFUSED = ["scroll", "pit", "search_after", "filter_path", "terminate_after"];
const REFUSED_IN_SCANS = [
  "from",
  "collapse",
  "aggs",
  "aggregations",
  "rescore",
  "suggest",
  "knn",
  "retriever",
];
/** Sluice sets these itself. */
const REPLACED = ["from", "size", "track_total_hits", "rest_total_hits_as_int"];
const UNSTABLE_SORTS = ["_id", "_doc", "_shard_doc", "_score", "_script"];
const SOURCE_PARAMETERS = ["_source", "_source_includes", "_source_excludes"];
/** A document is flagged only for a moment, so one more search nearly always does. */
const MAX_SEARCHES = 5;

interface Search {
  readonly request: NativeRequest;
  readonly body: JsonObject;
}

/** Query, Count and Scan, each of which is a `_search`. */
export class NativeSearches {
  readonly #cluster: SearchCluster;
  readonly #codec: SourceCodec;

  constructor(cluster: SearchCluster, codec: SourceCodec) {
    this.#cluster = cluster;
    this.#codec = codec;
  }

  async query(
    command: NativeCommand,
    { offset, size, sort, projection, maxBytes }: QueryOptions,
  ): Promise<{ documents: Buffer[]; hasMore: boolean } | Oversized | Failure> {
    const search = await this.#prepare(command, ["collapse"], projection);
    if (search instanceof Failure) return search;
    if (sort.length > 0) {
      search.request.parameters.delete("sort");
      search.body.set(
        "sort",
        verbatim(sort.map(({ field, descending }) => ({ [field]: descending ? "desc" : "asc" }))),
      );
    }
    search.body.set("from", verbatim(offset));
    const hits = await this.#hits(search, size + 1, maxBytes);
    if (hits instanceof Failure || isOversized(hits)) return hits;
    return {
      documents: hits.slice(0, size).map((hit) => Buffer.from(print(hit))),
      hasMore: hits.length > size,
    };
  }

  async count(command: NativeCommand): Promise<NativeCount | Failure> {
    const search = await this.#prepare(command, [], undefined);
    if (search instanceof Failure) return search;
    for (const name of ["sort", "rescore", "collapse", "aggs", "aggregations", "suggest"])
      search.body.delete(name);
    search.body.set("size", verbatim(0)).set("track_total_hits", true);
    const answer = await this.#send(search, 2 ** 20);
    if (answer instanceof Failure) return answer;
    const total = isOversized(answer) ? undefined : textOf(memberOf(answer, "hits", "total", "value"));
    return total === undefined ? garbled() : { count: Number(total), estimated: false };
  }

  async scan(
    command: NativeCommand,
    { after, size, projection, maxBytes }: SeekOptions,
  ): Promise<{ documents: Buffer[]; position: Buffer | undefined } | Oversized | Failure> {
    const search = await this.#prepare(command, REFUSED_IN_SCANS, projection);
    if (search instanceof Failure) return search;
    const refusal = checkSort(search) ?? seek(search.body, after);
    if (refusal) return refusal;
    // A reply that is too long is cut off, so only asking for fewer can tell how many fit.
    for (let asked = size; ; asked = Math.ceil(asked / 4)) {
      const hits = await this.#hits(search, asked + 1, maxBytes);
      if (hits instanceof Failure) return hits;
      if (!isOversized(hits)) return pageOf(hits, asked, maxBytes);
      if (asked === 1) return hits;
    }
  }

  async #prepare(
    command: NativeCommand,
    refusedToo: string[],
    projection: Projection | undefined,
  ): Promise<Search | Failure> {
    const request = readRequest(command, { method: "POST", path: "_search" });
    if (request instanceof Failure) return request;
    const { method, endpoint, parameters, bodies } = request;
    if (endpoint !== "_search" || (method !== "GET" && method !== "POST"))
      return invalid("A query, a count or a scan is a GET or POST of _search");
    const body = (bodies[0] ??= new Map());
    const refused = [...REFUSED, ...refusedToo].find((name) => body.has(name) || parameters.has(name));
    if (refused) return invalid(`This search cannot have ${refused}`);
    const reach = new IndexReach(this.#cluster, this.#codec.field);
    if (!reach.add(request.index)) return invalid("A search must name its index, in the URI or the path");
    const refusal = reach.addSearch(body) ?? (await reach.check());
    if (refusal) return refusal;

    for (const name of REPLACED) {
      body.delete(name);
      parameters.delete(name);
    }
    if (projection) {
      for (const name of SOURCE_PARAMETERS) parameters.delete(name);
      body.set("_source", new Map([[projection.exclude ? "excludes" : "includes", [...projection.fields]]]));
    }
    parameters.set("allow_partial_search_results", "false");
    // Unlike the query, a post_filter also holds where the parameter `q` takes the query's place.
    excluding(body.set("track_total_hits", false), "post_filter", this.#codec.notFlagged);
    return { request: { ...request, method: "POST" }, body };
  }

  /** Where the index cannot tell flagged documents, they show in their sources, and the search is made again without them. */
  async #hits(
    { request, body: given }: Search,
    size: number,
    maxBytes: number,
  ): Promise<Json[] | Oversized | Failure> {
    const body = new Map(given).set("size", verbatim(size));
    if (given.has("_source")) body.set("_source", withField(given.get("_source"), this.#codec.field));
    for (let searches = 0; searches < MAX_SEARCHES; searches++) {
      const answer = await this.#send({ request, body }, maxBytes);
      if (answer instanceof Failure || isOversized(answer)) return answer;
      const hits = memberOf(answer, "hits", "hits");
      if (!Array.isArray(hits) || !hits.every(isObject)) return garbled();
      const flagged = hits.filter((hit) => isFlagged(hit, this.#codec));
      if (flagged.length === 0) {
        hide(hits, this.#codec);
        if (given.get("_source") === false) for (const hit of hits) hit.delete("_source");
        return hits;
      }
      const each = flagged.map((hit) => ({
        bool: { filter: ["_index", "_id"].map((name) => ({ term: { [name]: hit.get(name) } })) },
      }));
      excluding(body, "post_filter", { bool: { must_not: each } });
    }
    return unavailable("The search keeps finding documents that are being deleted");
  }

  async #send({ request, body }: Search, maxReplyBytes: number): Promise<JsonObject | Oversized | Failure> {
    const reply = await this.#cluster.send({
      ...assemble({ ...request, bodies: [body] }),
      repeatable: true,
      maxReplyBytes,
    });
    if (reply.kind === "oversized") return reply;
    if (reply.kind !== "answered" || reply.status !== 200) {
      const { failure } = classifyReply(reply);
      const status = reply.kind === "answered" ? reply.status : 0;
      return status === 400
        ? invalid(failure.message)
        : status === 404
          ? new Failure("NOT_FOUND", failure.message)
          : failure;
    }
    const answer = parseObject(reply.body);
    if (answer instanceof Failure) return invalid(`A hit cannot be read: ${answer.message}`);
    const partial =
      answer.get("timed_out") === true || Number(textOf(memberOf(answer, "_shards", "failed"))) > 0;
    return partial ? unavailable("The search timed out, or failed on a shard") : answer;
  }
}

/** A `_source` option that also fetches the metadata field. */
function withField(source: Json | undefined, field: string): Json {
  if (source === true) return source;
  if (source === false) return [field];
  const includes = listOf(isObject(source) ? (source.get("includes") ?? source.get("include")) : source);
  const option: JsonObject = new Map(isObject(source) ? source : []);
  option.delete("include");
  if (option.has("excludes"))
    option.set(
      "excludes",
      listOf(option.get("excludes")).filter((name) => name !== field),
    );
  return option.set("includes", includes.length > 0 ? [...includes, field] : []);
}

function checkSort({ request, body }: Search): Failure | undefined {
  const fields = listOf(body.get("sort")).flatMap((sort) =>
    isObject(sort) ? [...sort.keys()] : (textOf(sort) ?? []),
  );
  if (
    fields.length > 0 &&
    !request.parameters.has("sort") &&
    !fields.some((field) => UNSTABLE_SORTS.includes(field))
  )
    return undefined;
  return invalid(
    `A scan needs a sort in its body, on fields that are unique together, and not on ${UNSTABLE_SORTS.join(", ")}`,
  );
}

/** A position is the last hit's sort values. */
function seek(body: JsonObject, position: Buffer | undefined): Failure | undefined {
  if (position === undefined) return undefined;
  const parsed = parseObject(position);
  const values = parsed instanceof Failure ? undefined : parsed.get("sort");
  return Array.isArray(values)
    ? void body.set("search_after", values)
    : invalid("The cursor is not one that this Store gave");
}

/** `hits` has one more than the page where there is another. */
function pageOf(
  hits: Json[],
  size: number,
  maxBytes: number,
): { documents: Buffer[]; position: Buffer | undefined } | Oversized | Failure {
  const sorts = hits.map((hit) => print(memberOf(hit, "sort") ?? null));
  if (sorts.some((sort, n) => sort === sorts[n - 1]))
    return invalid(
      "Two documents have the same sort values, so a scan could pass one over; add a unique field to the sort",
    );
  const fill = new PageFill<Buffer>(maxBytes);
  for (const hit of hits.slice(0, size)) {
    const text = Buffer.from(print(hit));
    if (fill.admits(text.length)) fill.items.push(text);
  }
  const { length } = fill.items;
  const position = length < hits.length ? Buffer.from(`{"sort":${sorts[length - 1]}}`) : undefined;
  return fill.oversized ?? { documents: fill.items, position };
}
