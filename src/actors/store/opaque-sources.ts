import { hash } from "node:crypto";
import type { Clock } from "../../model/environment.js";
import { Failure, unavailable } from "../../model/failure.js";
import type { Transaction } from "../../model/operation.js";
import type { RowWrite } from "../../storage/store.js";
import { staleTxid } from "../address/mark-ledger.js";
import type { Backend, Gate } from "./backend.js";

const FORMAT_VERSION = 1;

interface SourceRow {
  readonly format: number;
  readonly source: string;
  readonly txid: string;
  readonly attempt: number;
  /** Every document that some request of this txid may have changed. */
  readonly uris: readonly string[];
}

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
    const last = row && (JSON.parse(row.value) as SourceRow);
    if (last && last.format !== FORMAT_VERSION) {
      return new Failure(
        "INTERNAL",
        `the source's row has format version ${last.format}; upgrade Sluice`,
        true,
      );
    }
    if (last && txid < BigInt(last.txid)) return staleTxid(source, txid, BigInt(last.txid));

    const repeated = last?.txid === String(txid) ? last : undefined;
    const attempt = (repeated?.attempt ?? 0) + 1;
    const leftOut = repeated?.uris.filter((uri) => !uris.has(uri)) ?? [];
    const next: SourceRow = {
      format: FORMAT_VERSION,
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
    return unavailable(`another request of source ${JSON.stringify(source)} began at the same time`);
  }
}
