import type { OutgoingRecord } from "../../mailboxes/log.js";
import { recordBytes } from "../../mailboxes/record-size.js";
import {
  DEAD_LETTER_HEADER,
  type DeadLetterNote,
  encodeNote,
  type Provenance,
} from "../../model/records/dead-letter.js";
import { MESSAGE_HEADER, senderOf } from "../../model/records/message.js";
import type { Environment } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import { feedFailedAgain, replayFailed } from "./letter-outcomes.js";
import type { LetterChange, LetterRows } from "./letter-rows.js";
import type { LogTopics } from "./log-topics.js";
import { isOversize, type PlacedRecord, publish, repeatableFailure } from "./publish.js";

const MAX_MESSAGE_LENGTH = 2000;
/** A letter that only refers to its record, which was too large to copy, must fit any topic. */
const MAX_REFERENCE_TEXT_LENGTH = 200;
/** Longer than any topic's. Only another producer's `sluice-replay` header can give more. */
const MAX_REFERENCE_NAME_LENGTH = 255;
const WARN_EVERY_MS = 10_000;

export interface OutgoingLetter extends Pick<DeadLetterNote, "uri" | "committed" | "rank"> {
  /** Where the replayed record that failed lies in the Store's Log. */
  readonly replay?: { readonly partition: number; readonly offset: number; readonly markName: string };
  /** Its `partition` picks the letter's, so copies of a letter must agree on it. */
  readonly provenance: Provenance;
  readonly failure: Failure;
  readonly record: Pick<OutgoingRecord, "key" | "value"> & {
    readonly headers?: Readonly<Record<string, Buffer | string | undefined>> | undefined;
  };
}

/** Writes to a Store's dead-letter topic. */
export class DeadLetterSender {
  readonly rows: LetterRows;
  readonly #topics: LogTopics;
  readonly #environment: Environment;
  #warnedAtMs = -Infinity;

  constructor(topics: LogTopics, rows: LetterRows, environment: Environment) {
    this.rows = rows;
    this.#topics = topics;
    this.#environment = environment;
  }

  /** One try. For each letter, nothing once it and its status are stored, or else the temporary failure. */
  async send(letters: readonly OutgoingLetter[]): Promise<(Failure | undefined)[]> {
    const topics = this.#topics;
    const open = await topics.open();
    if (open instanceof Failure) return letters.map(() => open);
    const { partitions, maxRecordBytes } = open.letters;
    const nowMs = this.#environment.clock.nowMs();
    // The status goes first, so that while the Store is down the tries do not fill the topic with copies.
    const unnoted = await this.rows.change(letters.flatMap((letter) => reopening(letter, nowMs)));
    if (unnoted) return letters.map(() => unnoted);
    const records = letters.map((letter) => {
      const whole = wholeLetter(letter, partitions, nowMs);
      return recordBytes(whole) <= maxRecordBytes ? whole : referenceLetter(letter, partitions, nowMs);
    });
    const outcomes = await publish(topics, topics.letters, records);
    this.#warn(letters.find((_, index) => typeof outcomes[index] === "number"));
    return Promise.all(
      letters.map(async (letter, index) => {
        let outcome = outcomes[index];
        // The broker has the last word on size: its limit may have been lowered since we asked.
        if (outcome instanceof Failure && isOversize(outcome)) {
          [outcome] = await publish(topics, topics.letters, [referenceLetter(letter, partitions, nowMs)]);
        }
        return repeatableFailure(outcome);
      }),
    );
  }

  #warn(letter: OutgoingLetter | undefined): void {
    const { clock, logger } = this.#environment;
    if (!letter || clock.elapsedMs() - this.#warnedAtMs < WARN_EVERY_MS) return;
    this.#warnedAtMs = clock.elapsedMs();
    const { topic, partition, offset } = letter.provenance;
    const fields = { topic, partition, offset, code: letter.failure.code };
    logger.warn(fields, "Records are being dead-lettered. `sluice dlq list` shows them");
  }
}

function reopening(letter: OutgoingLetter, nowMs: number): LetterChange[] {
  if (letter.replay) return [replayFailed(noteOf(letter, nowMs), letter.replay)];
  return letter.provenance.origin === "feed" ? [feedFailedAgain(noteOf(letter, nowMs))] : [];
}

function noteOf(letter: OutgoingLetter, nowMs: number): DeadLetterNote {
  const { provenance, failure, uri, committed, rank } = letter;
  const replay = letter.replay && { partition: letter.replay.partition, offset: letter.replay.offset };
  const message = failure.message.slice(0, MAX_MESSAGE_LENGTH);
  const { code, grounds } = failure;
  const sender = senderOf(letter.record.headers?.[MESSAGE_HEADER]);
  return { ...provenance, uri, code, message, grounds, sender, failed_at_ms: nowMs, committed, rank, replay };
}

function wholeLetter(letter: OutgoingLetter, partitions: number, nowMs: number): PlacedRecord {
  const { key, value, headers = {} } = letter.record;
  const kept = Object.fromEntries(Object.entries(headers).map(([name, text]) => [name, text ?? ""]));
  kept[DEAD_LETTER_HEADER] = encodeNote(noteOf(letter, nowMs));
  return { partition: letter.provenance.partition % partitions, key, value, headers: kept };
}

function referenceLetter(letter: OutgoingLetter, partitions: number, nowMs: number): PlacedRecord {
  const whole = noteOf(letter, nowMs);
  const note: DeadLetterNote = {
    ...whole,
    name: whole.name.slice(0, MAX_REFERENCE_NAME_LENGTH),
    topic: whole.topic.slice(0, MAX_REFERENCE_NAME_LENGTH),
    uri: whole.uri !== undefined && whole.uri.length <= MAX_REFERENCE_TEXT_LENGTH ? whole.uri : undefined,
    message: whole.message.slice(0, MAX_REFERENCE_TEXT_LENGTH),
    grounds: undefined,
    sender: whole.sender?.slice(0, MAX_REFERENCE_TEXT_LENGTH),
    reference: true,
  };
  const headers = { [DEAD_LETTER_HEADER]: encodeNote(note) };
  return { partition: letter.provenance.partition % partitions, key: null, value: null, headers };
}
