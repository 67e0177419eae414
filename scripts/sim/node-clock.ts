import type { Clock } from "../../src/model/environment.js";

/** One process's clock. Stopping it stops the process, since every reply and timer reaches it this way. */
export class NodeClock implements Clock {
  readonly #world: Clock;
  readonly #skewMs: number;
  #state: "running" | "frozen" | "crashed" = "running";
  #missed: (() => void)[] = [];

  constructor(world: Clock, skewMs: number) {
    this.#world = world;
    this.#skewMs = skewMs;
  }

  get state(): "running" | "frozen" | "crashed" {
    return this.#state;
  }

  nowMs(): number {
    return this.#world.nowMs() + this.#skewMs;
  }

  elapsedMs(): number {
    return this.#world.elapsedMs();
  }

  after(delayMs: number, callback: () => void): () => void {
    let cancelled = false;
    const fire = (): void => {
      if (cancelled) return;
      if (this.#state === "running") callback();
      else if (this.#state === "frozen") this.#missed.push(fire);
    };
    const cancel = this.#world.after(delayMs, fire);
    return () => {
      cancelled = true;
      cancel();
    };
  }

  defer(callback: () => void): void {
    this.after(0, callback);
  }

  freeze(): void {
    if (this.#state === "running") this.#state = "frozen";
  }

  thaw(): void {
    if (this.#state !== "frozen") return;
    this.#state = "running";
    for (const fire of this.#missed.splice(0)) this.#world.defer(fire);
  }

  crash(): void {
    this.#state = "crashed";
  }
}
