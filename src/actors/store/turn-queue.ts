import { Mailbox } from "../../mailboxes/mailbox.js";
import type { Clock } from "../../model/environment.js";

export interface Turn {
  /** Its place in the queue: `paced` waits for room at the backend, and `prompt` does not. */
  due: "prompt" | "paced" | undefined;
}

/**
 * Says when actors get their turns: after the I/O that is ready, so that every request already received joins the
 * same run. Actors with only logged records also wait for room at the backend. A cycle in progress weighs far more
 * than a waiting record, and records that wait in a mailbox fold.
 */
export class TurnQueue<Entry extends Turn> {
  readonly #clock: Clock;
  readonly #room: () => number;
  readonly #start: (entry: Entry) => void;
  #prompt: Entry[] = [];
  readonly #paced = new Mailbox<Entry>(Infinity);
  #deferred = false;
  #skipsPaced = false;

  constructor(clock: Clock, room: () => number, start: (entry: Entry) => void) {
    this.#clock = clock;
    this.#room = room;
    this.#start = start;
  }

  /** An entry that is already paced may be added again as prompt. */
  add(entry: Entry, due: "prompt" | "paced"): void {
    entry.due = due;
    if (due === "prompt") this.#prompt.push(entry);
    else this.#paced.push(entry);
    this.wake();
  }

  /** Paced entries miss the next round. */
  holdPaced(): void {
    this.#skipsPaced = this.#deferred;
  }

  /** Call it when there may be room again. */
  wake(): void {
    if (this.#deferred || this.#prompt.length + this.#paced.size === 0) return;
    this.#deferred = true;
    this.#clock.defer(this.#run);
  }

  readonly #run = (): void => {
    const prompt = this.#prompt;
    this.#prompt = [];
    this.#deferred = false;
    for (const entry of prompt) this.#give(entry);
    if (this.#skipsPaced) {
      this.#skipsPaced = false;
      return this.wake();
    }
    const room = this.#room();
    for (let given = 0, entry = this.#paced.peek(); entry && given < room; entry = this.#paced.peek()) {
      this.#paced.shift();
      if (entry.due !== "paced") continue;
      this.#give(entry);
      given++;
    }
    if (room > 0) this.wake();
  };

  #give(entry: Entry): void {
    entry.due = undefined;
    this.#start(entry);
  }
}
