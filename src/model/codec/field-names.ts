const SLOTS = 4096;
/** Past this many fields a Set takes over, so that no choice of names makes the check quadratic. */
const WIDE = 256;

/** Finds a name that occurs twice in one object, without making a string of each. Objects nest like a stack. */
export class FieldNames {
  /** By hash: the serial of the last object that had such a name. */
  readonly #stamps = new Float64Array(SLOTS);
  /** Hash, start and end of each name of each open object. */
  readonly #names: number[] = [];
  readonly #outer: number[] = [];
  readonly #wide = new Map<number, Set<string>>();
  #top = 0;
  #base = 0;
  #serial = 0;
  #serials = 0;

  /** Forgets the objects that an error left open. */
  reset(): void {
    this.#top = this.#base = 0;
    if (this.#outer.length > 0) this.#outer.length = 0;
    if (this.#wide.size > 0) this.#wide.clear();
  }

  open(): void {
    this.#outer.push(this.#base, this.#serial);
    this.#base = this.#top;
    this.#serial = ++this.#serials;
  }

  close(): void {
    if (this.#top - this.#base === WIDE * 3) this.#wide.delete(this.#serial);
    this.#top = this.#base;
    this.#serial = this.#outer.pop() ?? 0;
    this.#base = this.#outer.pop() ?? 0;
  }

  /** False when the innermost object has the name already. Its earlier names must still be in `bytes`. */
  add(bytes: Buffer, start: number, end: number): boolean {
    if (this.#top - this.#base === WIDE * 3) return this.#addToWide(bytes, start, end);
    let hash = 0;
    for (let at = start; at < end; at++) hash = (hash * 31 + (bytes[at] ?? 0)) & 0xffffff;
    const names = this.#names;
    const slot = (hash ^ (hash >> 12)) % SLOTS;
    // An older stamp proves that neither this object nor one inside it has had the name.
    if ((this.#stamps[slot] ?? 0) >= this.#serial) {
      for (let at = this.#base; at < this.#top; at += 3) {
        if (names[at] === hash && bytes.compare(bytes, start, end, names[at + 1], names[at + 2]) === 0)
          return false;
      }
    } else {
      this.#stamps[slot] = this.#serial;
    }
    names[this.#top++] = hash;
    names[this.#top++] = start;
    names[this.#top++] = end;
    return true;
  }

  #addToWide(bytes: Buffer, start: number, end: number): boolean {
    let set = this.#wide.get(this.#serial);
    if (set === undefined) {
      this.#wide.set(this.#serial, (set = new Set()));
      for (let at = this.#base; at < this.#top; at += 3) {
        set.add(bytes.toString("latin1", this.#names[at + 1], this.#names[at + 2]));
      }
    }
    return set.size < set.add(bytes.toString("latin1", start, end)).size;
  }
}
