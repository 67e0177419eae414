import type { DeadLetterNote } from "../../model/records/dead-letter.js";

const MAX_MESSAGE_LENGTH = 500;

/** A dead letter with its copies and failed replays. */
export interface Copies {
  readonly firstOffset: number;
  count: number;
  /** The latest failed replay's. */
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
      const { code, message, failed_at_ms } = note;
      copies.count++;
      if (note.replay)
        copies.lastReplay = { code, message: message.slice(0, MAX_MESSAGE_LENGTH), failed_at_ms };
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
