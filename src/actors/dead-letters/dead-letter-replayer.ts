import type { LogRecord } from "../../mailboxes/log.js";
import { PackedRecords } from "../../mailboxes/packed-records.js";
import { recordBytes } from "../../mailboxes/record-size.js";
import {
  DEAD_LETTER_HEADER,
  type DeadLetterNote,
  encodeProvenance,
  REPLAY_HEADER,
} from "../../model/records/dead-letter.js";
import { isRanked, rankedId } from "../../model/records/letter-id.js";
import { Failure, invalid, tooLarge } from "../../model/failure.js";
import type { Operation } from "../../model/operation.js";
import type { Acceptor } from "../acceptance/acceptor.js";
import { digestOf } from "../topics/digest.js";
import type { LetterChange, LetterRows } from "../topics/letter-rows.js";
import type { LogTopics, OpenTopics } from "../topics/log-topics.js";
import { type PlacedRecord, publish, repeatableFailure } from "../topics/publish.js";
import { readRecord } from "../topics/read-range.js";
import type { ConsumedTopic } from "../topics/consumed-topic.js";
import { decodeSafely } from "../consumer/intake.js";
import type { Caller } from "../ports/store-port.js";
import type { DeadLetterReader, Letter, Position } from "./dead-letter-reader.js";
import { select, type Selection, Tally } from "./selection.js";

const BATCH_RECORDS = 500;
const BATCH_BYTES = 4 * 1024 * 1024;

export interface ReplayOutcome extends Pick<Tally, "alreadyResolved" | "refused" | "refusals" | "failure"> {
  /** Those that were resolved already count too. */
  readonly replayed: number;
}

/** A letter that is ready to be replayed. */
interface Prepared {
  readonly position: Position;
  readonly id: string;
  /** A record for the Log, or what completes the replay without one. */
  readonly way: PlacedRecord | (() => Promise<Failure | undefined>);
  /** A digest of the record's address. */
  readonly target?: string;
  /** It is one of the operations that a route gave for the letter at `position`, and has no letter yet. */
  readonly isPart?: true;
}

type Way = Pick<Prepared, "way" | "target"> & { readonly bytes?: number };

const NOT_KEPT = tooLarge(
  "The route's operation was too large for a dead letter, and so is too large for the Log.",
);
const ELSEWHERE = invalid(
  "An earlier replay of the letter went to another address, and has not ended. Wait for it. If it never reached the Log, dismiss the letter and replay it by its position.",
);

/** Has a feed look again at the key that the letter names. A failure that is retryable ends the replay. */
export type FeedReplay = (letter: Letter) => Promise<Failure | undefined>;

export interface ReplayerParts {
  readonly topics: LogTopics;
  readonly reader: DeadLetterReader;
  readonly rows: LetterRows;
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
    const { topics, reader } = this.#parts;
    const tally = new Tally();
    const open = await topics.open();
    if (open instanceof Failure) return outcomeOf(tally, topics.outage(open));
    const batch: Prepared[] = [];
    let bytes = 0;
    for await (const [position, letter] of select(reader, selection)) {
      if (letter instanceof Failure) tally.count(position, letter);
      else if (letter.status === "resolved") tally.alreadyResolved++;
      else {
        const prepared = await this.#prepare(letter, open);
        if (prepared instanceof Failure) tally.count(position, prepared);
        else {
          batch.push({ position, id: letter.note.id, ...prepared });
          // What a route gave is held until it is sent, and may be large.
          bytes += typeof prepared.way === "object" ? recordBytes(prepared.way) : (prepared.bytes ?? 0);
        }
      }
      if (batch.length === BATCH_RECORDS || bytes >= BATCH_BYTES) {
        await this.#send(batch.splice(0), tally);
        bytes = 0;
      }
      if (tally.failure || caller.left) break;
    }
    await this.#send(batch, tally);
    return outcomeOf(tally);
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

  /** A letter whose append fails stays `replaying`, since the record may have reached the Log. */
  async #send(batch: readonly Prepared[], tally: Tally): Promise<void> {
    const { topics, rows } = this.#parts;
    const logged: { position: Position; record: PlacedRecord }[] = [];
    const complete: LetterChange[] = [];
    for (const { position, id, way, target } of await this.#begin(batch, tally)) {
      if (typeof way === "object") {
        logged.push({ position, record: way });
        continue;
      }
      const failure = tally.failure ?? (await way());
      tally.count(position, failure);
      // Some of a route's operations may be in the Log, so the next replay must give the same ones.
      if (failure && target !== undefined) continue;
      const status = failure ? "open" : "resolved";
      // A feed may have failed on the document again by now, which has reopened the letter.
      complete.push({ id, decide: (row) => (row?.status === "replaying" ? { ...row, status } : undefined) });
    }
    const offsets = await publish(
      topics,
      topics.writes,
      logged.map(({ record }) => record),
    );
    logged.forEach(({ position }, index) => tally.count(position, repeatableFailure(offsets[index])));
    const failure = await rows.change(complete);
    tally.failure ??= failure;
  }

  /** Makes the letters `replaying`, and gives those that may go on. */
  async #begin(batch: readonly Prepared[], tally: Tally): Promise<Prepared[]> {
    const stopped = new Map<Prepared, "resolved" | Failure>();
    const failure = await this.#parts.rows.change(
      batch.map((prepared) => ({
        id: prepared.id,
        decide(row) {
          const { position, target } = prepared;
          stopped.delete(prepared);
          if (row?.status === "resolved") return void stopped.set(prepared, "resolved");
          // Two replays are told to be one by a mark on their document, so they must have the same one.
          if (row?.status === "replaying" && row.target !== target)
            return void stopped.set(prepared, ELSEWHERE);
          const from = row?.replayed_from ?? (prepared.isPart ? undefined : position);
          return { ...row, status: "replaying", target, replayed_from: from };
        },
      })),
    );
    tally.failure ??= failure;
    if (failure) return [];
    for (const [{ position }, why] of stopped) {
      if (why === "resolved") tally.alreadyResolved++;
      else tally.count(position, why);
    }
    return batch.filter((prepared) => !stopped.has(prepared));
  }

  async #prepare(letter: Letter, open: OpenTopics): Promise<Way | Failure> {
    const { note } = letter;
    if (note.origin === "feed") {
      const replay = this.#parts.feed(note.name);
      return replay ? { way: () => replay(letter) } : unknownOrigin(note);
    }
    if (note.reference && note.rank !== undefined) return NOT_KEPT;
    const consumed = note.rank === undefined ? this.#consumed(note) : this.#parts.consumed("log", note.name);
    if (consumed === undefined || consumed instanceof Failure) return consumed ?? unknownOrigin(note);
    const original = await this.original(letter);
    if (original instanceof Failure) return original;
    const request = { from: 0, to: 1, partition: note.partition, timeLimits: 1, mayStart: () => true };
    const routed = await consumed.decoder.router?.route({
      ...request,
      records: PackedRecords.of([original]),
    });
    if (routed instanceof Failure) return routed;
    const yielded = routed?.yields[0];
    if (routed && yielded?.kind === "operations") {
      const operations = Array.from({ length: yielded.to }, (_, rank) => routed.operations.at(rank));
      return this.#prepareParts(letter, operations, yielded.observedAtMs, open);
    }
    const decoded =
      yielded?.kind === "nothing" || yielded?.kind === "bad"
        ? yielded
        : await decodeSafely(consumed.decoder, original);
    switch (decoded.kind) {
      case "nothing":
        return { way: () => Promise.resolve(undefined) };
      case "bad":
      case "outage":
        return new Failure(decoded.failure.code, decoded.failure.message, decoded.kind === "outage");
      case "operation": {
        const headers = { [REPLAY_HEADER]: encodeProvenance(note) };
        const prepare = isRanked(note.id) ? "prepareNamed" : "prepare";
        const way = this.#parts.acceptor[prepare](decoded.operation, open, decoded.observedAtMs, headers);
        return way instanceof Failure ? way : { way, target: digestOf([decoded.operation.address.uri], 9) };
      }
    }
  }

  /**
   * Each operation that a route gives is replayed as a letter of its own, with a row and an identity by its rank. So it
   * takes effect once however often this is begun, and fails alone. The record's letter is resolved once all are in the Log.
   */
  #prepareParts(
    { note, position }: Letter,
    operations: readonly Operation[],
    timeMs: number,
    open: OpenTopics,
  ): Way | Failure {
    const parts: Prepared[] = [];
    let bytes = 0;
    for (const [rank, operation] of operations.entries()) {
      const id = rankedId(note.id, rank);
      const headers = { [REPLAY_HEADER]: encodeProvenance({ ...note, id }) };
      const way = this.#parts.acceptor.prepareNamed(operation, open, timeMs, headers);
      if (way instanceof Failure) return way;
      bytes += recordBytes(way);
      parts.push({ position, id, way, target: digestOf([operation.address.uri], 9), isPart: true });
    }
    const way = async (): Promise<Failure | undefined> => {
      const tally = new Tally();
      for (let from = 0; from < parts.length && !tally.failure && tally.refused === 0; from += BATCH_RECORDS)
        await this.#send(parts.slice(from, from + BATCH_RECORDS), tally);
      return tally.failure ?? tally.refusals[0]?.failure;
    };
    return {
      way,
      bytes,
      target: digestOf(
        operations.map(({ address }) => address.uri),
        9,
      ),
    };
  }

  #consumed(note: DeadLetterNote): ConsumedTopic | Failure {
    if (note.origin === "feed") return new Failure("NOT_FOUND", "The feed's event was too large to keep.");
    return this.#parts.consumed(note.replay ? "log" : note.origin, note.name) ?? unknownOrigin(note);
  }
}

function outcomeOf(tally: Tally, failure = tally.failure): ReplayOutcome {
  const { done, alreadyResolved, refused, refusals } = tally;
  return { replayed: done + alreadyResolved, alreadyResolved, refused, refusals, failure };
}

function unknownOrigin({ origin, name }: DeadLetterNote): Failure {
  return invalid(
    `The letter is from the ${origin} ${name}, which this process's configuration does not have.`,
  );
}
