import { idOf } from "./documents.js";

/** The counter that each document must hold, by what has been acknowledged. */
export class Ledger {
  readonly #counters = new Map<number, number>();

  /** Each of these returns the number of operations. */
  add(keys: readonly number[]): number {
    for (const key of keys) this.#counters.set(key, this.get(key) + 1);
    return keys.length;
  }

  set(keys: readonly number[], n: number): number {
    for (const key of keys) this.#counters.set(key, n);
    return keys.length;
  }

  get(key: number): number {
    return this.#counters.get(key) ?? 0;
  }

  /** Throws unless the Store holds exactly these documents, with exactly these counters. */
  check(stored: ReadonlyMap<string, number>): void {
    for (const [key, n] of this.#counters) {
      const found = stored.get(idOf(key));
      if (found !== n) throw new Error(`${idOf(key)} holds ${found ?? "nothing"}, but ${n} was acknowledged`);
    }
    if (stored.size !== this.#counters.size) {
      throw new Error(`${stored.size} documents are stored, but ${this.#counters.size} were acknowledged`);
    }
  }
}
