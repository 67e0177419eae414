import type { Address } from "../../model/address.js";
import type { Failure } from "../../model/failure.js";
import type { PublisherTenure } from "./publisher-tenure.js";

/** A key that has changed since it was last published. */
export interface Pending {
  readonly address: Address;
  /** The keys, in base64, that its events had before. Each that it no longer has gets a null. */
  readonly formerKeys: ReadonlySet<string> | undefined;
  /** Only a backfill asks for it. */
  readonly quiet: boolean;
}

export interface Delivery {
  readonly events: number;
  /** For each key. After a retryable failure it is tried again; after any other it is dead-lettered. */
  readonly failures: readonly (Failure | undefined)[];
}

/** Where a feed publishes. */
export interface FeedTarget {
  readonly chunkKeys: number;
  /** Reads the latest state of each key, and resolves once the target durably has it. */
  deliver(keys: readonly Pending[], tenure: PublisherTenure): Promise<Delivery | Failure>;
}
