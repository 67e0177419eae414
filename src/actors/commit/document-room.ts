// Nobody knows the size of a document before it is fetched, and asking first would double the calls for small ones. So
// a load reserves room for a guess, which follows the path's latest documents, and the Store fetches no more than the
// rooms of its bulk hold. A document that does not fit is left where it is. Its load gives its room back, waits for a
// larger one, and asks again.

import { LRUCache } from "lru-cache";
import { type Account, Lease, type Priority } from "../../model/memory-budget.js";
import type { Stored } from "../../storage/store.js";

const FIRST_GUESS_BYTES = 256 * 1024;
/** A new path takes after the latest, but only so far, or a caller's small write would wait for a large document's room. */
const NEW_PATH_GUESS_BYTES = 16 * 1024;
const SMALLEST_GUESS_BYTES = 2048;
const GUESS_MARGIN = 1.25;
/** A guess rises at once, and falls by at most this factor with each bulk. */
const GUESS_DECAY = 8;
const KNOWN_PATHS = 1000;

/** The reply, the document and its version, the folded document, its stored form, and a statement that holds both. */
export const COPIES_TO_WRITE = 8;
/** The reply, in pieces and whole, and the document and its version. */
export const COPIES_TO_READ = 4;

export function sizeOf(stored: Stored | undefined): number {
  return stored ? stored.document.length + (stored.metadata?.marks?.length ?? 0) : 0;
}

/** How large the next documents of each path are likely to be. */
export class SizeGuesses {
  readonly #byPath = new LRUCache<string, number>({ max: KNOWN_PATHS });
  #latest = FIRST_GUESS_BYTES;

  of(path: string): number {
    return this.#byPath.peek(path) ?? this.#latest;
  }

  observe(path: string, meanBytes: number): void {
    const guess = Math.max(SMALLEST_GUESS_BYTES, meanBytes * GUESS_MARGIN, this.of(path) / GUESS_DECAY);
    this.#byPath.set(path, Math.ceil(guess));
    this.#latest = Math.min(NEW_PATH_GUESS_BYTES, Math.ceil(guess));
  }
}

export interface RoomSupply {
  readonly account: Account;
  readonly guesses: SizeGuesses;
  /** How many times over a document is held. */
  readonly copies: number;
}

/** The memory for one document while it is worked on. Its sizes are those of the document, held once. */
export class DocumentRoom {
  readonly #supply: RoomSupply;
  readonly #path: string;
  readonly #lease: Lease;
  /** What the work is known to need, whatever is stored. */
  readonly #leastBytes: number;

  constructor(supply: RoomSupply, path: string, priority: Priority, leastBytes = 0) {
    this.#supply = supply;
    this.#path = path;
    this.#lease = new Lease(supply.account, priority);
    this.#leastBytes = leastBytes;
  }

  get bytes(): number {
    return this.#lease.bytes / this.#supply.copies;
  }

  /** Takes room for a document of a known size, if there is some now. */
  tryHold(bytes: number): boolean {
    return this.#lease.tryResize(this.#cost(bytes));
  }

  /** Gives back what it holds, and takes room for `bytes`, or for the guess. Gives a promise only if it must wait. */
  hold(bytes?: number): Promise<void> | undefined {
    this.release();
    if (this.tryHold(bytes ?? this.#supply.guesses.of(this.#path))) return undefined;
    return this.#lease.wait(() => this.#cost(bytes ?? this.#supply.guesses.of(this.#path)));
  }

  /** The document did not fit. Where the Store could not tell its size, the room at least doubles. */
  widen(bytes: number | undefined): Promise<void> | undefined {
    return this.hold(bytes ?? Math.max(this.bytes * 2, this.#supply.guesses.of(this.#path)));
  }

  /** The document has come, so its size is known. */
  settle(bytes: number): void {
    this.#lease.resize(this.#cost(bytes));
  }

  /** Whether a document that was made in the room may be kept. A little growth is covered by the copies yet to be made. */
  keeps(bytes: number): boolean {
    if (bytes <= this.bytes || this.tryHold(bytes)) return true;
    if (bytes > 2 * this.bytes) return false;
    this.settle(bytes);
    return true;
  }

  hurry(): void {
    this.#lease.hurry();
  }

  release(): void {
    this.#lease.release();
  }

  #cost(bytes: number): number {
    return Math.max(bytes, this.#leastBytes, SMALLEST_GUESS_BYTES / 2) * this.#supply.copies;
  }
}
