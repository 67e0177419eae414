/** A share has at most this many, so its cost stays level as the list grows. */
const SHARE_SIZE = 4;

/**
 * Deals the items into shares and gives the one that falls to a commit. It goes by the commit's hash, since a shallow
 * clone cannot count commits. So a second run of one commit repeats the first, and a series of commits covers them all.
 */
export function shareOf<Item>(items: readonly Item[], commitHash: string): Item[] {
  const shares = Math.ceil(items.length / SHARE_SIZE);
  const chosen = Number.parseInt(commitHash.slice(0, 8), 16) % shares;
  return items.filter((_, index) => index % shares === chosen);
}
