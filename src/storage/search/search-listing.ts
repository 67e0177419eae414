// An index cannot be sorted by `_id`: Elasticsearch refuses, and OpenSearch would load every one into its heap. Nor can
// it be asked for the ids with a prefix. So a listing takes the walk of `index-scan.ts`, and picks the keys itself.

import { escapeSegment, type StorePath } from "../../model/address.js";
import { Failure, invalid, tooLarge, unavailable } from "../../model/failure.js";
import {
  isOversized,
  type Listed,
  type ListedPage,
  type Listing,
  type Oversized,
  PageFill,
  type PageRequest,
} from "../listing.js";
import type { IndexCatalog } from "./index-catalog.js";
import type { IndexLayout } from "./index-layout.js";
import { addressOfHit, IndexWalk } from "./index-scan.js";
import type { SearchCluster } from "./search-cluster.js";
import { MAX_REPLY_BYTES } from "./search-endpoint.js";
import { classifyReply, garbled } from "./search-failures.js";
import { type Hit, MAX_HITS, searchHits, searchSources } from "./search-hits.js";
import { checkPath, indexUrl, keyOfSearchId } from "./search-names.js";
import type { SourceCodec } from "./source-codec.js";

const END: ListedPage = { documents: [], skipped: 0, position: undefined };

/** The stretch of a shard that a page covers. `last` is undefined where it reaches the shard's end. */
interface Stretch {
  readonly hits: readonly Hit<Buffer>[];
  readonly last: number | undefined;
}

export class SearchListing implements Listing {
  readonly inKeyOrder = false;
  readonly #cluster: SearchCluster;
  readonly #catalog: IndexCatalog;
  readonly #codec: SourceCodec;

  constructor(cluster: SearchCluster, catalog: IndexCatalog, codec: SourceCodec) {
    this.#cluster = cluster;
    this.#catalog = catalog;
    this.#codec = codec;
  }

  async page(path: StorePath, request: PageRequest): Promise<ListedPage | Oversized | Failure> {
    const layout = await this.#layoutOf(path);
    if (layout === undefined || layout instanceof Failure) return layout ?? END;
    const walk = IndexWalk.from(layout, request.after);
    if (walk instanceof Failure) return walk;
    const stretch =
      (walk.isAtStart ? await this.#refresh(layout) : undefined) ?? (await this.#stretch(walk, request));
    if (stretch instanceof Failure || isOversized(stretch)) return stretch;

    const fill = new PageFill<Listed>(request.maxBytes);
    let skipped = 0;
    let last: number | undefined;
    for (const hit of stretch.hits) {
      const address = addressOfHit(path, hit);
      const stored = this.#codec.decode(hit._source, layout.uuid);
      if (stored instanceof Failure && stored.retryable) return stored;
      if (stored instanceof Failure || !address) skipped++;
      else if (!stored.metadata?.deleted) {
        if (!fill.admits(stored.document.length)) break;
        fill.items.push({ address, document: stored.document });
      }
      last = hit._seq_no;
    }
    return (
      fill.oversized ?? {
        documents: fill.items,
        skipped,
        position: walk.next(fill.full ? last : stretch.last),
      }
    );
  }

  async count(path: StorePath): Promise<number | Failure> {
    const layout = await this.#layoutOf(path);
    if (layout === undefined || layout instanceof Failure) return layout ?? 0;
    const answer =
      (await this.#refresh(layout)) ??
      (await this.#cluster.ask<{ count?: number; _shards?: { total: number; successful: number } }>({
        method: "POST",
        path: indexUrl(layout.index, "/_count"),
        body: JSON.stringify({ query: this.#codec.notFlagged }),
      }));
    if (answer instanceof Failure) return answer;
    if (answer._shards?.successful !== answer._shards?.total)
      return unavailable(`a shard of "${layout.index}" could not be counted`);
    return answer.count ?? garbled();
  }

  async paths(after: string, limit: number): Promise<string[] | Failure> {
    // A wildcard leaves hidden indices out, and Sluice's own are hidden.
    const query = "expand_wildcards=open&filter_path=*.settings.index.uuid";
    const indices = await this.#cluster.ask({ method: "GET", path: "/*/_settings/index.uuid", query }, {});
    if (indices instanceof Failure) return indices;
    const names = Object.keys(indices).filter((name) => !name.startsWith(".") && !checkPath([name]));
    return names
      .map(escapeSegment)
      .filter((path) => path > after)
      .sort()
      .slice(0, limit);
  }

  /** Undefined where there is no such index. */
  async #layoutOf({ segments }: StorePath): Promise<IndexLayout | undefined | Failure> {
    const layout = checkPath(segments) ?? (await this.#catalog.confirmed(segments[0] as string));
    if (layout instanceof Failure) return layout;
    if ([segments[0], layout.kind === "index" ? layout.index : ""].some((name) => name?.startsWith(".")))
      return invalid("an index whose name starts with a dot is taken for the system's, and is not listed");
    if (layout.kind === "index") return layout;
    return layout.kind === "missing" ? undefined : layout.refusal.failure;
  }

  /** Without the privilege to refresh, a listing shows what a search would. */
  async #refresh({ index }: IndexLayout): Promise<Failure | undefined> {
    const reply = await this.#cluster.send({
      method: "POST",
      path: indexUrl(index, "/_refresh"),
      repeatable: true,
    });
    return reply.kind === "answered" && [200, 403].includes(reply.status)
      ? undefined
      : classifyReply(reply).failure;
  }

  async #stretch(
    walk: IndexWalk,
    { prefix, limit, maxBytes }: PageRequest,
  ): Promise<Stretch | Oversized | Failure> {
    const picked = prefix === "" ? undefined : await this.#pick(walk, prefix, limit);
    if (picked instanceof Failure) return picked;
    if (picked?.ids.length === 0) return { hits: [], last: picked.last };
    const query = picked
      ? { bool: { filter: [walk.upTo(picked.last), { ids: { values: picked.ids } }] } }
      : walk.upTo();
    const preference = walk.preference(this.#cluster.driver);
    // A reply that is too long is cut off, so only asking for fewer can tell how many fit.
    for (let size = limit; ; size = Math.ceil(size / 4)) {
      const search = { size, query, sort: ["_seq_no"] };
      const hits = await searchSources(this.#cluster, walk.layout, search, preference, maxBytes);
      if (hits instanceof Failure) return hits;
      if (!isOversized(hits))
        return { hits, last: hits.length === size ? hits.at(-1)?._seq_no : picked?.last };
      if (size > 1) continue;
      return maxBytes < MAX_REPLY_BYTES
        ? hits
        : tooLarge(`a stored document is over ${MAX_REPLY_BYTES} bytes`);
    }
  }

  /** The next ids that have the prefix, out of as many as one search gives. */
  async #pick(
    walk: IndexWalk,
    prefix: string,
    limit: number,
  ): Promise<{ ids: string[]; last: number | undefined } | Failure> {
    const size = Math.min(MAX_HITS, Math.max(1000, limit * 10));
    const search = { size, _source: false, query: walk.upTo(), sort: ["_seq_no"] };
    const hits = await searchHits(
      this.#cluster,
      walk.layout.index,
      search,
      walk.preference(this.#cluster.driver),
    );
    if (hits instanceof Failure) return hits;
    const matches = hits.filter(({ _id }) => {
      const key = keyOfSearchId(_id);
      return key?.kind === "string" && key.text.startsWith(prefix);
    });
    const last = matches[limit - 1] ?? hits[size - 1];
    return { ids: matches.slice(0, limit).map(({ _id }) => _id), last: last?._seq_no };
  }
}
