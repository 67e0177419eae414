import { setImmediate as settleMicrotasks } from "node:timers/promises";
import TinyQueue from "tinyqueue";
import type { Clock } from "../model/environment.js";

export const START_MS = Date.UTC(2030, 0, 1);

interface Timer {
  readonly dueMs: number;
  readonly order: number;
  callback: (() => void) | undefined;
}

/** Time that passes only when asked to. Each callback runs with all the promises of the one before it settled. */
export class VirtualClock implements Clock {
  readonly #timers = new TinyQueue<Timer>([], (a, b) => a.dueMs - b.dueMs || a.order - b.order);
  #elapsedMs = 0;
  #order = 0;

  nowMs(): number {
    return START_MS + Math.floor(this.#elapsedMs);
  }

  elapsedMs(): number {
    return this.#elapsedMs;
  }

  after(delayMs: number, callback: () => void): () => void {
    const timer: Timer = { dueMs: this.#elapsedMs + delayMs, order: this.#order++, callback };
    this.#timers.push(timer);
    return () => (timer.callback = undefined);
  }

  defer(callback: () => void): void {
    this.after(0, callback);
  }

  /** Runs until the condition holds, and says whether it did within the time. */
  async runUntil(condition: () => boolean, withinMs: number): Promise<boolean> {
    const limitMs = this.#elapsedMs + withinMs;
    await settleMicrotasks();
    while (!condition()) {
      const timer = this.#timers.peek();
      if (!timer || timer.dueMs > limitMs) {
        this.#elapsedMs = limitMs;
        return false;
      }
      this.#timers.pop();
      if (!timer.callback) continue;
      this.#elapsedMs = timer.dueMs;
      timer.callback();
      await settleMicrotasks();
    }
    return true;
  }

  async advance(durationMs: number): Promise<void> {
    await this.runUntil(() => false, durationMs);
  }

  async settle<T>(promise: Promise<T>, withinMs = 60_000): Promise<T> {
    let settled = false;
    const done = (): boolean => (settled = true);
    promise.then(done, done);
    if (!(await this.runUntil(() => settled, withinMs)))
      throw new Error(`still waiting after ${withinMs} ms`);
    return promise;
  }
}
