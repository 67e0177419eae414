import type { Clock } from "../model/environment.js";

/** A waiting request can hold a read or two of its body, which no limit on memory has counted yet. */
const MAX_WAITING = 256;
const MAX_HELD = 1024;
/** One turn with a new connection is chance. This many in a row mean that more are waiting. */
const BURST_TURNS = 3;
/** Held requests start at least this often, however long the burst. */
const MAX_HOLD_TURNS = 1024;

/**
 * Starts the requests that bring work together, in order, at the end of a turn of the event loop. By then a small body
 * has arrived whole, and parsing many in a row costs far less than parsing each between two reads of a socket.
 *
 * Node accepts one connection in each turn. Under load the turns are long, and a health check behind a thousand new
 * callers would wait for a minute. So while connections queue, requests are held longer and the turns are short.
 */
export class Arrivals {
  readonly #clock: Clock;
  #waiting: (() => void)[] = [];
  #deferred = false;
  #connected = false;
  #burstTurns = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  add(start: () => void): void {
    if (this.#waiting.length >= (this.#burstTurns < BURST_TURNS ? MAX_WAITING : MAX_HELD)) this.#startAll();
    this.#waiting.push(start);
    this.#wake();
  }

  connected(): void {
    this.#connected = true;
    this.#wake();
  }

  #wake(): void {
    if (this.#deferred) return;
    this.#deferred = true;
    this.#clock.defer(() => this.#endTurn());
  }

  #endTurn(): void {
    this.#burstTurns = this.#connected ? this.#burstTurns + 1 : 0;
    this.#deferred = this.#connected = false;
    if (this.#burstTurns > 0) this.#wake();
    if (this.#burstTurns <= BURST_TURNS || this.#burstTurns % MAX_HOLD_TURNS === 0) this.#startAll();
  }

  #startAll(): void {
    const waiting = this.#waiting;
    this.#waiting = [];
    for (const start of waiting) start();
  }
}
