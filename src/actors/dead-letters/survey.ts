// Whatever speaks of all dead letters at once has to read the whole topic: a letter's status and latest failure are
// not known from its place in it. These walks hold only their answer in memory.

import type { Environment } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import type { LetterStatus } from "../../model/records/dead-letter.js";
import type { Caller } from "../ports/store-port.js";
import { reportBug } from "../supervision/supervised.js";
import {
  type DeadLetterReader,
  type LetterFilter,
  type LetterPage,
  type LetterSummary,
  type Position,
  summaryOf,
} from "./dead-letter-reader.js";

const MIN_REST_MS = 1000;
/** Counting takes at most one part in this many of the time. */
const RESTS_PER_COUNT = 50;

export type StatusCounts = Record<LetterStatus, number>;

/** A place in the order of latest failures. */
export interface Recency extends Position {
  readonly failedAtMs: number;
}

export interface NewestPage extends LetterPage {
  readonly next: Recency | undefined;
  /** Of all pages. */
  readonly total: number;
}

function recencyOf({ position, note }: LetterSummary): Recency {
  return { ...position, failedAtMs: Math.floor(note.failed_at_ms) };
}

function newerFirst(a: Recency, b: Recency): number {
  return b.failedAtMs - a.failedAtMs || b.partition - a.partition || b.offset - a.offset;
}

export async function newestPage(
  reader: DeadLetterReader,
  filter: LetterFilter,
  from: Recency | undefined,
  limit: number,
  caller: Caller,
): Promise<NewestPage | Failure> {
  const kept: { letter: LetterSummary; recency: Recency }[] = [];
  const trim = (): unknown => kept.sort((a, b) => newerFirst(a.recency, b.recency)).splice(limit + 1);
  let total = 0;
  let unreadable = 0;
  for await (const step of reader.walk(filter, undefined)) {
    if (step instanceof Failure) return step;
    if (caller.left) break;
    if (step.unreadable) unreadable++;
    if (!step.letter) continue;
    total++;
    const recency = recencyOf(step.letter);
    if (from && newerFirst(recency, from) < 0) continue;
    if (kept.push({ letter: summaryOf(step.letter), recency }) > 2 * limit + 1) trim();
  }
  trim();
  const letters = kept.slice(0, limit).map(({ letter }) => letter);
  return { letters, total, unreadable: from ? 0 : unreadable, next: kept[limit]?.recency };
}

/** Counts a Store's dead letters by status, for metrics and the console. It counts only while someone keeps asking. */
export class LetterCensus {
  readonly #reader: DeadLetterReader;
  readonly #environment: Environment;
  #counts: StatusCounts | undefined;
  #dueMs = -Infinity;
  #stopped = false;

  constructor(reader: DeadLetterReader, environment: Environment) {
    this.#reader = reader;
    this.#environment = environment;
  }

  /** The last count, or undefined before the first has ended. It begins the next if that is due. */
  latest(): StatusCounts | undefined {
    const environment = this.#environment;
    const { clock } = environment;
    const beganMs = clock.elapsedMs();
    if (beganMs < this.#dueMs || this.#stopped) return this.#counts;
    this.#dueMs = Infinity;
    void this.#count()
      .catch((error) =>
        reportBug({ kind: "topic", fields: {}, environment }, error, "Counting dead letters met a bug"),
      )
      .then((counts) => {
        const nowMs = clock.elapsedMs();
        this.#counts = counts ?? this.#counts;
        this.#dueMs = nowMs + Math.max(MIN_REST_MS, counts ? (nowMs - beganMs) * RESTS_PER_COUNT : 0);
      });
    return this.#counts;
  }

  stop(): void {
    this.#stopped = true;
  }

  async #count(): Promise<StatusCounts | undefined> {
    const counts: StatusCounts = { open: 0, replaying: 0, resolved: 0, dismissed: 0 };
    for await (const step of this.#reader.walk({}, undefined)) {
      if (step instanceof Failure || this.#stopped) return undefined;
      if (step.letter) counts[step.letter.status]++;
    }
    return counts;
  }
}
