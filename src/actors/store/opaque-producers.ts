import { hash } from "node:crypto";
import { z } from "zod";
import type { Clock } from "../../model/environment.js";
import { Failure, tooLarge, unavailable } from "../../model/failure.js";
import type { Transaction } from "../../model/operation.js";
import { quote } from "../../model/quote.js";
import type { Gate } from "../../storage/batcher.js";
import { RowTable } from "../../storage/row-table.js";
import { staleTxid } from "../address/mark-ledger.js";
import type { Backend } from "../commit/backend.js";

/** Each repeat of a txid may name other documents, and the row keeps them all, so it needs a bound. */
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

/**
 * A producer may repeat an opaque txid with other content, and the repeat must then undo what earlier tries did to
 * the documents that it leaves out. So each producer has a row, which lists the documents of its latest txid before
 * any of them is written.
 */
export class OpaqueProducers {
  readonly #store: string;
  readonly #table: RowTable<z.infer<typeof rowSchema>>;
  readonly #clock: Clock;
  readonly #retentionMs: number;

  constructor(store: string, backend: Backend, clock: Clock, retentionMs: number) {
    this.#store = store;
    const format = { table: "transactions", name: "The row", schemas: { 1: rowSchema } } as const;
    this.#table = new RowTable(backend.store.rows, format, backend);
    this.#clock = clock;
    this.#retentionMs = retentionMs;
  }

  /**
   * One try. Of two requests that race, the loser gives up: trying again would make a request that its caller may
   * have abandoned the latest repeat, and undo the other.
   */
  async begin(
    { source: producer, txid }: Transaction,
    uris: ReadonlySet<string>,
    gate: Gate,
  ): Promise<OpaqueAttempt | Failure> {
    const key = `${this.#store.slice(0, 200)}/${hash("sha256", producer, "base64url")}`;
    const row = await this.#table.read(key, `The row of the source ${quote(producer)}`);
    if (row instanceof Failure) return row;
    const last = row?.state;
    if (last && txid < BigInt(last.txid)) return staleTxid(producer, txid, BigInt(last.txid));

    const repeated = last?.txid === String(txid) ? last : undefined;
    const attempt = (repeated?.attempt ?? 0) + 1;
    const leftOut = repeated?.uris.filter((uri) => !uris.has(uri)) ?? [];
    if (leftOut.length > MAX_LEFT_OUT) {
      return tooLarge(
        `the tries of txid ${txid} have named over ${MAX_LEFT_OUT} documents that this one leaves out`,
      );
    }
    const next = { source: producer, txid: String(txid), attempt, uris: [...uris, ...leftOut] };
    const expiresAtMs = this.#clock.nowMs() + this.#retentionMs;
    const outcome = await this.#table.write(key, next, row, { expiresAtMs, gate });
    if (outcome.kind === "committed") return { attempt, leftOut };
    // A row that may have been written only uses up an attempt number.
    if ("failure" in outcome) return outcome.failure;
    if (outcome.kind === "withdrawn")
      return unavailable("the Store answered too late to begin the transaction");
    return unavailable(`another request of source ${quote(producer)} began at the same time`);
  }
}
