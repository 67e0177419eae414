import { type Failure, unavailable } from "../../model/failure.js";
import type { Fence, Task, TaskResult, Tick } from "../address/task.js";

/** What a relay or a sweep asks of a document. It is not retried, so that its sender can say what holds it up. */
export class Errand implements Task {
  readonly step: Tick | Fence;
  readonly claim = undefined;
  readonly observedAtMs = 0;
  readonly logged = true;
  readonly visible = false;
  started = false;
  inDoubt = false;
  attempts = 0;
  readonly #host: { readonly abandoned: boolean };
  #answer: ((result: TaskResult | Failure) => void) | undefined;

  constructor(
    step: Tick | Fence,
    host: { readonly abandoned: boolean },
    answer: (result: TaskResult | Failure) => void,
  ) {
    this.step = step;
    this.#host = host;
    this.#answer = answer;
  }

  /** A fence must commit the state that it has read, and nothing else. */
  get alone(): boolean {
    return this.step.action === "fence";
  }

  get wanted(): boolean {
    return this.#answer !== undefined && !this.#host.abandoned;
  }

  finish(result: TaskResult): void {
    this.#end("failure" in result ? result.failure : result);
  }

  abandon(cause: Failure): void {
    this.#end(cause);
  }

  hold(failure: Failure): void {
    this.#end(failure);
  }

  resume(): void {
    // It has no deadline.
  }

  release(): void {
    this.#end(STOPPING);
  }

  #end(result: TaskResult | Failure): void {
    this.#answer?.(result);
    this.#answer = undefined;
  }
}

const STOPPING = unavailable("The Store is stopping.");
