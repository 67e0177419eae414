// A dead letter's id is opaque to all but this file: up to 100 printable characters, the same for every copy. That of
// a record is `<mark name>@<offset>`, followed by `#<rank>` where the letter is of one among the record's operations.
// Other kinds of letter have other shapes, and stand for no place in a partition.

const OF_RECORD = /^(.+)@(\d+)(?:#\d+)?$/;

/** The id of the dead letter of a record that is neither a writer's nor a replay. */
export function letterId(markName: string, offset: number, rank?: number): string {
  const id = `${markName}@${offset}`;
  return rank === undefined ? id : rankedId(id, rank);
}

/** The id of one of the operations that a route gives when the letter of a whole record is replayed. */
export function rankedId(id: string, rank: number): string {
  return `${id}#${rank}`;
}

export function isRanked(id: string): boolean {
  return /@\d+#\d+$/.test(id);
}

/** The record that the letter stands for, whatever its rank. */
export function recordOfLetter(id: string): { markName: string; offset: number } | undefined {
  const [, markName, offset] = OF_RECORD.exec(id) ?? [];
  return markName === undefined ? undefined : { markName, offset: Number(offset) };
}
