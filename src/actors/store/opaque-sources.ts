import { hash } from "node:crypto";
import { z } from "zod";
import type { Clock } from "../../model/environment.js";
import { Failure, tooLarge, unavailable } from "../../model/failure.js";
import type { Transaction } from "../../model/operation.js";
import { quote } from "../../model/quote.js";
import { parseStoredJson } from "../../model/codec/stored-json.js";
import type { RowWrite } from "../../storage/store.js";
import { staleTxid } from "../address/mark-ledger.js";
import type { Backend, Gate } from "../commit/backend.js";

const FORMAT_VERSION = 1;

/** Repeats that each name other documents add up. */
const MAX_LEFT_OUT = 10_000;

const rowSchema = z.object({
  source: z.string(),
  txid: z.string().regex(/^\d+$/),
  attempt: z.number(),
  /** Every document that some request of this txid may have changed. */
  uris: z.array(z.string()),
});

export interface OpaqueAttempt {
  readonly attempt: number;
  /** What earlier requests of this txid named, and this one does not. */
  readonly leftOut: readonly string[];
}

/** One row for each opaque source, which lists the documents of its latest txid before any is written. */
export class OpaqueSources {
  readonly #store: string;
  readonly #backend: Backend;
  readonly #clock: Clock;
  readonly #retentionMs: number;

  constructor(store: string, backend: Backend, clock: Clock, retentionMs: number) {
    this.#store = store;
    this.#backend = backend;
    this.#clock = clock;
    this.#retentionMs = retentionMs;
  }

  /**
   * One try. Of two requests that race, the loser gives up: trying again would make a request that its caller may
   * have abandoned the latest repeat, and undo the other.
   */
  async begin(
    { source, txid }: Transaction,
    uris: ReadonlySet<string>,
    gate: Gate,
  ): Promise<OpaqueAttempt | Failure> {
    const key = `${this.#store.slice(0, 200)}/${hash("sha256", source, "base64url")}`;
    const row = await this.#backend.getRow("transactions", key);
    if (row instanceof Failure) return row;
    const last =
      row && parseStoredJson(`The row of the source ${quote(source)}`, row.value, FORMAT_VERSION, rowSchema);
    if (last instanceof Failure) return last;
    if (last && txid < BigInt(last.txid)) return staleTxid(source, txid, BigInt(last.txid));

    const repeated = last?.txid === String(txid) ? last : undefined;
    const attempt = (repeated?.attempt ?? 0) + 1;
    const leftOut = repeated?.uris.filter((uri) => !uris.has(uri)) ?? [];
    if (leftOut.length > MAX_LEFT_OUT) {
      return tooLarge(
        `the tries of txid ${txid} have named over ${MAX_LEFT_OUT} documents that this one leaves out`,
      );
    }
    const next = {
      version: FORMAT_VERSION,
      source,
      txid: String(txid),
      attempt,
      uris: [...uris, ...leftOut],
    };
    const write: RowWrite = {
      key,
      value: JSON.stringify(next),
      expect: row ? { version: row.version } : "absent",
      expiresAtMs: this.#clock.nowMs() + this.#retentionMs,
    };
    const outcome = await this.#backend.writeRow("transactions", write, { gate });
    if (outcome.kind === "committed") return { attempt, leftOut };
    // A row that may have been written only uses up an attempt number.
    if ("failure" in outcome) return outcome.failure;
    if (outcome.kind === "withdrawn")
      return unavailable("the Store answered too late to begin the transaction");
    return unavailable(`another request of source ${quote(source)} began at the same time`);
  }
}
