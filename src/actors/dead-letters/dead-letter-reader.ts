import type { LogRecord, Watermarks } from "../../mailboxes/log.js";
import { recordBytes } from "../../mailboxes/record-size.js";
import {
  DEAD_LETTER_HEADER,
  type DeadLetterNote,
  type LetterStatus,
  parseNote,
} from "../../model/records/dead-letter.js";
import { Failure, type FailureCode } from "../../model/failure.js";
import type { LetterRow } from "../ports/letter-row.js";
import { LETTERS_PER_CALL, type LetterRows } from "../topics/letter-rows.js";
import { noteOfSinkLetter } from "../../model/records/sink-record.js";
import type { LogTopics } from "../topics/log-topics.js";
import { readRange, readRecord } from "../topics/read-range.js";
import { CopyIndex } from "./copy-index.js";

/** Identities that the indexes of all partitions hold together. */
const INDEXED_LETTERS = 100_000;
const MIN_INDEXED_PER_PARTITION = 1000;
/** A page ends after this many records were looked at, even if the filter let none through. */
const MAX_SCANNED_PER_PAGE = 50_000;
/** A walk holds this much while it waits for the rows of these letters. */
const BATCH_BYTES = 4 * 1024 * 1024;

/** A place in the dead-letter topic. */
export interface Position {
  readonly partition: number;
  readonly offset: number;
}

export interface LetterFilter {
  readonly origin?: DeadLetterNote["origin"] | undefined;
  readonly name?: string | undefined;
  readonly code?: FailureCode | undefined;
  readonly uriPrefix?: string | undefined;
  readonly status?: LetterStatus | undefined;
  /** By the time of the latest failure: from `sinceMs` up to, not including, `untilMs`. */
  readonly sinceMs?: number | undefined;
  readonly untilMs?: number | undefined;
}

export interface LetterSummary {
  readonly position: Position;
  /** With the failure of the latest replay, where one failed. */
  readonly note: DeadLetterNote;
  readonly status: LetterStatus;
  readonly firstFailedAtMs: number;
  readonly copies: number;
  readonly valueBytes: number | undefined;
}

export interface Letter extends LetterSummary {
  /** The letter as it lies in the topic. */
  readonly record: LogRecord;
}

export interface LetterPage {
  readonly letters: readonly LetterSummary[];
  /** Records that Sluice did not write, or that a later version did. */
  readonly unreadable: number;
  readonly next: Position | undefined;
}

/** Every record that a walk passes. Only the first copy of a letter that the filter lets through has `letter`. */
export interface Step {
  readonly position: Position;
  readonly letter?: Letter;
  readonly unreadable?: Failure;
}

export function positionText({ partition, offset }: Position): string {
  return `${partition}:${offset}`;
}

export function summaryOf({
  position,
  note,
  status,
  firstFailedAtMs,
  copies,
  valueBytes,
}: Letter): LetterSummary {
  return { position, note, status, firstFailedAtMs, copies, valueBytes };
}

/** Reads a Store's dead letters. A redelivery or a failed replay writes a letter again, and its copies show as one. */
export class DeadLetterReader {
  readonly #store: string;
  readonly #topics: LogTopics;
  readonly #rows: LetterRows;
  readonly #indexes = new Map<number, CopyIndex>();

  constructor(store: string, topics: LogTopics, rows: LetterRows) {
    this.#store = store;
    this.#rows = rows;
    this.#topics = topics;
  }

  async page(filter: LetterFilter, from: Position | undefined, limit: number): Promise<LetterPage | Failure> {
    const letters: LetterSummary[] = [];
    let scanned = 0;
    let unreadable = 0;
    for await (const step of this.walk(filter, from)) {
      if (step instanceof Failure) return step;
      if ((step.letter && letters.length === limit) || ++scanned > MAX_SCANNED_PER_PAGE) {
        return { letters, unreadable, next: step.position };
      }
      if (step.unreadable) unreadable++;
      if (!step.letter) continue;
      letters.push(summaryOf(step.letter));
    }
    return { letters, unreadable, next: undefined };
  }

  async at(position: Position): Promise<Letter | Failure> {
    const { log, letters } = this.#topics;
    const { partition, offset } = position;
    const all = await this.#topics.letterWatermarks();
    if (all instanceof Failure) return all;
    const watermarks = all[partition];
    const held = watermarks && offset >= watermarks.start && offset < watermarks.end;
    const record = held ? await readRecord(log, letters, partition, offset) : undefined;
    if (record instanceof Failure) return record;
    if (!record || !watermarks) {
      return new Failure("NOT_FOUND", `There is no dead letter at ${positionText(position)} of ${letters}.`);
    }
    const note = this.#noteOf(record);
    if (note instanceof Failure) return note;
    const known = this.#indexes.get(partition);
    // An index that is far behind is not worth catching up for one letter's count of copies.
    const near = offset - (known?.reached ?? watermarks.start) < MAX_SCANNED_PER_PAGE;
    const index = near ? await this.#index(position, watermarks, all.length) : undefined;
    if (index instanceof Failure) return index;
    const rows = await this.#rows.read([note.id]);
    if (rows instanceof Failure) return rows;
    return withRow(letterOf(position, record, note, index), rows.get(note.id)?.state);
  }

  /** Goes through the partitions in turn, each up to where it ended when the walk began. A Failure ends it. */
  async *walk(
    filter: LetterFilter,
    from: Position | undefined,
  ): AsyncGenerator<Step | Failure, void, undefined> {
    const { log, letters } = this.#topics;
    const all = await this.#topics.letterWatermarks();
    if (all instanceof Failure) return yield all;
    for (const [partition, watermarks] of all.entries()) {
      if (from && partition < from.partition) continue;
      let offset = Math.max(watermarks.start, partition === from?.partition ? from.offset : 0);
      while (offset < watermarks.end) {
        const index = await this.#index({ partition, offset }, watermarks, all.length);
        if (index instanceof Failure) return yield index;
        const to = Math.min(watermarks.end, offset + capacityFor(all.length) / 4);
        const records = readRange(log, letters, partition, offset, to);
        for await (const batch of batchesOf(records)) {
          if (batch instanceof Failure) return yield batch;
          const steps = batch.map((record) =>
            stepOf({ partition, offset: record.offset }, record, this.#noteOf(record), index),
          );
          const judged = await this.#judge(steps, filter, watermarks);
          if (judged instanceof Failure) return yield judged;
          yield* judged;
        }
        offset = to;
      }
    }
  }

  /** Gives each letter its status, and leaves out those that the filter then stops. */
  async #judge(
    steps: readonly Step[],
    filter: LetterFilter,
    { start }: Watermarks,
  ): Promise<Step[] | Failure> {
    const rows = await this.#rows.read(steps.flatMap(({ letter }) => letter?.note.id ?? []));
    if (rows instanceof Failure) return rows;
    return steps.map((step) => {
      if (!step.letter) return step;
      const { position } = step;
      const row = rows.get(step.letter.note.id)?.state;
      const letter = withRow(step.letter, row);
      const first = letter.note.replay && row?.replayed_from;
      const listedEarlier =
        first?.partition === position.partition && first.offset >= start && first.offset < position.offset;
      return !listedEarlier && passes(letter, filter) ? { position, letter } : { position };
    });
  }

  #noteOf(record: LogRecord): DeadLetterNote | Failure {
    const header = record.headers[DEAD_LETTER_HEADER];
    return (header ? undefined : noteOfSinkLetter(record, this.#store)) ?? parseNote(header);
  }

  /** An index that covers the position, and half its capacity beyond. */
  async #index(
    position: Position,
    { start, end }: Watermarks,
    partitions: number,
  ): Promise<CopyIndex | Failure> {
    const { partition, offset } = position;
    const capacity = capacityFor(partitions);
    let index = this.#indexes.get(partition);
    if (index?.start !== start || index.reached > end || offset < index.forgottenBelow) {
      index = new CopyIndex(start, capacity);
      this.#indexes.set(partition, index);
    }
    const to = Math.min(end, offset + capacity / 2);
    const { log, letters } = this.#topics;
    for await (const record of readRange(log, letters, partition, index.reached, to)) {
      if (record instanceof Failure) return record;
      const note = this.#noteOf(record);
      if (!(note instanceof Failure)) index.add(record.offset, note);
    }
    index.reached = Math.max(index.reached, to);
    return index;
  }
}

/** A multiple of four, so that its half and its quarter are whole offsets. */
function capacityFor(partitions: number): number {
  return Math.max(MIN_INDEXED_PER_PARTITION, 4 * Math.floor(INDEXED_LETTERS / partitions / 4));
}

async function* batchesOf(
  records: AsyncIterable<LogRecord | Failure>,
): AsyncGenerator<LogRecord[] | Failure, void, undefined> {
  const batch: LogRecord[] = [];
  let bytes = 0;
  for await (const record of records) {
    if (record instanceof Failure) return yield record;
    bytes += recordBytes(record);
    if (batch.push(record) < LETTERS_PER_CALL && bytes < BATCH_BYTES) continue;
    yield batch.splice(0);
    bytes = 0;
  }
  yield batch;
}

function stepOf(
  position: Position,
  record: LogRecord,
  note: DeadLetterNote | Failure,
  index: CopyIndex,
): Step {
  if (note instanceof Failure) return { position, unreadable: note };
  if ((index.get(note.id)?.firstOffset ?? Infinity) < position.offset) return { position };
  return { position, letter: letterOf(position, record, note, index) };
}

function withRow(letter: Letter, row: LetterRow | undefined): Letter {
  if (!row) return letter;
  const later = row.latest && row.latest.failed_at_ms > letter.note.failed_at_ms ? row.latest : undefined;
  return { ...letter, status: row.status, note: { ...letter.note, ...later } };
}

function letterOf(position: Position, record: LogRecord, note: DeadLetterNote, index?: CopyIndex): Letter {
  const copies = index?.get(note.id);
  return {
    position,
    record,
    note: { ...note, ...copies?.lastReplay },
    status: "open",
    firstFailedAtMs: note.failed_at_ms,
    copies: copies?.count ?? 1,
    valueBytes: record.value?.length,
  };
}

function passes({ note, status }: Letter, filter: LetterFilter): boolean {
  const { origin = note.origin, name = note.name, code = note.code, uriPrefix } = filter;
  return (
    origin === note.origin &&
    name === note.name &&
    code === note.code &&
    status === (filter.status ?? status) &&
    (uriPrefix === undefined || note.uri?.startsWith(uriPrefix) === true) &&
    note.failed_at_ms >= (filter.sinceMs ?? -Infinity) &&
    note.failed_at_ms < (filter.untilMs ?? Infinity)
  );
}
