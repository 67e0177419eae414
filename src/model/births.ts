import { crc32 } from "node:zlib";
import { isEffectMark } from "./agenda.js";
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
  const sequence = marks.some(isEffectMark) ? place.edition + 1 : 0;
  return [...withoutBirths(marks), { name, sequence, rank: 0, atMs, failures: NO_FAILURES }];
}

/**
 * An Upsert that is written with no read clears `born` and keeps the marks. It would thus pass a stale insert's effects
 * off as committed. So a birth with effects holds the edition too, until a commit that has read the tombstone follows.
 */
export function areStaleMarks(marks: Marks, place: Place): boolean {
  const sequence = Number(marks.find(isBirth)?.sequence ?? 0);
  return sequence > 0 && isStaleInsert(sequence - 1, marks, place);
}

export function withBirthsConfirmed(marks: Marks): Marks {
  const isOpen = (mark: Mark): boolean => mark.sequence !== 0 && isBirth(mark);
  return marks.some(isOpen) ? marks.map((mark) => (isOpen(mark) ? { ...mark, sequence: 0 } : mark)) : marks;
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
