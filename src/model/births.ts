import { crc32 } from "node:zlib";
import { NO_FAILURES, type Mark, type Marks } from "./marks.js";

// A marked create leaves a mark of its own, which names the place and the life of the document. That is how a copy
// that an operator restores or moves here is told from a stale insert, though both are born under an old edition.

const BIRTH = "born:";
const NAME_BYTES = 6;
/** A document that is created and deleted all day long must not grow. */
const BIRTHS_KEPT = 8;
/** A stale insert is made within this time of the delete that it missed, however the clocks differ. */
export const STALE_INSERT_WINDOW_MS = 3600 * 1000;

/** A tombstone, as far as births concern it. */
interface Place {
  /** Two Stores on one collection each have their own tombstones. */
  readonly store: string;
  readonly key: string;
  /** The time when its marks last rose, or a little more, so that it rises even across the entry's expiry. */
  readonly edition: number;
  readonly marks: Marks;
}

function isBirth({ name }: Mark): boolean {
  return name.startsWith(BIRTH);
}

function prefixOf({ store, key }: Place): string {
  return `${BIRTH}${crc32(`${store}/${key}`).toString(36)}.`;
}

export function nextEdition({ edition }: Place, nowMs: number): number {
  return Math.max(edition + 1, nowMs);
}

export function withoutBirths(marks: Marks): Marks {
  return marks.filter((mark) => !isBirth(mark));
}

export function withBirth(marks: Marks, place: Place, revision: Buffer, atMs: number): Marks {
  const name = prefixOf(place) + revision.toString("base64url", 0, NAME_BYTES);
  return [...withoutBirths(marks), { name, sequence: 0, rank: 0, atMs, failures: NO_FAILURES }];
}

export function withLatestBirths(marks: Marks): Marks {
  const births = marks.filter(isBirth).sort((a, b) => b.atMs - a.atMs);
  return [...withoutBirths(marks), ...births.slice(0, BIRTHS_KEPT)];
}

/** Whether a document was inserted by a process that had missed a delete. In doubt it is not, and so is kept. */
export function isStaleInsert(born: number | undefined, marks: Marks, place: Place): boolean {
  if (born === undefined || born >= place.edition) return false;
  const birth = marks.find(isBirth);
  if (!birth?.name.startsWith(prefixOf(place))) return false;
  const hasLived = place.marks.some(({ name }) => name === birth.name);
  return !hasLived && Math.abs(place.edition - birth.atMs) <= STALE_INSERT_WINDOW_MS;
}
