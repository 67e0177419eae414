import type { LogRecord } from "../../mailboxes/log.js";
import { recordBytes } from "../../mailboxes/record-size.js";
import {
  DEAD_LETTER_HEADER,
  type DeadLetterNote,
  encodeProvenance,
  REPLAY_HEADER,
} from "../../model/records/dead-letter.js";
import { Failure, invalid } from "../../model/failure.js";
import type { Acceptor } from "../acceptance/acceptor.js";
import type { LogTopics, OpenTopics } from "../topics/log-topics.js";
import { type PlacedRecord, publish, repeatableFailure } from "../topics/publish.js";
import { readRecord } from "../topics/read-range.js";
import type { ConsumedTopic } from "../topics/consumed-topic.js";
import { decodeSafely } from "../consumer/intake.js";
import type { Caller } from "../ports/store-port.js";
import type { DeadLetterReader, Letter, LetterFilter, Position } from "./dead-letter-reader.js";

const BATCH_RECORDS = 500;
const BATCH_BYTES = 4 * 1024 * 1024;
const MAX_REFUSALS_SHOWN = 100;

/** An empty filter selects every letter. */
export type Selection = { readonly positions: readonly Position[] } | { readonly filter: LetterFilter };

export interface ReplayOutcome {
  replayed: number;
  /** Letters that still make no valid operation. They stay as they are. */
  refused: number;
  readonly refusals: { readonly position: Position; readonly failure: Failure }[];
  /** The outage that ended the replay early. */
  failure: Failure | undefined;
}

/** Has a feed look again at the key that the letter names. A failure that is retryable ends the replay. */
export type FeedReplay = (letter: Letter) => Promise<Failure | undefined>;

export interface ReplayerParts {
  readonly topics: LogTopics;
  readonly reader: DeadLetterReader;
  readonly acceptor: Acceptor;
  consumed(origin: "log" | "source", name: string): ConsumedTopic | undefined;
  feed(name: string): FeedReplay | undefined;
}

/**
 * Decodes dead letters afresh, and puts their operations on the Store's Log. So a replay lies on the partition of
 * its address whatever topic it came from, and a user's topic is never written to.
 */
export class DeadLetterReplayer {
  readonly #parts: ReplayerParts;

  constructor(parts: ReplayerParts) {
    this.#parts = parts;
  }

  async replay(selection: Selection, caller: Caller): Promise<ReplayOutcome> {
    const { topics } = this.#parts;
    const outcome: ReplayOutcome = { replayed: 0, refused: 0, refusals: [], failure: undefined };
    const open = await topics.open();
    if (open instanceof Failure) return { ...outcome, failure: topics.outage(open) };
    const settle = (position: Position, failure: Failure | undefined): void => {
      if (!failure) outcome.replayed++;
      else if (failure.retryable) outcome.failure ??= failure;
      else if (++outcome.refused <= MAX_REFUSALS_SHOWN) outcome.refusals.push({ position, failure });
    };
    const batch: { position: Position; record: PlacedRecord }[] = [];
    let bytes = 0;
    const send = async (): Promise<void> => {
      const sent = batch.splice(0);
      const records = sent.map(({ record }) => record);
      const offsets = await publish(topics, topics.writes, records);
      sent.forEach(({ position }, index) => settle(position, repeatableFailure(offsets[index])));
      bytes = 0;
    };

    for await (const [position, letter] of this.#select(selection)) {
      const record = letter instanceof Failure ? letter : await this.#recordFor(letter, open);
      if (record === undefined || record instanceof Failure) {
        settle(position, record);
      } else {
        batch.push({ position, record });
        bytes += recordBytes(record);
      }
      if (batch.length === BATCH_RECORDS || bytes >= BATCH_BYTES) await send();
      if (outcome.failure || caller.left) break;
    }
    await send();
    return outcome;
  }

  /** The record that failed: from the letter, or from where a reference says that it lies. */
  async original({ note, record }: Letter): Promise<LogRecord | Failure> {
    if (!note.reference) {
      const headers = Object.fromEntries(
        Object.entries(record.headers).filter(([name]) => name !== DEAD_LETTER_HEADER),
      );
      return { ...record, headers, offset: note.offset ?? record.offset, timestampMs: note.timestamp_ms };
    }
    const consumed = this.#consumed(note);
    if (consumed instanceof Failure) return consumed;
    const topic = note.replay ? consumed.topic : note.topic;
    const { partition, offset = 0 } = note.replay ?? note;
    const found = await readRecord(consumed.log, topic, partition, offset);
    if (found instanceof Failure) return found;
    // In a topic that was made again, the offset holds some other record.
    if (found && (note.replay || found.timestampMs === note.timestamp_ms)) return found;
    return new Failure(
      "NOT_FOUND",
      `The record was too large to copy, and offset ${offset} of ${topic}/${partition} no longer holds it.`,
    );
  }

  async *#select(selection: Selection): AsyncGenerator<[Position, Letter | Failure], void> {
    const { reader } = this.#parts;
    if ("positions" in selection) {
      for (const position of selection.positions) yield [position, await reader.at(position)];
      return;
    }
    let position = { partition: 0, offset: 0 };
    for await (const step of reader.walk(selection.filter, undefined)) {
      if (step instanceof Failure) return yield [position, new Failure(step.code, step.message, true)];
      position = step.position;
      const letter = step.letter ?? step.unreadable;
      if (letter) yield [position, letter];
    }
  }

  /** Undefined when the replay is complete without a record. */
  async #recordFor(letter: Letter, open: OpenTopics): Promise<PlacedRecord | Failure | undefined> {
    const { note } = letter;
    if (note.origin === "feed") return this.#parts.feed(note.name)?.(letter) ?? unknownOrigin(note);
    const consumed = this.#consumed(note);
    if (consumed instanceof Failure) return consumed;
    const original = await this.original(letter);
    if (original instanceof Failure) return original;
    const decoded = await decodeSafely(consumed.decoder, original);
    switch (decoded.kind) {
      case "nothing":
        return undefined;
      case "bad":
      case "outage":
        return new Failure(decoded.failure.code, decoded.failure.message, decoded.kind === "outage");
      case "operation": {
        const headers = { [REPLAY_HEADER]: encodeProvenance(note) };
        return this.#parts.acceptor.prepare(decoded.operation, open, decoded.observedAtMs, headers);
      }
    }
  }

  #consumed(note: DeadLetterNote): ConsumedTopic | Failure {
    if (note.origin === "feed") return new Failure("NOT_FOUND", "The feed's event was too large to keep.");
    return this.#parts.consumed(note.replay ? "log" : note.origin, note.name) ?? unknownOrigin(note);
  }
}

function unknownOrigin({ origin, name }: DeadLetterNote): Failure {
  return invalid(
    `The letter is from the ${origin} ${name}, which this process's configuration does not have.`,
  );
}
