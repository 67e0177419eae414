import { LRUCache } from "lru-cache";

const MAX_INDICES = 10_000;

/** By shard number. A shard's primary term starts at 1, and rises whenever it gets another primary. */
export type Terms = ReadonlyMap<string, number>;

const NONE: Terms = new Map();

/** The latest primary term that each shard was seen in. */
export class ShardTerms {
  readonly #byIndex = new LRUCache<string, Terms>({ max: MAX_INDICES });

  /** As of now: the map never changes. */
  of(uuid: string): Terms {
    return this.#byIndex.get(uuid) ?? NONE;
  }

  note(uuid: string, shard: string, term: number): void {
    const terms = this.of(uuid);
    if (term > (terms.get(shard) ?? 1)) this.#byIndex.set(uuid, new Map(terms).set(shard, term));
  }
}
