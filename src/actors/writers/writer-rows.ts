import { escapeSegment } from "../../model/address.js";
import type { Clock } from "../../model/environment.js";
import { Failure, unavailable, withUnknownOutcome } from "../../model/failure.js";
import { parseStoredJson } from "../../model/codec/stored-json.js";
import type { CommitOutcome, Rows, RowWrite, Version } from "../../storage/store.js";
import { WRITER_STATE_VERSION, type WriterState, writerStateSchema } from "./writer-state.js";

const MAX_CALLS_IN_FLIGHT = 2;
const MAX_ROWS_PER_CALL = 500;

/** How often a publish reads and writes a row that others keep changing, before it answers `CONTENDED`. */
export const ROW_TRIES = 5;
export const CONTENDED = unavailable("Other requests keep changing the writer's state. Send this one again.");

export interface WriterRow {
  /** Undefined when there is no such writer, or it has expired. */
  readonly state: WriterState | undefined;
  readonly version: Version | undefined;
}

interface Waiting {
  readonly write: RowWrite;
  readonly answer: (outcome: CommitOutcome) => void;
}

/** Keeps writers' states in the Store. The writes of many writers share a call, and so a wait for the disk. */
export class WriterRows {
  readonly #rows: Rows;
  readonly #clock: Clock;
  readonly #idleMs: number;
  /** Bounded by the requests that were admitted. */
  #waiting: Waiting[] = [];
  #calls = 0;

  constructor(rows: Rows, clock: Clock, idleMs: number) {
    this.#rows = rows;
    this.#clock = clock;
    this.#idleMs = idleMs;
  }

  halfExpired(state: WriterState): boolean {
    return state.expires_at_ms - this.#clock.nowMs() < this.#idleMs / 2;
  }

  async read(id: string): Promise<WriterRow | Failure> {
    const rows = await this.#rows.get("writers", [escapeSegment(id)]);
    if (rows instanceof Failure) return rows;
    const [row] = rows;
    if (!row) return { state: undefined, version: undefined };
    const state = parseStoredJson(
      "The writer's stored state",
      row.value,
      WRITER_STATE_VERSION,
      writerStateSchema,
    );
    if (state instanceof Failure) return new Failure("INTERNAL", state.message);
    return { state: state.expires_at_ms > this.#clock.nowMs() ? state : undefined, version: row.version };
  }

  /** Replaces that row, and renews the writer's life. A Failure says whether the write may have landed. */
  async write(id: string, next: WriterState, over: WriterRow): Promise<WriterRow | "conflict" | Failure> {
    const expiresAtMs = Math.floor(this.#clock.nowMs()) + this.#idleMs;
    const state = { ...next, expires_at_ms: expiresAtMs };
    const write: RowWrite = {
      key: escapeSegment(id),
      value: JSON.stringify({ version: WRITER_STATE_VERSION, ...state }),
      expect: over.version === undefined ? "absent" : { version: over.version },
      expiresAtMs,
    };
    const outcome = await new Promise<CommitOutcome>((answer) => {
      this.#waiting.push({ write, answer });
      // A call that is due, or the first to come back, takes all that waits.
      if (this.#calls === MAX_CALLS_IN_FLIGHT || this.#waiting.length > 1) return;
      this.#calls++;
      this.#clock.defer(() => void this.#send());
    });
    if (outcome.kind === "committed") return { state, version: outcome.version };
    // A reservation that did land binds its sequence to that batch, so the producer must keep the batch.
    if (outcome.kind === "unknown") return withUnknownOutcome(outcome.failure);
    return outcome.kind === "conflict" ? "conflict" : outcome.failure;
  }

  async #send(): Promise<void> {
    while (this.#waiting.length > 0) {
      const call = new Map<string, Waiting>();
      this.#waiting = this.#waiting.filter((waiting) => {
        // The items of one call must differ in key.
        if (call.size === MAX_ROWS_PER_CALL || call.has(waiting.write.key)) return true;
        call.set(waiting.write.key, waiting);
        return false;
      });
      const sent = [...call.values()];
      const outcomes = await this.#rows.write(
        "writers",
        sent.map(({ write }) => write),
      );
      outcomes.forEach((outcome, index) => sent[index]?.answer(outcome));
    }
    this.#calls--;
  }
}
