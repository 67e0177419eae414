import type { Clock } from "../model/environment.js";

/** One turn with a new connection is chance. This many in a row mean that more are waiting. */
const BURST_TURNS = 3;
/** Held requests run at least this often, however long the burst. */
const MAX_HOLD_TURNS = 1024;

/**
 * Node accepts one connection in each turn of the event loop. Under load the turns are long, and a health check behind
 * a thousand new callers would wait for a minute. So while connections queue, work is held unread and the turns are short.
 */
export class AcceptPriority {
  readonly #clock: Clock;
  #held: (() => void)[] = [];
  #arrived = false;
  #turns = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get holding(): boolean {
    return this.#turns >= BURST_TURNS;
  }

  /** Only while `holding`. */
  hold(run: () => void): void {
    this.#held.push(run);
  }

  connected(): void {
    if (this.#turns === 0 && !this.#arrived) this.#clock.defer(() => this.#endTurn());
    this.#arrived = true;
  }

  #endTurn(): void {
    this.#turns = this.#arrived ? this.#turns + 1 : 0;
    this.#arrived = false;
    if (this.#turns > 0) this.#clock.defer(() => this.#endTurn());
    if (this.#turns % MAX_HOLD_TURNS !== 0) return;
    const held = this.#held;
    this.#held = [];
    for (const run of held) run();
  }
}
