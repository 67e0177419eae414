import { partitionOf } from "../../model/records/partitioner.js";

export function hashOf(text: string): number {
  return partitionOf(text, 2 ** 31 - 1);
}

/**
 * The candidate that scores highest for the key. Every gateway picks the same one, and when a candidate goes, only
 * its own keys move.
 */
export function rendezvous<T extends { readonly seed: number }>(
  key: string,
  candidates: readonly T[],
): T | undefined {
  if (candidates.length < 2) return candidates[0];
  const keyHash = hashOf(key);
  let best: T | undefined;
  let bestScore = -1;
  for (const candidate of candidates) {
    const score = scramble(keyHash ^ candidate.seed);
    if (score > bestScore) [best, bestScore] = [candidate, score];
  }
  return best;
}

/** MurmurHash3's last step: each bit of the input reaches every bit of the output. */
function scramble(value: number): number {
  value = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  value = Math.imul(value ^ (value >>> 13), 0xc2b2ae35);
  return (value ^ (value >>> 16)) >>> 0;
}
