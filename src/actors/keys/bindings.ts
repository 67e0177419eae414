import type { Environment } from "../../model/environment.js";
import { Failure, unavailable } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import { type Account, Lease } from "../../model/memory-budget.js";
import type { Result } from "../../model/operation.js";
import { retry } from "../../model/retry.js";
import type { RowBatching } from "../../storage/batcher.js";
import { RowTable, type Versioned } from "../../storage/row-table.js";
import type { Store } from "../../storage/store.js";
import {
  type Binding,
  BINDING_FORMAT,
  isComplete,
  MAX_ROW_BYTES,
  nameOf,
  rowKeyIn,
  withAnswers,
} from "./binding.js";

const RACE_TRIES = 10;
/** A row's size is not known before it is read, so room is taken for the largest: as the reply, as text and parsed. */
const ANY_ROW_BYTES = 3 * MAX_ROW_BYTES;
/** The row of an accepted request holds no document, only a receipt or a failure for each operation. */
const ACCEPTED_ROW_BYTES = 256 * 1024;
const RACED = unavailable("other tries of the idempotency key keep changing its row; repeat the request");

export type StoredBinding = Versioned<Binding>;

/**
 * The rows of a Store's idempotency keys. Whatever a call gives is durable: where a failover can undo what a read has
 * shown, the row is written again first. `undefined` stands for a binding that has expired.
 */
export class Bindings {
  readonly #table: RowTable<Binding>;
  readonly #durableReads: boolean;
  readonly #environment: Environment;
  readonly #account: Account;

  constructor(store: Store, batching: RowBatching, environment: Environment, account: Account) {
    this.#table = new RowTable(store.rows, BINDING_FORMAT, batching);
    this.#durableReads = store.traits.durableReads;
    this.#environment = environment;
    this.#account = account;
  }

  /**
   * Binds a free key to `wanted`, or gives the binding that it has. If that is an unfinished one of the same request,
   * it is from now on kept for `racedKeptMs` past its end.
   */
  async bind(rowKey: string, wanted: Binding, racedKeptMs: number): Promise<StoredBinding | Failure> {
    // Most keys are new, so the insert goes first and spares the read.
    const inserted = await this.#write(rowKey, wanted, undefined);
    if (inserted !== RACED) return inserted;
    return this.#untilUnraced(ANY_ROW_BYTES, async () => {
      const found = await this.#table.read(rowKey);
      if (found instanceof Failure) return found;
      if (!found || found.state.until_ms <= this.#environment.clock.nowMs())
        return this.#write(rowKey, wanted, found);
      const { state } = found;
      if (state.fingerprint !== wanted.fingerprint) return found;
      const keptMs = isComplete(state) ? 0 : state.until_ms + racedKeptMs;
      if (keptMs > state.kept_ms) return this.#write(rowKey, { ...state, kept_ms: keptMs }, found);
      return this.#durableReads ? found : this.#write(rowKey, state, found);
    });
  }

  /** `known` is an earlier state of the binding, if this process has one. */
  read(name: string, known?: StoredBinding): Promise<StoredBinding | undefined | Failure> {
    // Nearly every keyed request reads its own row again. That has grown only if another try is racing it.
    return this.#amend(name, (state) => state, known, known ? 0 : ANY_ROW_BYTES);
  }

  /**
   * Of several results for one operation, the first to reach the row is its answer for good. Only a worker, which names
   * an accepted copy, comes with no `known`.
   */
  async answer(
    name: string,
    results: ReadonlyMap<number, Result>,
    known?: StoredBinding,
  ): Promise<StoredBinding | undefined | Failure> {
    const change = (state: Binding): Binding => withAnswers(state, results);
    if (known) {
      const next = change(known.state);
      const written = next === known.state ? known : await this.#write(rowKeyIn(name), next, known);
      if (written !== RACED) return written;
    }
    return this.#amend(name, change, known, known ? ANY_ROW_BYTES : ACCEPTED_ROW_BYTES);
  }

  #amend(
    name: string,
    change: (state: Binding) => Binding,
    known: StoredBinding | undefined,
    roomBytes: number,
  ): Promise<StoredBinding | undefined | Failure> {
    const rowKey = rowKeyIn(name);
    return this.#untilUnraced(roomBytes, async () => {
      const found = await this.#table.read(rowKey);
      if (found instanceof Failure) return found;
      if (!found || nameOf(rowKey, found.state) !== name) return undefined;
      const next = change(found.state);
      const durable = this.#durableReads || next.answered === (known?.state.answered ?? 0);
      return next === found.state && durable ? found : this.#write(rowKey, next, found);
    });
  }

  /** A lost acknowledgement counts as a lost race, since reading the row again settles both. */
  async #write(
    rowKey: string,
    state: Binding,
    over: StoredBinding | undefined,
  ): Promise<StoredBinding | Failure> {
    const outcome = await this.#table.write(rowKey, state, over, { expiresAtMs: state.kept_ms });
    if (outcome.kind === "committed") {
      invariant(outcome.version !== undefined, "a committed row has a version");
      return { state, version: outcome.version };
    }
    if (outcome.kind === "unavailable") return outcome.failure;
    return outcome.kind === "rejected" ? unavailable(outcome.failure.message) : RACED;
  }

  /** It holds `roomBytes` of the memory budget meanwhile. */
  async #untilUnraced<Value>(
    roomBytes: number,
    attempt: () => Promise<Value | Failure>,
  ): Promise<Value | Failure> {
    const room = new Lease(this.#account, "caller");
    if (!room.tryResize(roomBytes)) await room.wait(() => roomBytes);
    try {
      return await retry(this.#environment, attempt, {
        firstMs: 1,
        maxMs: 100,
        onFailure: (failure, failures) => failure === RACED && failures < RACE_TRIES,
      });
    } finally {
      room.release();
    }
  }
}
