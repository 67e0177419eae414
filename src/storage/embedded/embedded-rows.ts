import { Failure, unavailable } from "../../model/failure.js";
import { rowVersions } from "../row-versions.js";
import type { CommitOutcome, Row, Rows, RowWrite, Table } from "../store.js";
import type { EmbeddedFile } from "./embedded-file.js";

// A record is: the expiry (float64, Infinity for none), the version's length (1 byte), the version, the value.
const VERSION_LENGTH_AT = 8;
const VERSION_AT = 9;
/** Enough decimal digits for any safe integer, so that times sort as text. */
const TIME_DIGITS = 16;
const EMPTY = Buffer.alloc(0);

export class EmbeddedRows implements Rows {
  readonly #file: EmbeddedFile;
  readonly #nextVersion = rowVersions();

  constructor(file: EmbeddedFile) {
    this.#file = file;
  }

  get(table: Table, keys: readonly string[]): Promise<(Row | undefined)[] | Failure> {
    const getOne = (key: string): Row | undefined => {
      const record = this.#file.rows.getBinaryFast(slotOf(table, key));
      return record && decodeRow(key, record);
    };
    return Promise.resolve(this.#file.read(() => keys.map(getOne)));
  }

  write(table: Table, writes: readonly RowWrite[]): Promise<CommitOutcome[]> {
    return this.#file.writeEach(writes, (write) => this.#apply(table, write));
  }

  list(table: Table, prefix: string, after: string | undefined, limit: number): Promise<Row[] | Failure> {
    const start = slotOf(table, after !== undefined && after >= prefix ? `${after}\0` : prefix);
    const range = { start, end: slotOf(table, `${prefix}\x7f`), limit };
    const rowOf = ({ key, value }: { key: Buffer; value: Buffer }): Row =>
      decodeRow(key.toString("latin1", table.length + 1), value);
    return Promise.resolve(this.#file.read(() => [...this.#file.rows.getRange(range).map(rowOf)]));
  }

  async expire(table: Table, nowMs: number, limit: number): Promise<number | Failure> {
    const { rows, expiries } = this.#file;
    const range = { start: slotOf(table, ""), end: expirySlot(table, Math.floor(nowMs) + 1, ""), limit };
    const due = (): Buffer[] => [...expiries.getKeys(range).map((slot) => Buffer.from(slot))];
    // Most sweeps find nothing, and should not take the write lock.
    const seen = this.#file.read(() => due().length);
    if (seen instanceof Failure || seen === 0) return seen;
    const removed = await this.#file.write(() => {
      const slots = due();
      for (const slot of slots) {
        rows.removeSync(slotOf(table, slot.toString("latin1", table.length + 1 + TIME_DIGITS)));
        expiries.removeSync(slot);
      }
      return slots.length;
    });
    return removed instanceof Failure ? unavailable(removed.message) : removed;
  }

  #apply(table: Table, { key, value, expect, expiresAtMs = Infinity }: RowWrite): CommitOutcome {
    const { rows, expiries } = this.#file;
    const slot = slotOf(table, key);
    const current = rows.getBinaryFast(slot);
    if (expect === "absent" && current) return { kind: "conflict" };
    if (typeof expect === "object" && (!current || versionOf(current) !== expect.version))
      return { kind: "conflict" };

    const oldExpiryMs = current?.readDoubleLE(0) ?? Infinity;
    if (oldExpiryMs !== Infinity) expiries.removeSync(expirySlot(table, oldExpiryMs, key));
    if (value === undefined) {
      rows.removeSync(slot);
      return { kind: "committed" };
    }
    const version = this.#nextVersion();
    rows.putSync(slot, encodeRow(version, value, expiresAtMs));
    if (expiresAtMs !== Infinity) expiries.putSync(expirySlot(table, expiresAtMs, key), EMPTY);
    return { kind: "committed", version };
  }
}

function slotOf(table: Table, key: string): Buffer {
  return Buffer.from(`${table} ${key}`, "latin1");
}

function expirySlot(table: Table, atMs: number, key: string): Buffer {
  const time = Math.min(Math.max(Math.ceil(atMs), 0), Number.MAX_SAFE_INTEGER);
  return slotOf(table, String(time).padStart(TIME_DIGITS, "0") + key);
}

function encodeRow(version: string, value: string, expiresAtMs: number): Buffer {
  const record = Buffer.allocUnsafe(VERSION_AT + version.length + Buffer.byteLength(value));
  record.writeDoubleLE(expiresAtMs);
  record[VERSION_LENGTH_AT] = version.length;
  record.write(version + value, VERSION_AT);
  return record;
}

function versionOf(record: Buffer): string {
  return record.toString("latin1", VERSION_AT, VERSION_AT + record.readUInt8(VERSION_LENGTH_AT));
}

function decodeRow(key: string, record: Buffer): Row {
  const version = versionOf(record);
  return { key, version, value: record.toString("utf8", VERSION_AT + version.length, record.length) };
}
