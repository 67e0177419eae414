// A document carries its marks, so deleting it would forget what has been applied to it. They move to a row, the
// tombstone, which outlives it. No Store writes a document and a row in one step, so marks are added to a tombstone
// in three: store an intent, check that the document is still as it was loaded, and write over the intent. Every
// reader cancels an intent that it finds, which makes that last write fail.

import { hash } from "node:crypto";
import { z } from "zod";
import type { Address } from "../../model/address.js";
import { withLatestBirths } from "../../model/births.js";
import type { Clock } from "../../model/environment.js";
import { Failure, unavailable } from "../../model/failure.js";
import {
  NO_MARKS,
  decodeMarks,
  encodeMarks,
  isRowBacked,
  marksSince,
  type Mark,
  type Marks,
} from "../../model/marks.js";
import type { Gate, SendOutcome } from "../../storage/batcher.js";
import { RowTable, type RowFormat } from "../../storage/row-table.js";
import type { Version } from "../../storage/store.js";
import type { Backend } from "./backend.js";

const READABLE_KEY = /^[ -~]{1,400}$/;
const ABORT_TRIES = 3;
// Tombstones keep marks a little longer than documents do, so that clock skew cannot make old ones look new.
const RETENTION_SLACK_MS = 3600 * 1000;

/** A document's marks while it does not exist. */
export interface Tombstone {
  readonly store: string;
  readonly key: string;
  /** Undefined when there is no row. */
  readonly version: Version | undefined;
  /** Rises whenever `marks` do. A document that was born under an earlier one may be a stale insert. */
  readonly edition: number;
  readonly marks: Marks;
  /** Marks of a document that exists but takes no write. They leave the edition alone. */
  readonly beside: Marks;
}

const rowSchema = z.object({
  /** The edition. */
  generation: z.number(),
  marks: z.string().optional(),
  beside: z.string().optional(),
  /** Someone is about to add marks, provided that the document is still as they loaded it. */
  intent: z.literal(true).optional(),
});

const FORMAT: RowFormat<z.infer<typeof rowSchema>> = {
  table: "sides",
  name: "The tombstone",
  schemas: { 1: rowSchema },
  unreadable: (message) => new Failure("INTERNAL", message, true),
};

/** Knows the marks that a row has taken over from. */
export interface SpentMarks {
  isSpent(mark: Mark): boolean;
}

export class Tombstones {
  readonly #store: string;
  readonly #backend: Backend;
  readonly #table: RowTable<z.infer<typeof rowSchema>>;
  readonly #clock: Clock;
  readonly #retentionMs: number;
  readonly #rows: SpentMarks;

  constructor(store: string, backend: Backend, clock: Clock, markRetentionMs: number, rows: SpentMarks) {
    this.#rows = rows;
    this.#store = store;
    this.#backend = backend;
    this.#table = new RowTable(backend.store.rows, FORMAT, backend);
    this.#clock = clock;
    this.#retentionMs = markRetentionMs + RETENTION_SLACK_MS;
  }

  /** An index and its aliases share one tombstone. */
  keyOf(address: Address, home: string | undefined): string {
    const key = (home ?? address.path) + address.uri.slice(address.uri.lastIndexOf("/"));
    return READABLE_KEY.test(key) ? key : `#${hash("sha256", key, "base64url")}`;
  }

  /**
   * An intent is cancelled first, so the tombstone cannot change on the strength of a look older than this call.
   * Every marked create waits in here twice, so it holds no frame of an async function.
   */
  read(key: string, triesLeft = ABORT_TRIES): Promise<Tombstone | Failure> {
    return this.#backend.getRow(FORMAT.table, key).then((found) => {
      const store = this.#store;
      const row = this.#table.stateOf(found, "The document's tombstone");
      if (row instanceof Failure) return row;
      if (!row) return { store, key, version: undefined, edition: 0, marks: NO_MARKS, beside: NO_MARKS };
      const stored = row.state;
      const marks = decodeMarks(stored.marks);
      if (marks instanceof Failure) return marks;
      const beside = decodeMarks(stored.beside);
      if (beside instanceof Failure) return beside;
      const entry = { store, key, version: row.version, edition: stored.generation, marks, beside };
      return stored.intent ? this.#cancelIntent(entry, triesLeft - 1) : entry;
    });
  }

  async #cancelIntent(entry: Tombstone, triesLeft: number): Promise<Tombstone | Failure> {
    const outcome = await this.write(entry);
    if (outcome.kind === "committed") return { ...entry, version: outcome.version };
    if ("failure" in outcome) return unavailable(outcome.failure.message);
    if (triesLeft === 0) return unavailable("other processes keep changing the document's tombstone");
    return this.read(entry.key, triesLeft);
  }

  write(entry: Tombstone, { intent, gate }: { intent?: true; gate?: Gate } = {}): Promise<SendOutcome> {
    const nowMs = this.#clock.nowMs();
    const oldestMs = nowMs - this.#retentionMs;
    const needed = (marks: Marks): Marks =>
      marksSince(marks, oldestMs).filter((mark) => !(isRowBacked(mark) && this.#rows.isSpent(mark)));
    const stored = {
      generation: entry.edition,
      marks: encodeMarks(withLatestBirths(needed(entry.marks))),
      beside: encodeMarks(needed(entry.beside)),
      intent,
    };
    const timers = [...entry.marks, ...entry.beside].flatMap(({ agenda }) => agenda?.timers ?? []);
    const expiresAtMs = Math.max(nowMs, ...timers.map(({ atMs }) => atMs)) + this.#retentionMs;
    return this.#table.write(entry.key, stored, entry, { expiresAtMs, gate });
  }
}
