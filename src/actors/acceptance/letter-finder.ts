// A receipt asks whether one record of the Log has a dead letter. The letters of sources, feeds and other records lie
// in the same topic, in any number, so the finder remembers for each block of the topic which of the Log's offsets
// have letters in it. A process thus reads a block once, and again only for a record that may be in it.

import type { Log, LogRecord, Watermarks } from "../../mailboxes/log.js";
import { Failure } from "../../model/failure.js";
import { DEAD_LETTER_HEADER, type DeadLetterNote, parseNote } from "../../model/records/dead-letter.js";
import { recordOfLetter } from "../../model/records/letter-id.js";
import type { Caller } from "../ports/store-port.js";
import type { LogTopics } from "../topics/log-topics.js";
import { readRange, readRecord } from "../topics/read-range.js";

const BLOCK_OFFSETS = 1024;
/** Over all partitions. With more, the finder starts afresh. */
const MAX_BLOCKS = 50_000;

interface Span {
  lowest: number;
  highest: number;
  /** The highest committed offset that a letter told of. No letter for a record below it comes later. */
  committed: number;
}

/** What the letters from `from` up to `to` hold, by mark name. */
interface Block {
  readonly from: number;
  to: number;
  readonly spans: Map<string, Span>;
}

interface Known {
  readonly blocks: Map<number, Block>;
  /** The furthest letter that was read, by which a topic that was made again is told from this one. */
  furthest?: { readonly offset: number; readonly header: string | undefined };
}

export interface Sought {
  readonly markName: string;
  readonly offset: number;
  /** Of the dead-letter topic: where to look. */
  readonly partition: number;
  readonly from: number;
}

export class LetterFinder {
  readonly #log: Log;
  readonly #topic: string;
  readonly #known = new Map<number, Known>();
  #blocks = 0;

  constructor({ log, letters }: LogTopics) {
    this.#log = log;
    this.#topic = letters;
  }

  /** Undefined when there is no such letter, or the caller has left. */
  async find(
    sought: Sought,
    watermarks: Watermarks,
    caller: Caller,
  ): Promise<DeadLetterNote | undefined | Failure> {
    const { markName, offset, partition } = sought;
    const known = await this.#stillKnown(partition, watermarks);
    if (known instanceof Failure) return known;
    for (let at = Math.max(sought.from, watermarks.start); at < watermarks.end && !caller.left;) {
      const number = Math.floor(at / BLOCK_OFFSETS);
      const end = Math.min(watermarks.end, (number + 1) * BLOCK_OFFSETS);
      let block = known.blocks.get(number);
      if (!block) this.#blocks++;
      if (!block || at < block.from)
        known.blocks.set(number, (block = { from: at, to: at, spans: new Map() }));
      const span = block.spans.get(markName);
      const mayHold = span !== undefined && span.lowest <= offset && offset <= span.highest;
      if (span && !mayHold && span.committed > offset) return undefined;

      const from = mayHold ? Math.min(at, block.to) : block.to;
      for await (const record of readRange(this.#log, this.#topic, partition, from, end)) {
        if (record instanceof Failure) return record;
        const letter = remember(known, block, record);
        if (letter?.markName !== markName) continue;
        if (letter.offset === offset) return letter.note;
        if ((letter.note.committed ?? 0) > offset) return undefined;
      }
      block.to = Math.max(block.to, end);
      at = end;
    }
    return undefined;
  }

  async #stillKnown(partition: number, { start, end }: Watermarks): Promise<Known | Failure> {
    if (this.#blocks > MAX_BLOCKS) {
      this.#known.clear();
      this.#blocks = 0;
    }
    const known = this.#known.get(partition);
    const furthest = known?.furthest;
    if (known && furthest && furthest.offset >= start && furthest.offset < end) {
      const record = await readRecord(this.#log, this.#topic, partition, furthest.offset);
      if (record instanceof Failure) return record;
      if (record && record.headers[DEAD_LETTER_HEADER]?.toString() === furthest.header) return known;
    }
    const fresh: Known = { blocks: new Map() };
    this.#known.set(partition, fresh);
    return fresh;
  }
}

/** Gives the letter, if it is of a record of the Log. */
function remember(
  known: Known,
  block: Block,
  record: LogRecord,
): { markName: string; offset: number; note: DeadLetterNote } | undefined {
  const header = record.headers[DEAD_LETTER_HEADER];
  block.to = Math.max(block.to, record.offset + 1);
  if (record.offset > (known.furthest?.offset ?? -1))
    known.furthest = { offset: record.offset, header: header?.toString() };
  const note = parseNote(header);
  if (note instanceof Failure || note.origin !== "log") return undefined;
  const of = recordOfLetter(note.id);
  if (!of) return undefined;
  const span = block.spans.get(of.markName);
  block.spans.set(of.markName, {
    lowest: Math.min(of.offset, span?.lowest ?? Infinity),
    highest: Math.max(of.offset, span?.highest ?? 0),
    committed: Math.max(note.committed ?? 0, span?.committed ?? 0),
  });
  return { ...of, note };
}
