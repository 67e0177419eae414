import { createActor } from "xstate";
import type { Logger } from "../../model/environment.js";
import type { Failure } from "../../model/failure.js";
import { storeChart, type StoreEvent } from "./store-chart.js";

/** Drives a store-batch actor's statechart, and logs when its Store fails and recovers. */
export class StoreLifecycle {
  readonly #name: string;
  readonly #logger: Logger;
  readonly #chart = createActor(storeChart).start();
  #busy = false;
  /** The chart hears of work only when someone looks, since a lone caller changes it twice a request. */
  #busyShown = false;
  #onRest: (() => void) | undefined;
  /** Why the latest backend call failed whole, while none has worked since. */
  outage: Failure | undefined;
  lastFailure: Failure | undefined;

  constructor(name: string, logger: Logger) {
    this.#name = name;
    this.#logger = logger;
  }

  get state(): string {
    if (this.#busy !== this.#busyShown) this.send(this.#busy ? "work" : "rest");
    this.#busyShown = this.#busy;
    return this.#chart.getSnapshot().value as string;
  }

  send(type: StoreEvent["type"]): void {
    if (this.#chart.getSnapshot().status === "active") this.#chart.send({ type });
  }

  setBusy(busy: boolean): void {
    this.#busy = busy;
    if (!busy) this.#onRest?.();
  }

  /** Resolves once no address actor has work. */
  async rested(): Promise<void> {
    if (this.#busy) await new Promise<void>((resolve) => (this.#onRest = resolve));
  }

  called(failure: Failure | undefined): void {
    if (failure && !this.outage) {
      // One blocked collection among healthy ones fails again and again, for one reason.
      if (failure.message !== this.lastFailure?.message) {
        this.#logger.warn({ store: this.#name, reason: failure.message }, "calls to the Store are failing");
      }
      this.send("fail");
    } else if (!failure && this.outage) {
      this.send("recover");
      this.#busyShown = false;
    }
    this.outage = failure;
    this.lastFailure = failure ?? this.lastFailure;
  }
}
