import { type Address, addressOf, parseAddress } from "../../model/address.js";
import { Failure, invalid } from "../../model/failure.js";
import type { ScanPage } from "../store.js";
import type { IndexLayout } from "./index-layout.js";
import type { SearchCluster } from "./search-cluster.js";
import { MAX_HITS, searchHits } from "./search-hits.js";
import { keyOfSearchId } from "./search-names.js";

/** The format's version, the index's UUID, a shard, and the last sequence number seen there. */
const CURSOR = /^1:(.+):(\d+):(-?\d+)$/;

/** Keeps every page on one copy of a shard. Neither server takes the other's spelling. */
const ONE_COPY = { elasticsearch: "sluice-scan", opensearch: "_primary_first" } as const;

/**
 * Walks shard by shard in the order of `_seq_no`. That needs no scroll or point in time, which a restart would lose,
 * and no sort on `_id`, which takes the cluster's heap. A rewritten document only moves ahead, so it may come twice
 * but is never passed over.
 */
export async function scanIndex(
  cluster: SearchCluster,
  layout: IndexLayout,
  place: { readonly store: string; readonly path: string },
  cursor: string | undefined,
  limit: number,
): Promise<ScanPage | Failure> {
  const parts = cursor === undefined ? undefined : CURSOR.exec(cursor);
  if (parts === null)
    return invalid("the scan's cursor is not one that this version of Sluice made for a search Store");
  // In another index the position means nothing, so the scan starts over.
  const [shard, after] = parts?.[1] === layout.uuid ? [Number(parts[2]), Number(parts[3])] : [0, -1];
  const size = Math.min(limit, MAX_HITS);
  const search = { size, _source: false, query: { range: { _seq_no: { gt: after } } }, sort: ["_seq_no"] };
  const hits = await searchHits(
    cluster,
    layout.index,
    search,
    `_shards:${shard}|${ONE_COPY[cluster.driver]}`,
  );
  if (hits instanceof Failure) return hits;

  const addresses: Address[] = [];
  for (const hit of hits) {
    const key = keyOfSearchId(hit._id);
    const address = key && parseAddress(addressOf(place.store, place.path, key).uri);
    if (address && !(address instanceof Failure)) addresses.push(address);
  }
  let next: string | undefined;
  if (hits.length === size) next = `1:${layout.uuid}:${shard}:${hits.at(-1)?._seq_no ?? after}`;
  else if (shard + 1 < layout.shards) next = `1:${layout.uuid}:${shard + 1}:-1`;
  return { addresses, skipped: hits.length - addresses.length, cursor: next };
}
