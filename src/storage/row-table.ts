// Sluice keeps its own state in rows: small JSON objects, each of which states its format in `version`. No row is ever
// locked. A process reads one, decides, and writes over the stored version that it read, so of two that race, one
// gets a conflict and must read again. To add a kind of row, declare a RowFormat and use it through a RowTable.

import { parseStoredJson, type Schemas } from "../model/codec/stored-json.js";
import { asRetryable, Failure, unavailable } from "../model/failure.js";
import { invariant } from "../model/invariant.js";
import type { Gate, RowBatching, SendOutcome } from "./batcher.js";
import type { Row, Rows, RowWrite, Table, Version } from "./store.js";

const WRITES_PER_CALL = 500;

export interface RowFormat<State> {
  readonly table: Table;
  /** Stands before the key in the message about a row that cannot be read. */
  readonly name: string;
  /** By format version. An older version's schema transforms its row into today's state. */
  readonly schemas: Schemas<State>;
  /** The latest by default. Give the oldest that can hold the state, and older processes still read that row. */
  versionFor?(state: State): number;
  /** How to fail on a row that is damaged or too new. INVALID_ARGUMENT by default. */
  unreadable?(message: string): Failure;
}

export interface Versioned<State> {
  readonly state: State;
  readonly version: Version;
}

export interface Listed<State> extends Versioned<State | Failure> {
  readonly key: string;
}

/** The row as it was last read. With no version, there must still be none. */
export type Over = { readonly version: Version | undefined } | undefined;

export interface RowOptions {
  /** The row is swept away some time after this, and can be read until it is. */
  readonly expiresAtMs?: number | undefined;
  readonly gate?: Gate | undefined;
}

export function encodeRow<State extends object>(format: RowFormat<State>, state: State): string {
  const version = format.versionFor?.(state) ?? Math.max(...Object.keys(format.schemas).map(Number));
  return JSON.stringify({ version, ...state });
}

/** The first reason why some write did not take effect for certain. A conflict is none. */
export async function writeRows(
  rows: Rows,
  table: Table,
  writes: readonly RowWrite[],
): Promise<Failure | undefined> {
  for (let from = 0; from < writes.length; from += WRITES_PER_CALL) {
    for (const outcome of await rows.write(table, writes.slice(from, from + WRITES_PER_CALL))) {
      if ("failure" in outcome) return asRetryable(outcome.failure);
    }
  }
  return undefined;
}

/** Whatever their versions. */
export function removeRows(rows: Rows, table: Table, keys: readonly string[]): Promise<Failure | undefined> {
  return writeRows(
    rows,
    table,
    keys.map((key) => ({ key, value: undefined, expect: "any" })),
  );
}

/** The rows of one format. Each read and write is a call of its own, unless `batching` lets it share one. */
export class RowTable<State extends object> {
  readonly #rows: Rows;
  readonly #format: RowFormat<State>;
  readonly #batching: RowBatching | undefined;

  constructor(rows: Rows, format: RowFormat<State>, batching?: RowBatching) {
    this.#rows = rows;
    this.#format = format;
    this.#batching = batching;
  }

  async read(key: string, what?: string): Promise<Versioned<State> | undefined | Failure> {
    const { table } = this.#format;
    const found = await (this.#batching?.getRow?.(table, key) ?? this.#rows.get(table, [key]));
    return this.stateOf(Array.isArray(found) ? found[0] : found, what);
  }

  /** What `read` makes of a row, for a caller that has fetched it by itself. */
  stateOf(row: Row | undefined | Failure, what?: string): Versioned<State> | undefined | Failure {
    if (!row || row instanceof Failure) return row;
    const state = this.#parse(row, what);
    return state instanceof Failure ? state : { state, version: row.version };
  }

  write(key: string, state: State, over: Over, options: RowOptions = {}): Promise<SendOutcome> {
    const expect = over?.version === undefined ? "absent" : { version: over.version };
    const { expiresAtMs, gate } = options;
    return this.#send({ key, value: encodeRow(this.#format, state), expect, expiresAtMs }, gate);
  }

  /** A write for a caller that starts over whatever went wrong, so every miss is UNAVAILABLE. */
  async save(key: string, state: State, over: Over): Promise<Versioned<State> | Failure> {
    const outcome = await this.write(key, state, over);
    if ("failure" in outcome) return unavailable(outcome.failure.message);
    if (outcome.kind !== "committed") return unavailable(`Another process has changed ${key}.`);
    invariant(outcome.version !== undefined, "a committed row has a version");
    return { state, version: outcome.version };
  }

  remove(key: string, { version }: Pick<Row, "version">): Promise<SendOutcome> {
    return this.#send({ key, value: undefined, expect: { version } });
  }

  /** Pages in key order, of which a Failure is the last. A row that cannot be read fails alone. */
  async *list(
    prefix: string,
    pageRows: number,
    after?: string,
  ): AsyncGenerator<Listed<State>[] | Failure, void, undefined> {
    for (;;) {
      const page = await this.#rows.list(this.#format.table, prefix, after, pageRows);
      if (page instanceof Failure) return yield page;
      yield page.map((row) => ({ key: row.key, version: row.version, state: this.#parse(row) }));
      if (page.length < pageRows) return;
      after = page.at(-1)?.key;
    }
  }

  #parse({ key, value }: Row, what = `${this.#format.name} ${key}`): State | Failure {
    const state = parseStoredJson(what, value, this.#format.schemas);
    return state instanceof Failure ? (this.#format.unreadable?.(state.message) ?? state) : state;
  }

  async #send(write: RowWrite, gate?: Gate): Promise<SendOutcome> {
    if (this.#batching) return this.#batching.writeRow(this.#format.table, write, gate);
    if (gate?.pass() === false) return { kind: "withdrawn" };
    const [outcome] = await this.#rows.write(this.#format.table, [write]);
    invariant(outcome, "the Store gives an outcome for every row");
    return outcome;
  }
}
