import { type Agenda, decodeAgenda, encodeAgenda, isEffectMark, type StoredAgenda } from "./agenda.js";
import type { Document } from "./document.js";
import { Failure, type FailureCode, type Grounds } from "./failure.js";
import type { Sequence } from "./operation.js";

/** An operation that failed for good. `at` is a record's offset, or an operation's rank in its txid. */
export interface MarkedFailure {
  readonly at: number;
  /** Beside an offset: its place among the operations that a route gave for the record. Undefined is 0. */
  readonly rank?: number | undefined;
  readonly code: FailureCode;
  readonly message: string;
  readonly grounds?: Grounds | undefined;
}

/** How to take an opaque txid back: the document before it, and a hash of the document that it left. */
export interface Undo {
  readonly before: Document | undefined;
  readonly resultHash: string;
}

export interface OpaqueMark {
  /** Counts the requests that carried this txid. */
  readonly attempt: number;
  /** Undefined while the txid has had no effect; `lost` once someone else has changed the document. */
  readonly undo: Undo | "lost" | undefined;
}

/** How far one sequence of operations (a partition, a producer, a writer) has got on one document. */
export interface Mark {
  readonly name: string;
  readonly sequence: Sequence;
  readonly rank: number;
  readonly atMs: number;
  readonly failures: readonly MarkedFailure[];
  readonly opaque?: OpaqueMark | undefined;
  /** A hash of the document that the mark's latest operation returned, by which a repeat knows that it still stands. */
  readonly returned?: string | undefined;
  readonly agenda?: Agenda | undefined;
}

export type Marks = readonly Mark[];

export const NO_MARKS: Marks = [];
export const NO_FAILURES: readonly MarkedFailure[] = [];
export const LOG_MARK = "log:";
export const KEY_MARK = "key:";
export const REPLAY_MARK = "replay:";
/** The kinds of mark that are dropped once a row has taken over. Each is set along with a mark that stays and rises. */
const ROW_BACKED = [KEY_MARK, REPLAY_MARK];

const FORMAT_VERSION = 1;
/** Only for marks that hold timers or a rank beside an offset, which a Sluice that knows neither would misread. */
const EXTENDED_VERSION = 2;
const NEEDS_NO_ESCAPE = /^[ !#-[\]-~]*$/;

type StoredUndo = [beforeBase64: string | null, resultHash: string] | "lost" | null;
type StoredFailure = [
  at: number,
  code: FailureCode,
  message: string,
  grounds?: Grounds | null,
  rank?: number,
];
type StoredMark = [
  name: string,
  sequence: number | string,
  rank: number,
  atMs: number,
  failures?: StoredFailure[],
  opaque?: [attempt: number, undo: StoredUndo] | null,
  returned?: string | null,
  agenda?: StoredAgenda,
];

/** JSON text: the format version, then an array per mark. No marks are no text. */
export function encodeMarks(marks: Marks): string | undefined {
  if (marks.length === 0) return undefined;
  let text = `[${marks.some(isExtended) ? EXTENDED_VERSION : FORMAT_VERSION}`;
  for (const mark of marks) text += `,${encodeMark(mark)}`;
  return `${text}]`;
}

function isExtended({ name, rank, failures, agenda }: Mark): boolean {
  return (
    agenda !== undefined || (rank > 0 && name.startsWith(LOG_MARK)) || failures.some((listed) => listed.rank)
  );
}

/** Whether an operation of a record lies past what the mark has seen. */
export function isPast(mark: Pick<Mark, "sequence" | "rank">, offset: number, rank = 0): boolean {
  return offset === mark.sequence ? rank > mark.rank : offset > mark.sequence;
}

function encodeMark({ name, sequence, rank, atMs, failures, opaque, returned, agenda }: Mark): string {
  const plain = failures.length === 0 && !opaque && returned === undefined && !agenda;
  // Nearly every mark is such, and each commit writes them all.
  if (plain && typeof sequence === "number" && NEEDS_NO_ESCAPE.test(name)) {
    return `["${name}",${sequence},${rank},${timeText(atMs)}]`;
  }
  const mark: StoredMark = [name, typeof sequence === "bigint" ? String(sequence) : sequence, rank, atMs];
  if (!plain) mark[4] = failures.map(encodeFailure);
  if (opaque) mark[5] = [opaque.attempt, encodeUndo(opaque.undo)];
  if (returned !== undefined) mark[6] = returned;
  if (agenda) mark[7] = encodeAgenda(agenda);
  return JSON.stringify(mark);
}

function encodeFailure({ at, code, message, grounds, rank }: MarkedFailure): StoredFailure {
  if (rank) return [at, code, message, grounds ?? null, rank];
  return grounds ? [at, code, message, grounds] : [at, code, message];
}

let lastTime = { ms: 0, text: "0" };

/** A number of this size is slow to print, and the marks of one bulk share it. */
function timeText(ms: number): string {
  if (lastTime.ms !== ms) lastTime = { ms, text: String(ms) };
  return lastTime.text;
}

function encodeUndo(undo: OpaqueMark["undo"]): StoredUndo {
  if (typeof undo !== "object") return undo ?? null;
  return [undo.before?.toString("base64") ?? null, undo.resultHash];
}

/** Marks that cannot be read are never taken for no marks: that could apply an operation twice. */
export function decodeMarks(text: string | undefined): Marks | Failure {
  if (text === undefined) return NO_MARKS;
  try {
    const [version, ...stored] = JSON.parse(text) as [unknown, ...StoredMark[]];
    if (version === FORMAT_VERSION || version === EXTENDED_VERSION) return stored.map(decodeMark);
    if (typeof version === "number") return unreadable(`have format version ${version}; upgrade Sluice`);
  } catch {
    // Reported below, like any other shape that Sluice never wrote.
  }
  return unreadable("are damaged; something else has changed the metadata field");
}

function unreadable(why: string): Failure {
  return new Failure("INTERNAL", `the document's marks ${why}`, true);
}

function decodeMark([name, sequence, rank, atMs, failures, opaque, returned, agenda]: StoredMark): Mark {
  const whole = typeof sequence === "string" ? BigInt(sequence) : sequence;
  if (typeof name !== "string" || !(whole >= 0 && rank >= 0 && atMs >= 0)) throw new TypeError("not a mark");
  return {
    name,
    sequence: whole,
    rank,
    atMs,
    failures:
      failures?.map(([at, code, message, grounds, rank]) => ({
        at,
        code,
        message,
        grounds: grounds ?? undefined,
        rank,
      })) ?? NO_FAILURES,
    opaque: opaque ? { attempt: opaque[0], undo: decodeUndo(opaque[1]) } : undefined,
    returned: returned ?? undefined,
    agenda: agenda && decodeAgenda(agenda),
  };
}

function decodeUndo(undo: StoredUndo): OpaqueMark["undo"] {
  if (!Array.isArray(undo)) return undo ?? undefined;
  return { before: undo[0] === null ? undefined : Buffer.from(undo[0], "base64"), resultHash: undo[1] };
}

function compare(a: Mark, b: Mark): number {
  if (a.sequence !== b.sequence) return a.sequence < b.sequence ? -1 : 1;
  return (a.opaque?.attempt ?? 0) - (b.opaque?.attempt ?? 0) || a.rank - b.rank;
}

/** The higher mark of each name. Up to its own offset, `tombstone` alone says which records failed. */
export function mergeMarks(tombstone: Marks, document: Marks): Marks {
  if (tombstone.length === 0) return document;
  if (document.length === 0) return tombstone;
  const merged = new Map(tombstone.map((mark) => [mark.name, mark]));
  for (const mark of document) {
    const kept = merged.get(mark.name);
    if (kept && compare(mark, kept) < 0) continue;
    const failures =
      kept && mark.name.startsWith(LOG_MARK)
        ? [...kept.failures, ...mark.failures.filter(({ at, rank }) => isPast(kept, at, rank))]
        : mark.failures;
    merged.set(mark.name, { ...mark, failures });
  }
  return [...merged.values()];
}

/** Whether `marks` has got further than `base` under some name. */
export function isAhead(marks: Marks, base: Marks): boolean {
  const known = new Map(base.map((mark) => [mark.name, mark]));
  return marks.some((mark) => {
    const kept = known.get(mark.name);
    // That `base` lacks a row-backed mark may only mean that it has dropped it.
    return kept === undefined ? !isRowBacked(mark) : compare(mark, kept) > 0;
  });
}

export function isRowBacked({ name }: Mark): boolean {
  return ROW_BACKED.some((kind) => name.startsWith(kind));
}

export function marksSince(marks: Marks, oldestMs: number): Marks {
  return marks.every((mark) => mark.atMs >= oldestMs)
    ? marks
    : marks.filter((mark) => mark.atMs >= oldestMs || isEffectMark(mark));
}
