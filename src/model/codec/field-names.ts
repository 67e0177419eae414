import { terminatorAt } from "./bson-walker.js";

const SLOTS = 4096;
/** Past this many fields a `WideNames` takes over, so that no choice of names makes the check quadratic. */
const WIDE = 256;

/** Finds a name that occurs twice in one object, without making a string of each. Objects nest like a stack. */
export class FieldNames {
  /** By hash: the serial of the last object that had such a name. */
  readonly #stamps = new Float64Array(SLOTS);
  /** Hash, start and end of each name of each open object. */
  readonly #names: number[] = [];
  readonly #outer: number[] = [];
  readonly #wide = new Map<number, WideNames>();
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
    let wide = this.#wide.get(this.#serial);
    if (wide === undefined) {
      this.#wide.set(this.#serial, (wide = new WideNames()));
      for (let at = this.#base; at < this.#top; at += 3)
        wide.add(bytes, this.#names[at + 1] ?? 0, this.#names[at + 2] ?? 0);
    }
    return wide.add(bytes, start, end);
  }
}

/** A hash table of names by where they lie. A Set of two million strings takes seconds to fill. */
class WideNames {
  /** The hash of a name and its start, which is 0 in a free slot. At most half of the slots are taken. */
  #slots = new Int32Array(8 * WIDE);
  #count = 0;
  /** So that a sender cannot choose names that collide. It decides no result. */
  readonly #seed = (Math.random() * 2 ** 32) | 0;

  /** As `FieldNames.add`. A zero byte ends each name. */
  add(bytes: Buffer, start: number, end: number): boolean {
    let hash = this.#seed;
    for (let at = start; at <= end; at++) {
      hash = Math.imul(hash ^ (bytes[at] ?? 0), 0x9e3779b1);
      hash ^= hash >>> 15;
    }
    const slots = this.#slots;
    const mask = slots.length - 1;
    let at = (hash << 1) & mask;
    for (let other; (other = slots[at + 1] ?? 0) !== 0; at = (at + 2) & mask) {
      if (slots[at] === hash && bytes.compare(bytes, start, end, other, terminatorAt(bytes, other)) === 0)
        return false;
    }
    slots[at] = hash;
    slots[at + 1] = start;
    if (++this.#count * 4 > slots.length) this.#grow();
    return true;
  }

  #grow(): void {
    const old = this.#slots;
    const slots = (this.#slots = new Int32Array(old.length * 2));
    const mask = slots.length - 1;
    for (let from = 0; from < old.length; from += 2) {
      const [hash, start] = [old[from] ?? 0, old[from + 1] ?? 0];
      if (start === 0) continue;
      let at = (hash << 1) & mask;
      while (slots[at + 1] !== 0) at = (at + 2) & mask;
      slots[at] = hash;
      slots[at + 1] = start;
    }
  }
}
