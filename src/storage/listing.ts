import type { Address, StorePath } from "../model/address.js";
import type { Document } from "../model/document.js";
import type { Failure } from "../model/failure.js";

/** The document was not fetched, or not kept, because the call had no room for it. */
export interface Oversized {
  readonly kind: "oversized";
  /** The room that it takes, where the Store can tell. */
  readonly bytes?: number | undefined;
}

export function isOversized(outcome: object): outcome is Oversized {
  return "kind" in outcome && outcome.kind === "oversized";
}

export interface PageRequest {
  /** Unless empty, only the `s:` keys whose text starts with it. */
  readonly prefix: string;
  /** The `position` of the page before. It may have been in a caller's hands, so it may be anything. */
  readonly after: string | undefined;
  readonly limit: number;
  readonly maxBytes: number;
}

export interface Listed {
  readonly address: Address;
  /** Without the metadata field. */
  readonly document: Document;
}

export interface ListedPage {
  readonly documents: readonly Listed[];
  /** Documents that were passed over, since no address spells their key or no load could read them. */
  readonly skipped: number;
  /** Where to go on, in any process and at any time. Only the last page has none: a short or empty one is not the end. */
  readonly position: string | undefined;
}

/**
 * What a Store holds. Flagged documents are absent. It sees every commit that was acknowledged before the first page,
 * and there is no snapshot: a document that exists throughout a scan is given, in a state that it had during the scan.
 * No call rejects.
 */
export interface Listing {
  /**
   * Pages go in the backend's order of keys, so no key comes twice. Otherwise they go in the order of writing, and a
   * document that is rewritten during a scan may come again, in its later state.
   */
  readonly inKeyOrder: boolean;
  /** Shortens the page to fit, and is oversized only if the first document does not. */
  page(path: StorePath, request: PageRequest): Promise<ListedPage | Oversized | Failure>;
  /** Exact, and so as slow as the path is large. It includes what a page skips. */
  count(path: StorePath): Promise<number | Failure>;
  /** As they are spelt in a URI, in the order of that text, from after `after`. Only those that an address can name. */
  paths(after: string, limit: number): Promise<string[] | Failure>;
}

/** Gathers a page, up to the first document that does not fit. */
export class PageFill<Item> {
  readonly items: Item[] = [];
  /** The size of the document that did not fit. */
  #refusedBytes: number | undefined;
  #roomBytes: number;

  constructor(maxBytes: number) {
    this.#roomBytes = maxBytes;
  }

  get full(): boolean {
    return this.#refusedBytes !== undefined;
  }

  /** Set when not even one document fits. */
  get oversized(): Oversized | undefined {
    return this.full && this.items.length === 0
      ? { kind: "oversized", bytes: this.#refusedBytes }
      : undefined;
  }

  /** Takes room for a document, before it is copied. */
  admits(bytes: number): boolean {
    if (bytes > this.#roomBytes) this.#refusedBytes ??= bytes;
    else this.#roomBytes -= bytes;
    return !this.full;
  }
}
