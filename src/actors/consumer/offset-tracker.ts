import type { Document } from "../../model/document.js";
import { invariant } from "../../model/invariant.js";
import { LinkedList } from "../../model/linked-list.js";
import type { WindowShare } from "./ingest-window.js";
import type { Holder, Page } from "./page.js";

/** Copying every sparse page of a full window at once would stall the event loop. */
const THINNED_PER_TURN = 2;

/**
 * Knows how far a partition is resolved without a gap. It holds the pages that have open entries, in offset order, and
 * keeps the partition's share of the window equal to what they weigh.
 */
export class OffsetTracker {
  readonly #pages = new LinkedList<Page>();
  readonly #sparse = new Set<Page>();
  readonly #share: WindowShare;
  #reached: number;

  constructor(startOffset: number, share: WindowShare) {
    this.#reached = startOffset;
    this.#share = share;
  }

  get oldest(): Page["oldest"] | undefined {
    return this.#pages.oldest?.oldest;
  }

  /** Every record below this offset has been added or skipped. */
  get reached(): number {
    return this.#reached;
  }

  /** Every record below this offset is resolved, so it may be committed. */
  get prefix(): number {
    return this.oldest?.offset ?? this.#reached;
  }

  /** As `Page.add`. */
  add(
    page: Page,
    record: number,
    holder: Holder,
    timeMs: number,
    document?: Document,
    rank?: number,
  ): number {
    const bytes = page.open === 0 ? 0 : page.bytes;
    if (page.open === 0) this.#pages.add(page);
    const entry = page.add(record, holder, timeMs, document, rank);
    const offset = page.offsetOf(entry);
    invariant(offset >= this.#reached - (rank ? 1 : 0), "records are taken in the order of their offsets");
    this.#reached = offset + 1;
    this.#share.take(1, page.bytes - bytes);
    if (page.isSparse) this.#sparse.add(page);
    return entry;
  }

  /** Nothing more will come below this offset. Compaction and transactions leave such gaps. */
  skipTo(offset: number): void {
    if (offset > this.#reached) this.#reached = offset;
  }

  resolve(page: Page, entry: number): void {
    const { bytes, isSparse: wasSparse } = page;
    page.resolve(entry);
    this.#share.release(1, page.open === 0 ? bytes : 0);
    if (page.open === 0) {
      this.#pages.delete(page);
      this.#sparse.delete(page);
    } else if (!wasSparse && page.isSparse) {
      this.#sparse.add(page);
    }
  }

  /**
   * Gives back to the window some of what resolved records hold of it, and says whether more is left. `taking` may
   * still get entries.
   */
  thin(taking: Page | undefined): boolean {
    let thinned = 0;
    for (const page of this.#sparse) {
      if (page === taking) continue;
      if (!page.isSparse) {
        this.#sparse.delete(page);
        continue;
      }
      if (thinned++ === THINNED_PER_TURN) return true;
      const { bytes } = page;
      page.thin();
      this.#share.release(0, bytes - page.bytes);
      this.#sparse.delete(page);
    }
    return false;
  }
}
