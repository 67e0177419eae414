/** The links belong to the one list that an entry is in. They lie in the entry, so that listing it allocates nothing. */
export interface Linked<Entry> {
  earlier: Entry | undefined;
  later: Entry | undefined;
}

/**
 * Entries in the order that they were added. For those that come and go with every operation: a Set or Map rehashes
 * under such churn, and its discarded tables keep their entries alive until the next full collection.
 */
export class LinkedList<Entry extends Linked<Entry>> {
  #oldest: Entry | undefined;
  #newest: Entry | undefined;
  #size = 0;

  get size(): number {
    return this.#size;
  }

  get oldest(): Entry | undefined {
    return this.#oldest;
  }

  has(entry: Entry): boolean {
    return entry.earlier !== undefined || entry === this.#oldest;
  }

  add(entry: Entry): void {
    entry.earlier = this.#newest;
    if (this.#newest) this.#newest.later = entry;
    else this.#oldest = entry;
    this.#newest = entry;
    this.#size++;
  }

  /** False when it was not in the list. */
  delete(entry: Entry): boolean {
    if (!this.has(entry)) return false;
    const { earlier, later } = entry;
    if (earlier) earlier.later = later;
    else this.#oldest = later;
    if (later) later.earlier = earlier;
    else this.#newest = earlier;
    entry.earlier = entry.later = undefined;
    this.#size--;
    return true;
  }

  /** The entry in hand may be deleted, and no other. */
  *[Symbol.iterator](): Iterator<Entry> {
    for (let entry = this.#oldest; entry;) {
      const { later } = entry;
      yield entry;
      entry = later;
    }
  }
}
