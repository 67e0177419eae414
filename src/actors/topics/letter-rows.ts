// A dead letter lies in a topic, where nothing can change, so its status is a row in the Store, under the letter's id.
// A letter with no row is open: sending one costs no row, and those from before there were rows need no migration.
//
// A replay makes the row `replaying` before it appends. The worker that consumes the replayed record makes it
// `resolved` or `open` before it commits that record's offset. Each change is conditional on the row that it read,
// and nothing leads out of `resolved`, so no redelivery reopens a letter. A feed's letter is the exception: it stands
// for a document, which can fail anew.

import type { Clock } from "../../model/environment.js";
import { asRetryable, Failure, unavailable } from "../../model/failure.js";
import { parseStoredJson } from "../../model/codec/stored-json.js";
import { encodeRow, type Versioned } from "../../storage/row-table.js";
import type { Rows, RowWrite } from "../../storage/store.js";
import { LETTER_ROW, type LetterRow } from "../ports/letter-row.js";
import type { LogTopics } from "./log-topics.js";

export const LETTERS_PER_CALL = 500;
const CHANGE_TRIES = 5;

export interface LetterChange {
  readonly id: string;
  /** What the row is to become, or undefined to leave it. It is asked again after a lost race. */
  decide(row: LetterRow | undefined): LetterRow | undefined;
}

export class LetterRows {
  readonly #rows: Rows;
  readonly #clock: Clock;
  readonly #topics: LogTopics;
  readonly #markRetentionMs: number;

  constructor(rows: Rows, topics: LogTopics, clock: Clock, markRetentionMs: number) {
    this.#rows = rows;
    this.#clock = clock;
    this.#topics = topics;
    this.#markRetentionMs = markRetentionMs;
  }

  /** A row that cannot be read fails the call: taken for none, it would let a resolved letter apply again. */
  async read(ids: readonly string[]): Promise<Map<string, Versioned<LetterRow>> | Failure> {
    const found = new Map<string, Versioned<LetterRow>>();
    const keys = [...new Set(ids)];
    for (let from = 0; from < keys.length; from += LETTERS_PER_CALL) {
      const rows = await this.#rows.get(LETTER_ROW.table, keys.slice(from, from + LETTERS_PER_CALL));
      if (rows instanceof Failure) return rows;
      for (const row of rows) {
        if (!row) continue;
        const state = parseStoredJson(`${LETTER_ROW.name} ${row.key}`, row.value, LETTER_ROW.schemas);
        if (state instanceof Failure) return new Failure("INTERNAL", state.message, true);
        found.set(row.key, { state, version: row.version });
      }
    }
    return found;
  }

  /** After a failure, which is retryable, some of the changes may have been made. */
  async change(changes: readonly LetterChange[]): Promise<Failure | undefined> {
    for (let from = 0; from < changes.length; from += LETTERS_PER_CALL) {
      let left: readonly LetterChange[] | Failure = changes.slice(from, from + LETTERS_PER_CALL);
      for (let tries = 0; left.length > 0; tries++) {
        if (tries === CHANGE_TRIES)
          return unavailable("Others keep changing the status of these dead letters.");
        left = await this.#try(left);
        if (left instanceof Failure) return asRetryable(left);
      }
    }
    return undefined;
  }

  /** A row outlasts its letter by the life of a mark, which it stands in for. Some topics keep letters for good. */
  #expiry(): number | undefined {
    const listedMs = this.#topics.known?.letters.retentionMs;
    return listedMs === undefined
      ? undefined
      : Math.floor(this.#clock.nowMs()) + listedMs + this.#markRetentionMs;
  }

  /** Gives the changes that lost a race. */
  async #try(changes: readonly LetterChange[]): Promise<LetterChange[] | Failure> {
    const stored = await this.read(changes.map(({ id }) => id));
    if (stored instanceof Failure) return stored;
    const decided = new Map<string, LetterRow>();
    for (const change of changes) {
      const next = change.decide(decided.get(change.id) ?? stored.get(change.id)?.state);
      if (next) decided.set(change.id, next);
    }
    if (decided.size === 0) return [];
    const expiresAtMs = this.#expiry();
    const writes = [...decided].map(([key, row]): RowWrite => {
      const version = stored.get(key)?.version;
      const expect = version === undefined ? "absent" : { version };
      return {
        key,
        value: encodeRow(LETTER_ROW, { ...row, expires_at_ms: expiresAtMs }),
        expect,
        expiresAtMs,
      };
    });
    const outcomes = await this.#rows.write(LETTER_ROW.table, writes);
    for (const outcome of outcomes) if ("failure" in outcome) return outcome.failure;
    const lost = new Set(writes.filter((_, at) => outcomes[at]?.kind === "conflict").map(({ key }) => key));
    return changes.filter(({ id }) => lost.has(id));
  }
}
