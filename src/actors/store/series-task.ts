import type { Address } from "../../model/address.js";
import type { Document } from "../../model/document.js";
import type { Cause } from "../../model/effects.js";
import type { Failure } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import type { Program } from "../../model/operation.js";
import type { RecordClaim, Series, Task, TaskResult } from "../address/task.js";
import type { GrowingSeries, LoggedSeries, Once } from "../ports/store-port.js";
import type { LoggedHost } from "./logged-task.js";

/** A series of logged records in an address actor's mailbox, or a stretch of one. It is its own step. */
export class SeriesTask implements Task, Series, GrowingSeries {
  readonly action = "series";
  readonly logged = true;
  readonly visible = false;
  readonly alone = false;
  claim: RecordClaim | undefined;
  length: number;
  started = false;
  inDoubt = false;
  attempts = 0;
  readonly #series: LoggedSeries;
  readonly #host: LoggedHost;
  #from: number;
  #finished = false;
  #released = false;

  constructor(series: LoggedSeries, host: LoggedHost, from = 0, length = 1) {
    this.#series = series;
    this.#host = host;
    this.#from = from;
    this.length = length;
    this.claim = this.#claimOfFirst();
  }

  get step(): Series {
    return this;
  }

  get address(): Address {
    return this.#series.address;
  }

  get program(): Program | undefined {
    return this.#series.program;
  }

  get observedAtMs(): number {
    return this.timeAt(0);
  }

  get wanted(): boolean {
    return !this.#finished && !this.#series.tenure.revoked && !this.#host.abandoned;
  }

  get grows(): boolean {
    return !this.started && !this.#released;
  }

  grow(): void {
    invariant(this.grows, "a series is closed once it has been in a run");
    this.length++;
    this.#host.admitLogged();
  }

  splitOff(length: number): Task {
    const front = new SeriesTask(this.#series, this.#host, this.#from, length);
    front.started = true;
    this.#from += length;
    this.length -= length;
    this.claim = this.#claimOfFirst();
    return front;
  }

  offsetAt(index: number): number {
    return this.#series.offsetAt(this.#from + index);
  }

  rankAt(index: number): number {
    return this.#series.rankAt(this.#from + index);
  }

  timeAt(index: number): number {
    return this.#series.timeAt(this.#from + index);
  }

  causeAt(index: number): Cause | undefined {
    return this.#series.causeAt(this.#from + index);
  }

  onceAt(index: number): Once | undefined {
    return this.#series.onceAt(this.#from + index);
  }

  incomingAt(index: number): Document {
    return this.#series.incomingAt(this.#from + index);
  }

  upsertedAt(index: number): Document {
    return this.#series.upsertedAt(this.#from + index);
  }

  finish(result: TaskResult): void {
    if (!this.wanted) return;
    this.#finished = true;
    const from = this.#from;
    const { failures } = result;
    const failureAt =
      "failure" in result
        ? () => result.failure
        : failures && ((index: number) => failures.get(index - from));
    this.#series.settle(from, from + this.length, failureAt);
  }

  abandon(cause: Failure): void {
    this.hold(cause);
  }

  hold(failure: Failure): void {
    if (this.wanted) this.#series.hold(failure);
  }

  resume(): void {
    // It has no deadline.
  }

  release(): void {
    invariant(!this.#released, "a task is released once");
    this.#released = true;
    this.#host.releaseLogged(this.length);
  }

  #claimOfFirst(): RecordClaim | undefined {
    if (!this.#host.exactlyOnce) return undefined;
    return {
      kind: "record",
      tenure: this.#series.tenure,
      offset: this.offsetAt(0),
      rank: this.rankAt(0),
      once: undefined,
    };
  }
}
