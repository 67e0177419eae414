import { escapeSegment } from "../../model/address.js";
import type { Clock } from "../../model/environment.js";
import { Failure, unavailable, withUnknownOutcome } from "../../model/failure.js";
import { batchedWrites } from "../../storage/batcher.js";
import { RowTable, type RowFormat } from "../../storage/row-table.js";
import type { Rows, Version } from "../../storage/store.js";
import { type WriterState, writerStateSchema } from "./writer-state.js";

const FORMAT: RowFormat<WriterState> = {
  table: "writers",
  name: "The writer",
  schemas: { 1: writerStateSchema },
  unreadable: (message) => new Failure("INTERNAL", message),
};

/** How often a publish reads and writes a row that others keep changing, before it answers `CONTENDED`. */
export const ROW_TRIES = 5;
export const CONTENDED = unavailable("Other requests keep changing the writer's state. Send this one again.");

export interface WriterRow {
  /** Undefined when there is no such writer, or it has expired. */
  readonly state: WriterState | undefined;
  readonly version: Version | undefined;
}

/** Keeps writers' states in the Store. The writes of many writers share a call, and so a wait for the disk. */
export class WriterRows {
  readonly #table: RowTable<WriterState>;
  readonly #clock: Clock;
  readonly #idleMs: number;

  constructor(rows: Rows, clock: Clock, idleMs: number) {
    this.#table = new RowTable(rows, FORMAT, batchedWrites(rows, clock));
    this.#clock = clock;
    this.#idleMs = idleMs;
  }

  halfExpired(state: WriterState): boolean {
    return state.expires_at_ms - this.#clock.nowMs() < this.#idleMs / 2;
  }

  async read(id: string): Promise<WriterRow | Failure> {
    const row = await this.#table.read(escapeSegment(id), "The writer's stored state");
    if (row instanceof Failure) return row;
    const alive = row && row.state.expires_at_ms > this.#clock.nowMs();
    return { state: alive ? row.state : undefined, version: row?.version };
  }

  /** Replaces that row, and renews the writer's life. A Failure says whether the write may have landed. */
  async write(id: string, next: WriterState, over: WriterRow): Promise<WriterRow | "conflict" | Failure> {
    const expiresAtMs = Math.floor(this.#clock.nowMs()) + this.#idleMs;
    const state = { ...next, expires_at_ms: expiresAtMs };
    const outcome = await this.#table.write(escapeSegment(id), state, over, { expiresAtMs });
    if (outcome.kind === "committed") return { state, version: outcome.version };
    // A reservation that did land binds its sequence to that batch, so the producer must keep the batch.
    if (outcome.kind === "unknown") return withUnknownOutcome(outcome.failure);
    return "failure" in outcome ? outcome.failure : "conflict";
  }
}
