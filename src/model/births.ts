import { NO_FAILURES, type Mark, type Marks } from "./marks.js";

// A marked create leaves a mark of its own, which names that life of the document. It reaches the side entry when
// the document is deleted. That is how a copy that an operator restores from a backup is told from a ghost.

const BIRTH = "born:";
const NAME_BYTES = 9;
/** A document that is created and deleted all day long must not grow. */
const BIRTHS_KEPT = 8;

export function isBirth({ source }: Mark): boolean {
  return source.startsWith(BIRTH);
}

export function withoutBirths(marks: Marks): Marks {
  return marks.filter((mark) => !isBirth(mark));
}

export function withBirth(marks: Marks, revision: Buffer, atMs: number): Marks {
  const source = BIRTH + revision.toString("base64url", 0, NAME_BYTES);
  return [...withoutBirths(marks), { source, sequence: 0, rank: 0, atMs, failures: NO_FAILURES }];
}

export function withLatestBirths(marks: Marks): Marks {
  const births = marks.filter(isBirth).sort((a, b) => b.atMs - a.atMs);
  return [...withoutBirths(marks), ...births.slice(0, BIRTHS_KEPT)];
}

/** Whether the document has lived before, or is too old for the side entry to know. */
export function isRestored(document: Marks, side: Marks, oldestMs: number): boolean {
  const birth = document.find(isBirth);
  return birth !== undefined && (birth.atMs < oldestMs || side.some(({ source }) => source === birth.source));
}
