import PQueue from "p-queue";
import type { Environment } from "../../model/environment.js";
import { type Failure, unavailable } from "../../model/failure.js";
import { RUN_EFFECT_BYTES } from "../../model/effects.js";
import { partitionOf } from "../../model/records/partitioner.js";
import { retry } from "../../model/retry.js";
import { Batcher, batchedWrites } from "../../storage/batcher.js";
import type { Rows, Version } from "../../storage/store.js";
import type { Filed, Filing, Landing, NotFiled } from "../ports/effect-journal.js";
import { reportBug } from "../supervision/supervised.js";
import { type Entry, Journal, rowKey } from "./journal.js";
import type { Layout } from "./layout.js";

const ENTRIES_PER_ROW = 500;
const NONCE_BYTES = 6;
const CLOSE_TRIES = 4;
/** For each relay and lane. Entries that come meanwhile share the next row. */
const ROWS_IN_FLIGHT = 2;

export interface OutboxListener {
  /** The row is durable. */
  filed(relay: number, key: string, items: number): void;
  /** The row is closed, or left to its relay. */
  closed(relay: number): void;
}

interface Waiting extends Filing {
  readonly resolve: (outcome: Filed | NotFiled) => void;
}

/** The filing side of a Store's journal. Every process that commits has one. */
export class Outbox {
  readonly #layout: Layout;
  readonly #environment: Environment;
  readonly #listener: OutboxListener;
  readonly #lanes: Record<"caller" | "backlog", Batcher<Waiting>>;
  /** By key, the rows that this process has yet to close. */
  readonly #open = new Map<string, Promise<void>>();

  constructor(rows: Rows, layout: Layout, environment: Environment, listener: OutboxListener) {
    this.#layout = layout;
    this.#environment = environment;
    this.#listener = listener;
    this.#lanes = { caller: this.#lane(rows), backlog: this.#lane(rows) };
  }

  file(filing: Filing, lane: "caller" | "backlog"): Promise<Filed | NotFiled> {
    const relay = partitionOf(filing.uri, this.#layout.relays);
    return new Promise((resolve) => this.#lanes[lane].add(String(relay), { resolve, ...filing }));
  }

  /** Whether this process still waits for the row's commits, and will close it. */
  isClosing(key: string): boolean {
    return this.#open.has(key);
  }

  /** Resolves once the rows that are open now are closed, or could not be. */
  async settled(): Promise<void> {
    await Promise.all(this.#open.values());
  }

  #lane(rows: Rows): Batcher<Waiting> {
    const { clock } = this.#environment;
    const journal = new Journal(rows, batchedWrites(rows, clock));
    const queue = new PQueue({ concurrency: ROWS_IN_FLIGHT * this.#layout.relays });
    return new Batcher({
      clock,
      maxBytes: RUN_EFFECT_BYTES,
      maxItems: () => ENTRIES_PER_ROW,
      waitMs: () => 0,
      schedule: (call) => void queue.add(call),
      send: (relay, waiting) => this.#write(journal, Number(relay), waiting),
    });
  }

  async #write(journal: Journal, relay: number, waiting: readonly Waiting[]): Promise<void> {
    const { clock, random } = this.#environment;
    const stamp = waiting.reduce(
      (most, { after }) => Math.max(most, (after?.stamp ?? 0) + 1),
      Math.floor(clock.nowMs()),
    );
    const id = { stamp, nonce: random.bytes(NONCE_BYTES).readUIntBE(0, NONCE_BYTES) };
    const key = rowKey(relay, id);
    const entries = waiting.map(({ uri, after, items }): Entry => ({ uri, after, items }));
    const written = await journal.table.write(key, { open: true, entries }, undefined);
    if (written.kind !== "committed") {
      // Should the row be there after all, no commit goes with it, and its relay will find that out.
      const failure = "failure" in written ? written.failure : unavailable("the journal's row was taken");
      const isAtFault = written.kind === "rejected" && waiting.length === 1;
      const outcome: NotFiled = isAtFault
        ? { kind: "rejected", failure }
        : {
            kind: "unavailable",
            failure: unavailable(`The effects could not be stored. ${failure.message}`),
          };
      return waiting.forEach(({ resolve }) => resolve(outcome));
    }
    this.#listener.filed(
      relay,
      key,
      entries.reduce((sum, { items }) => sum + items.length, 0),
    );
    const landings = waiting.map(
      ({ resolve }) => new Promise<Landing>((close) => resolve({ kind: "filed", id, close })),
    );
    const identity = { kind: "relay", fields: { relay }, environment: this.#environment };
    const closing = Promise.all(landings)
      .then((landed) => this.#close(journal, key, written.version, entries, landed))
      .catch((error: unknown) => reportBug(identity, error, "Closing a row of the journal met a bug"))
      .then(() => {
        this.#open.delete(key);
        this.#listener.closed(relay);
      });
    this.#open.set(key, closing);
  }

  /** On condition that the relay has not settled the row. It may give up, since the relay then will. */
  async #close(
    { table }: Journal,
    key: string,
    version: Version | undefined,
    filed: readonly Entry[],
    landings: readonly Landing[],
  ): Promise<void> {
    const entries = filed.flatMap((entry, index): Entry[] => {
      const landing = landings[index];
      return landing === "missed" ? [] : [landing === "landed" ? entry : { ...entry, doubt: true }];
    });
    const attempt = async (): Promise<Failure | undefined> => {
      const outcome = await (entries.length === 0 && version !== undefined
        ? table.remove(key, { version })
        : table.write(key, { entries }, { version }));
      return "failure" in outcome ? outcome.failure : undefined;
    };
    await retry(this.#environment, attempt, { firstMs: 100, onFailure: (_, tries) => tries < CLOSE_TRIES });
  }
}
