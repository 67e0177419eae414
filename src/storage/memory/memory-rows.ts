import type { Failure } from "../../model/failure.js";
import {
  type CommitOutcome,
  CONFLICT,
  type Row,
  type Rows,
  type RowWrite,
  sameVersion,
  type Table,
} from "../store.js";

interface MemoryRow extends Row {
  readonly expiresAtMs: number | undefined;
}

export class MemoryRows implements Rows {
  readonly #tables = new Map<Table, Map<string, MemoryRow>>();
  #sequence = 0;

  get(table: Table, keys: readonly string[]): Promise<(Row | undefined)[] | Failure> {
    const rows = this.table(table);
    return Promise.resolve(keys.map((key) => rows.get(key)).map((row) => row && publicRow(row)));
  }

  write(table: Table, writes: readonly RowWrite[]): Promise<CommitOutcome[]> {
    if (new Set(writes.map((write) => write.key)).size < writes.length) throw new Error("a row key repeats");
    const rows = this.table(table);
    return Promise.resolve(
      writes.map(({ key, value, expect, expiresAtMs }): CommitOutcome => {
        if (!/^[ -~]{1,400}$/.test(key)) throw new Error(`not a row key: ${key}`);
        const current = rows.get(key);
        if (expect === "absent" && current) return CONFLICT;
        if (typeof expect === "object" && !(current && sameVersion(current.version, expect.version))) {
          return CONFLICT;
        }
        if (value === undefined) {
          rows.delete(key);
          return { kind: "committed" };
        }
        const version = String(++this.#sequence);
        rows.set(key, { key, value, version, expiresAtMs });
        return { kind: "committed", version };
      }),
    );
  }

  list(table: Table, prefix: string, after: string | undefined, limit: number): Promise<Row[] | Failure> {
    const rows = [...this.table(table).values()].filter(
      ({ key }) => key.startsWith(prefix) && key > (after ?? ""),
    );
    return Promise.resolve(rows.sort(byKey).slice(0, limit).map(publicRow));
  }

  expire(table: Table, nowMs: number, limit: number): Promise<number | Failure> {
    const rows = this.table(table);
    const expired = [...rows.values()]
      .filter((row) => (row.expiresAtMs ?? Infinity) <= nowMs)
      .slice(0, limit);
    for (const { key } of expired) rows.delete(key);
    return Promise.resolve(expired.length);
  }

  /** The whole table, in key order. */
  peek(table: Table): Row[] {
    return [...this.table(table).values()].map(publicRow).sort(byKey);
  }

  protected table(table: Table): Map<string, MemoryRow> {
    const rows = this.#tables.get(table) ?? new Map<string, MemoryRow>();
    this.#tables.set(table, rows);
    return rows;
  }
}

function publicRow({ key, value, version }: MemoryRow): Row {
  return { key, value, version };
}

const byKey = (a: Row, b: Row): number => (a.key < b.key ? -1 : 1);
