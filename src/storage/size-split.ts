/** Cuts items, in order, into groups of at most that many bytes and items. A larger item is a group of its own. */
export function splitBySize<T>(
  items: readonly T[],
  bytesOf: (item: T) => number,
  maxBytes: number,
  maxItems: number,
): T[][] {
  const groups: T[][] = [];
  let group: T[] | undefined;
  let groupBytes = 0;
  for (const item of items) {
    const bytes = bytesOf(item);
    if (!group || group.length === maxItems || groupBytes + bytes > maxBytes) {
      groups.push((group = []));
      groupBytes = 0;
    }
    group.push(item);
    groupBytes += bytes;
  }
  return groups;
}
