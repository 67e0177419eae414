import { invariant } from "../../model/invariant.js";
import { type Linked, LinkedList } from "../../model/linked-list.js";

export interface Tracked<Entry> extends Linked<Entry> {
  readonly offset: number;
}

/** Knows how far a partition is resolved without a gap. It holds only unresolved entries, in offset order. */
export class OffsetTracker<Entry extends Tracked<Entry>> {
  readonly #unresolved = new LinkedList<Entry>();
  #reached: number;

  constructor(startOffset: number) {
    this.#reached = startOffset;
  }

  get size(): number {
    return this.#unresolved.size;
  }

  get oldest(): Entry | undefined {
    return this.#unresolved.oldest;
  }

  /** Every record below this offset has been added or skipped. */
  get reached(): number {
    return this.#reached;
  }

  /** Every record below this offset is resolved, so it may be committed. */
  get prefix(): number {
    return this.oldest?.offset ?? this.#reached;
  }

  add(entry: Entry): void {
    invariant(entry.offset >= this.#reached, "records are taken in the order of their offsets");
    this.#unresolved.add(entry);
    this.#reached = entry.offset + 1;
  }

  /** Nothing more will come below this offset. Compaction and transactions leave such gaps. */
  skipTo(offset: number): void {
    if (offset > this.#reached) this.#reached = offset;
  }

  resolve(entry: Entry): void {
    invariant(this.#unresolved.delete(entry), "a record settles once");
  }

  [Symbol.iterator](): Iterator<Entry> {
    return this.#unresolved[Symbol.iterator]();
  }
}
