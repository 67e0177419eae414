import type { DeadLetterNote } from "../../model/records/dead-letter.js";
import { latestOf } from "../topics/letter-outcomes.js";

/** A dead letter with its copies and failed replays. */
export interface Copies {
  readonly firstOffset: number;
  count: number;
  /** The latest failed replay's, or a feed's latest failure on the document. */
  lastReplay: Pick<DeadLetterNote, "code" | "message" | "failed_at_ms"> | undefined;
}

/** Knows which records of one partition of a dead-letter topic share an identity, as far as it has been told. */
export class CopyIndex {
  readonly #capacity: number;
  readonly #byId = new Map<string, Copies>();
  /** Kept between calls: a fresh iterator would first step over every entry deleted so far. */
  readonly #oldest = this.#byId.entries();
  /** The topic's first offset when the index was begun. */
  readonly start: number;
  /** It has seen every record below this offset. */
  reached: number;
  /** It has forgotten the letters below this offset. */
  forgottenBelow = 0;

  constructor(start: number, capacity: number) {
    this.start = this.reached = start;
    this.#capacity = capacity;
  }

  get(id: string): Copies | undefined {
    return this.#byId.get(id);
  }

  add(offset: number, note: DeadLetterNote): void {
    if (offset < this.reached) return;
    this.reached = offset + 1;
    const copies = this.#byId.get(note.id);
    if (copies) {
      copies.count++;
      if (note.replay || note.origin === "feed") copies.lastReplay = latestOf(note);
      return;
    }
    this.#byId.set(note.id, { firstOffset: offset, count: 1, lastReplay: undefined });
    if (this.#byId.size <= this.#capacity) return;
    const oldest = this.#oldest.next().value;
    if (!oldest) return;
    this.#byId.delete(oldest[0]);
    this.forgottenBelow = oldest[1].firstOffset + 1;
  }
}
