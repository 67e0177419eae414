import { type Clock, sleep } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import type { Caller } from "../ports/store-port.js";
import type { TopicView } from "./topic-view.js";

const POLL_MS = { first: 4, most: 100, growth: 1.5 };

/** A wait for things that other processes do, which can only be polled for. It knows what it waits for now. */
export class Vigil {
  readonly clock: Clock;
  readonly signal: AbortSignal;
  waitsFor = "";
  /** Of the latest look, which is then simply taken again. */
  failure: Failure | undefined;

  readonly #caller: Caller | undefined;

  constructor(clock: Clock, signal: AbortSignal, caller?: Caller) {
    this.#caller = caller;
    this.clock = clock;
    this.signal = signal;
  }

  /** Looks until it gets something but false or a failure. Gives false only when the signal has aborted or the caller has left. */
  async until<Value>(what: string, look: () => Promise<Value | false | Failure>): Promise<Value | false> {
    this.waitsFor = what;
    for (
      let ms = POLL_MS.first;
      !this.signal.aborted && !this.#caller?.left;
      ms = Math.min(POLL_MS.most, ms * POLL_MS.growth)
    ) {
      const seen = await look();
      this.failure = seen instanceof Failure ? seen : undefined;
      if (seen !== false && !(seen instanceof Failure)) return seen;
      await sleep(this.clock, this.failure ? 5 * ms : ms, this.signal);
    }
    return false;
  }

  /** Until each group has resolved every record that its topic holds now. */
  async untilConsumed(topics: readonly (readonly [what: string, view: TopicView])[]): Promise<boolean> {
    const ends = await Promise.all(topics.map(([what, view]) => this.until(what, () => view.watermarks())));
    for (const [index, [what, view]] of topics.entries()) {
      const isConsumed = async (): Promise<boolean | Failure> => {
        const committed = await view.committed();
        if (committed instanceof Failure) return committed;
        return (ends[index] || []).every(
          ({ start, end }, partition) => (committed[partition] ?? start) >= end,
        );
      };
      if (!(await this.until(what, isConsumed))) return false;
    }
    return true;
  }
}
