import { crc32 } from "node:zlib";
import type { Row } from "../../src/storage/store.js";

/**
 * A listing that is no snapshot. As on a cluster whose shards answer at different moments, some keys are shown as they
 * were before the pause, and the others as they are after it.
 */
export async function tornListing(
  list: () => readonly Row[],
  pause: () => Promise<void>,
  limit: number,
): Promise<Row[]> {
  const isEarly = ({ key }: Row): boolean => crc32(key) % 2 === 0;
  const early = list().filter(isEarly);
  await pause();
  const late = list().filter((row) => !isEarly(row));
  return [...early, ...late].sort((a, b) => (a.key < b.key ? -1 : 1)).slice(0, limit);
}
