import type { Failure } from "../../model/failure.js";
import { retry } from "../../model/retry.js";
import { replayApplied } from "../topics/letter-outcomes.js";
import { LETTERS_PER_CALL } from "../topics/letter-rows.js";
import type { LiveContext } from "./consumer-context.js";
import type { RecordInFlight } from "./record-in-flight.js";

/** Resolves the dead letters whose replays one partition has applied, and reports each record once that is stored. */
export class AppliedReplays {
  readonly #context: LiveContext;
  readonly #markName: string;
  readonly #signal: AbortSignal;
  readonly #onStored: (entry: RecordInFlight) => void;
  /** Bounded by the window, since these records are still in flight. */
  readonly #waiting: { readonly entry: RecordInFlight; readonly id: string }[] = [];

  constructor(
    context: LiveContext,
    markName: string,
    signal: AbortSignal,
    onStored: (entry: RecordInFlight) => void,
  ) {
    this.#context = context;
    this.#markName = markName;
    this.#signal = signal;
    this.#onStored = onStored;
  }

  add(entry: RecordInFlight, id: string): void {
    entry.heldBy = undefined;
    if (this.#waiting.push({ entry, id }) > 1) return;
    const { clock, crash } = this.#context.environment;
    clock.defer(() => void this.#storeAll().catch(crash));
  }

  async #storeAll(): Promise<void> {
    const { environment, deadLetters } = this.#context;
    while (this.#waiting.length > 0) {
      const batch = this.#waiting.slice(0, LETTERS_PER_CALL);
      const changes = batch.map(({ id, entry: { offset } }) =>
        replayApplied(id, { markName: this.#markName, offset }),
      );
      const store = async (): Promise<Failure | undefined> => {
        const failure = await deadLetters.rows.change(changes);
        if (failure) for (const { entry } of batch) entry.hold(failure);
        return failure;
      };
      await retry(environment, store, { signal: this.#signal });
      if (this.#signal.aborted) return;
      this.#waiting.splice(0, batch.length);
      for (const { entry } of batch) this.#onStored(entry);
    }
  }
}
