/** Behind a stuck record bundles keep closing. Past this many, the newest one grows instead. */
const MAX_CLOSED = 64;

/** Divides a partition's records into bundles, and tells when a closed one is resolved. */
export class Bundles {
  readonly #maxRecords: number;
  /** The offset after each closed bundle that is not yet resolved, rising. */
  readonly #ends: number[] = [];
  #openRecords = 0;

  constructor(maxRecords: number) {
    this.#maxRecords = maxRecords;
  }

  add(offset: number): void {
    if (++this.#openRecords >= this.#maxRecords) this.close(offset + 1);
  }

  close(end: number): void {
    this.#openRecords = 0;
    if (this.#ends.at(-1) === end) return;
    if (this.#ends.length === MAX_CLOSED) this.#ends.pop();
    this.#ends.push(end);
  }

  /** Forgets the closed bundles that lie below the resolved prefix, and says whether there were any. */
  resolve(prefix: number): boolean {
    const before = this.#ends.length;
    while ((this.#ends[0] ?? Infinity) <= prefix) this.#ends.shift();
    return this.#ends.length < before;
  }
}
