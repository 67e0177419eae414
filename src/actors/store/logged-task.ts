import type { Cause } from "../../model/effects.js";
import type { Failure } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import type { Result } from "../../model/operation.js";
import type { RecordClaim, Step, Task } from "../address/task.js";
import type { LoggedOperation } from "../ports/store-port.js";

export interface LoggedHost {
  readonly exactlyOnce: boolean;
  /** The Store is stopping. What has not been committed will be delivered again. */
  readonly abandoned: boolean;
  admitLogged(): void;
  releaseLogged(records: number): void;
}

/** A logged record in an address actor's mailbox. */
export class LoggedTask implements Task {
  readonly step: Step;
  readonly claim: RecordClaim | undefined;
  readonly logged = true;
  readonly visible = false;
  started = false;
  inDoubt = false;
  attempts = 0;
  readonly #record: LoggedOperation;
  readonly #host: LoggedHost;
  #finished = false;
  #released = false;

  constructor(record: LoggedOperation, host: LoggedHost) {
    const { operation, tenure, offset, rank, once } = record;
    this.step = operation;
    this.claim = host.exactlyOnce ? { kind: "record", tenure, offset, rank, once } : undefined;
    this.#record = record;
    this.#host = host;
  }

  get observedAtMs(): number {
    return this.#record.observedAtMs;
  }

  get cause(): Cause | undefined {
    return this.#record.cause;
  }

  get alone(): boolean {
    return this.#record.alone;
  }

  get wanted(): boolean {
    return !this.#finished && !this.#record.tenure.revoked && !this.#host.abandoned;
  }

  finish(result: Result): void {
    if (!this.wanted) return;
    this.#finished = true;
    this.#record.settle("failure" in result ? result.failure : undefined);
  }

  abandon(cause: Failure): void {
    this.hold(cause);
  }

  hold(failure: Failure): void {
    if (this.wanted) this.#record.hold(failure);
  }

  resume(): void {
    // It has no deadline.
  }

  release(): void {
    invariant(!this.#released, "a task is released once");
    this.#released = true;
    this.#host.releaseLogged(1);
  }
}
