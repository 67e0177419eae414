// A count of distinct values, as text that a field can hold. A value stands for the first 36 bits of its SHA-256.
// A small sketch lists those in order, in hex, and so counts exactly. A larger one is a HyperLogLog: 15 bits choose a
// register, which keeps the highest rank of the other 21, as a letter. The standard error is 1.04 / sqrt(2^15), or
// 0.6%. One set of values has one text, in whatever order they were added and merged.

import { hash } from "node:crypto";
import { Misuse } from "./misuse.js";

const LIST = "hll1s:";
const DENSE = "hll1d:";
const HEAD = LIST.length;
const HASH_DIGITS = 9;
const MAX_LISTED = 2048;
const REGISTERS = 2 ** 15;
const RANK_BITS = 21;
/** The letter of rank 0. */
const ZERO = "a".charCodeAt(0);
const WELL_FORMED = /^hll1(?:s:[0-9a-f]*|d:[a-w]*)$/;

export const EMPTY_SKETCH = Buffer.from(LIST);

/** Returns `sketch` itself when the value changes nothing. It reads only what it needs, so it checks only the frame. */
export function addToSketch(sketch: Buffer, value: Buffer | string): Buffer {
  const digits = hash("sha256", value, "hex").slice(0, HASH_DIGITS);
  if (isDense(sketch)) {
    const [at, letter] = registerOf(digits);
    if ((sketch[at] ?? 0) >= letter) return sketch;
    return Buffer.from(sketch).fill(letter, at, at + 1);
  }
  const count = (sketch.length - HEAD) / HASH_DIGITS;
  let [low, high] = [0, count];
  while (low < high) {
    const middle = (low + high) >> 1;
    const listed = sketch.toString("latin1", startOf(middle), startOf(middle + 1));
    if (listed === digits) return sketch;
    if (listed < digits) low = middle + 1;
    else high = middle;
  }
  if (count === MAX_LISTED) return denseOf([...hashesOf(sketch), digits]);
  return Buffer.concat([
    sketch.subarray(0, startOf(low)),
    Buffer.from(digits),
    sketch.subarray(startOf(low)),
  ]);
}

export function mergeSketches(a: Buffer, b: Buffer): Buffer {
  if (!isDense(a) && !isDense(b)) {
    const hashes = [...new Set([...hashesOf(a), ...hashesOf(b)])];
    return hashes.length > MAX_LISTED ? denseOf(hashes) : Buffer.from(LIST + hashes.sort().join(""));
  }
  const [merged, other] = [registersOf(a), registersOf(b)];
  for (let at = HEAD; at < merged.length; at++) merged[at] = Math.max(merged[at] ?? 0, other[at] ?? 0);
  return merged;
}

/** By the improved estimator of Ertl, "New cardinality estimation algorithms for HyperLogLog sketches" (2017). */
export function countSketch(sketch: Buffer): number {
  if (!isDense(sketch)) return hashesOf(sketch).length;
  const registers = registersOf(sketch);
  const counts = new Uint32Array(RANK_BITS + 2);
  for (let at = HEAD; at < registers.length; at++) {
    const rank = (registers[at] ?? 0) - ZERO;
    counts[rank] = (counts[rank] ?? 0) + 1;
  }
  // The paper's correction for full registers matters only near 2^36 values, and is left out.
  let sum = REGISTERS * sigma((counts[0] ?? 0) / REGISTERS);
  for (let rank = 1; rank < counts.length; rank++) sum += (counts[rank] ?? 0) / 2 ** rank;
  return Math.round(REGISTERS ** 2 / (2 * Math.LN2 * sum));
}

/** What the empty registers weigh, given their share. */
function sigma(share: number): number {
  let sum = share;
  for (let [power, weight] = [share * share, 1]; power > 0 && sum < Infinity; power *= power, weight *= 2)
    sum += power * weight;
  return sum;
}

function isDense(sketch: Buffer): boolean {
  const [head, length] = [sketch.toString("latin1", 0, HEAD), sketch.length - HEAD];
  if (head === DENSE && length === REGISTERS) return true;
  if (head === LIST && length % HASH_DIGITS === 0 && length <= MAX_LISTED * HASH_DIGITS) return false;
  throw notASketch();
}

function checkedText(sketch: Buffer): string {
  const text = sketch.toString("latin1");
  if (!WELL_FORMED.test(text)) throw notASketch();
  return text;
}

function notASketch(): Misuse {
  return new Misuse("the text is no sketch that sluice.distinct made; start from nil");
}

function startOf(position: number): number {
  return HEAD + position * HASH_DIGITS;
}

function hashesOf(list: Buffer): string[] {
  return checkedText(list).slice(HEAD).match(/.{9}/g) ?? [];
}

/** A dense sketch that the caller may change. */
function registersOf(sketch: Buffer): Buffer {
  return isDense(sketch) ? Buffer.from(checkedText(sketch), "latin1") : denseOf(hashesOf(sketch));
}

function denseOf(hashes: readonly string[]): Buffer {
  const dense = Buffer.alloc(HEAD + REGISTERS, ZERO);
  dense.write(DENSE);
  for (const [at, letter] of hashes.map(registerOf)) dense[at] = Math.max(dense[at] ?? 0, letter);
  return dense;
}

function registerOf(digits: string): [at: number, letter: number] {
  const bits = parseInt(digits, 16);
  const rank = Math.clz32(bits % 2 ** RANK_BITS) - (32 - RANK_BITS) + 1;
  return [HEAD + Math.floor(bits / 2 ** RANK_BITS), ZERO + rank];
}
