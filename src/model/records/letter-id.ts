// A dead letter's id is opaque to all but this file: up to 100 printable characters, the same for every copy. That of
// a record is `<mark name>@<offset>`, followed by `#<rank>` where the letter is of one among the record's operations.
// Other kinds of letter have other shapes, and stand for no place in a partition.

const OF_RECORD = /^(.+)@(\d+)(?:#\d+)?$/;

/** The id of the dead letter of a record that is neither a writer's nor a replay. */
export function letterId(markName: string, offset: number, rank?: number): string {
  return `${markName}@${offset}${rank === undefined ? "" : `#${rank}`}`;
}

/** The record that the letter stands for, whatever its rank. */
export function recordOfLetter(id: string): { markName: string; offset: number } | undefined {
  const [, markName, offset] = OF_RECORD.exec(id) ?? [];
  return markName === undefined ? undefined : { markName, offset: Number(offset) };
}
