/** The links belong to the tracker. They lie in the entry so that tracking allocates nothing. */
export interface Tracked<Entry> {
  readonly offset: number;
  earlier: Entry | undefined;
  later: Entry | undefined;
}

/** Knows how far a partition is resolved without a gap. It holds only unresolved entries, in offset order. */
export class OffsetTracker<Entry extends Tracked<Entry>> {
  #oldest: Entry | undefined;
  #newest: Entry | undefined;
  #reached: number;
  #size = 0;

  constructor(startOffset: number) {
    this.#reached = startOffset;
  }

  get size(): number {
    return this.#size;
  }

  get oldest(): Entry | undefined {
    return this.#oldest;
  }

  /** Every record below this offset has been added or skipped. */
  get reached(): number {
    return this.#reached;
  }

  /** Every record below this offset is resolved, so it may be committed. */
  get prefix(): number {
    return this.#oldest?.offset ?? this.#reached;
  }

  add(entry: Entry): void {
    if (entry.offset < this.#reached)
      throw new Error(`Offset ${entry.offset} came after ${this.#reached - 1}`);
    entry.earlier = this.#newest;
    if (this.#newest) this.#newest.later = entry;
    else this.#oldest = entry;
    this.#newest = entry;
    this.#reached = entry.offset + 1;
    this.#size++;
  }

  /** Nothing more will come below this offset. Compaction and transactions leave such gaps. */
  skipTo(offset: number): void {
    if (offset > this.#reached) this.#reached = offset;
  }

  resolve(entry: Entry): void {
    const { earlier, later } = entry;
    if (!earlier && entry !== this.#oldest) throw new Error(`Offset ${entry.offset} is not in flight`);
    if (earlier) earlier.later = later;
    else this.#oldest = later;
    if (later) later.earlier = earlier;
    else this.#newest = earlier;
    entry.earlier = entry.later = undefined;
    this.#size--;
  }

  *[Symbol.iterator](): Iterator<Entry> {
    for (let entry = this.#oldest; entry; entry = entry.later) yield entry;
  }
}
