// Timers live in their documents, and wake rows are the index that finds the due ones: each lists documents that are to
// be looked at when a clock reaches one time, and its key sorts by that time. A wake promises nothing. A document whose
// timer has moved or gone just files another, or none. So writing a row twice, or late, does no harm.

import { z } from "zod";
import { Failure } from "../../model/failure.js";
import { encodeRow, removeRows, type RowFormat, RowTable, writeRows } from "../../storage/row-table.js";
import type { Rows } from "../../storage/store.js";

const PREFIX = "wakes/";
const TIME_DIGITS = 10;
const WAKES_PER_ROW = 100;

const rowSchema = z.object({ uris: z.array(z.string()), sends: z.boolean() });
const FORMAT: RowFormat<z.infer<typeof rowSchema>> = {
  table: "effects",
  name: "The wake row",
  schemas: { 1: rowSchema },
};

export interface WakeUp {
  readonly uri: string;
  readonly clock: string;
  readonly atMs: number;
  readonly sends: boolean;
}

/** Documents of one path. */
export interface WakeRow extends Omit<WakeUp, "uri"> {
  readonly key: string;
  readonly uris: readonly string[];
}

/** A clock's name has no slash, and may be empty. */
function clockPrefix(clock: string): string {
  return `${PREFIX}${clock}/`;
}

function timePrefix(clock: string, atMs: number): string {
  return clockPrefix(clock) + atMs.toString(36).padStart(TIME_DIGITS, "0");
}

export function pathOf(uri: string | undefined): string | undefined {
  return uri?.slice(0, uri.lastIndexOf("/"));
}

export class WakeRows {
  readonly #rows: Rows;
  readonly #table: RowTable<z.infer<typeof rowSchema>>;

  constructor(rows: Rows) {
    this.#rows = rows;
    this.#table = new RowTable(rows, FORMAT);
  }

  /** The same wakes under the same `batch` give the same rows. */
  file(wakes: readonly WakeUp[], batch: string): Promise<Failure | undefined> {
    const filling = new Map<string, string[]>();
    const rows: WakeRow[] = [];
    for (const { uri, clock, atMs, sends } of wakes) {
      const prefix = timePrefix(clock, atMs);
      const group = `${prefix} ${sends} ${pathOf(uri)}`;
      let uris = filling.get(group);
      if (!uris || uris.length >= WAKES_PER_ROW) {
        filling.set(group, (uris = []));
        rows.push({ key: `${prefix}.${batch}.${rows.length}`, clock, atMs, sends, uris });
      }
      uris.push(uri);
    }
    return writeRows(
      this.#rows,
      "effects",
      rows.map(({ key, uris, sends }) => ({
        key,
        value: encodeRow(FORMAT, { uris: [...uris], sends }),
        expect: "any",
      })),
    );
  }

  remove(rows: readonly WakeRow[]): Promise<Failure | undefined> {
    return removeRows(
      this.#rows,
      "effects",
      rows.map(({ key }) => key),
    );
  }

  /** The clock's earliest, from that time on. */
  front(clock: string, limit: number, fromMs = 0): Promise<WakeRow[] | Failure> {
    return this.#list(clockPrefix(clock), limit, timePrefix(clock, Math.floor(fromMs)));
  }

  /** The earliest row of each clock that has any. */
  async heads(): Promise<WakeRow[] | Failure> {
    const heads: WakeRow[] = [];
    for (let after: string | undefined; ;) {
      const found = await this.#list(PREFIX, 1, after);
      if (found instanceof Failure) return found;
      const [head] = found;
      if (!head) return heads;
      heads.push(head);
      after = `${clockPrefix(head.clock)}~`;
    }
  }

  async #list(prefix: string, limit: number, after: string | undefined): Promise<WakeRow[] | Failure> {
    const { value: page = [] } = await this.#table.list(prefix, limit, after).next();
    if (page instanceof Failure) return page;
    const rows: WakeRow[] = [];
    for (const { key, state } of page) {
      if (state instanceof Failure) return state;
      const [, clock = "", name = ""] = key.split("/");
      rows.push({ key, clock, atMs: parseInt(name.slice(0, TIME_DIGITS), 36), ...state });
    }
    return rows;
  }
}
