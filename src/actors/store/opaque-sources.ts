import { hash } from "node:crypto";
import type { Clock } from "../../model/environment.js";
import { Failure, unavailable } from "../../model/failure.js";
import type { Transaction } from "../../model/operation.js";
import { staleTxid } from "../address/mark-ledger.js";
import type { Backend } from "./backend.js";

const FORMAT_VERSION = 1;
const TRIES = 5;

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

  async begin({ source, txid }: Transaction, uris: ReadonlySet<string>): Promise<OpaqueAttempt | Failure> {
    const key = `${this.#store.slice(0, 200)}/${hash("sha256", source, "base64url")}`;
    let failure = unavailable(`other requests of source ${JSON.stringify(source)} keep overtaking this one`);
    for (let tries = 0; tries < TRIES; tries++) {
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
      const outcome = await this.#backend.writeRow("transactions", {
        key,
        value: JSON.stringify(next),
        expect: row ? { version: row.version } : "absent",
        expiresAtMs: this.#clock.nowMs() + this.#retentionMs,
      });
      if (outcome.kind === "committed") return { attempt, leftOut };
      if (outcome.kind === "rejected" || outcome.kind === "unavailable") return outcome.failure;
      // A write that may have landed only uses up an attempt number.
      if (outcome.kind === "unknown") failure = unavailable(outcome.failure.message);
    }
    return failure;
  }
}
