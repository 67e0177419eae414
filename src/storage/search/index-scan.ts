import { type Address, addressOf, parseAddress, type StorePath } from "../../model/address.js";
import { Failure, invalid } from "../../model/failure.js";
import type { ScanPage } from "../store.js";
import type { IndexLayout } from "./index-layout.js";
import type { SearchCluster } from "./search-cluster.js";
import { MAX_HITS, searchHits } from "./search-hits.js";
import { keyOfSearchId } from "./search-names.js";

/** The format's version, the index's UUID, a shard, and the last sequence number seen there. */
const CURSOR = /^1:(.+):(\d{1,5}):(-?\d{1,16})$/;

/** Keeps every page on one copy of a shard. Neither server takes the other's spelling. */
const ONE_COPY = { elasticsearch: "sluice-scan", opensearch: "_primary_first" } as const;

/**
 * Walks shard by shard in the order of `_seq_no`. That needs no scroll or point in time, which a restart would lose,
 * and no sort on `_id`, which takes the cluster's heap. A rewritten document only moves ahead, so it may come twice
 * but is never passed over.
 */
export class IndexWalk {
  readonly layout: IndexLayout;
  readonly #shard: number;
  readonly #after: number;

  private constructor(layout: IndexLayout, shard: number, after: number) {
    this.layout = layout;
    this.#shard = shard;
    this.#after = after;
  }

  static from(layout: IndexLayout, cursor: string | undefined): IndexWalk | Failure {
    const parts = cursor === undefined ? undefined : CURSOR.exec(cursor);
    // In another index the position means nothing, so the walk starts over.
    if (parts !== null && parts?.[1] !== layout.uuid) return new IndexWalk(layout, 0, -1);
    if (parts && Number(parts[2]) < layout.shards)
      return new IndexWalk(layout, Number(parts[2]), Number(parts[3]));
    return invalid("the scan's cursor is not one that this version of Sluice made for a search Store");
  }

  get isAtStart(): boolean {
    return this.#shard === 0 && this.#after === -1;
  }

  preference(driver: keyof typeof ONE_COPY): string {
    return `_shards:${this.#shard}|${ONE_COPY[driver]}`;
  }

  /** The query for what lies ahead in the shard, as far as a sequence number. */
  upTo(last?: number): object {
    return { range: { _seq_no: { gt: this.#after, lte: last } } };
  }

  /** The cursor after a sequence number, or else after the whole shard. Undefined at the end. */
  next(last: number | undefined): string | undefined {
    const { uuid, shards } = this.layout;
    if (last !== undefined) return `1:${uuid}:${this.#shard}:${last}`;
    return this.#shard + 1 < shards ? `1:${uuid}:${this.#shard + 1}:-1` : undefined;
  }
}

export async function scanIndex(
  cluster: SearchCluster,
  layout: IndexLayout,
  place: StorePath,
  cursor: string | undefined,
  limit: number,
): Promise<ScanPage | Failure> {
  const walk = IndexWalk.from(layout, cursor);
  if (walk instanceof Failure) return walk;
  const size = Math.min(limit, MAX_HITS);
  const search = { size, _source: false, query: walk.upTo(), sort: ["_seq_no"] };
  const hits = await searchHits(cluster, layout.index, search, walk.preference(cluster.driver));
  if (hits instanceof Failure) return hits;
  const addresses = hits.flatMap((hit) => addressOfHit(place, hit) ?? []);
  return { addresses, skipped: hits.length - addresses.length, cursor: walk.next(hits[size - 1]?._seq_no) };
}

export function addressOfHit(
  { store, path }: StorePath,
  { _id }: { readonly _id: string },
): Address | undefined {
  const key = keyOfSearchId(_id);
  const address = key && parseAddress(addressOf(store, path, key).uri);
  return address instanceof Failure ? undefined : address;
}
