import type { Environment } from "../../model/environment.js";

/** The environment of an actor from one start to its end. What its clock calls back is guarded already. */
export interface Life extends Environment {
  /** Aborts when the actor is told to stop, or meets a bug. */
  readonly signal: AbortSignal;
  /** Reports a bug, which ends this life. Every promise that nothing awaits must have it as its `catch`. */
  readonly crash: (error: unknown) => void;
  /** For a callback that others call: a throw ends this life, and does not reach the caller. */
  guard<Args extends unknown[]>(callback: (...args: Args) => void): (...args: Args) => void;
}

export function lifeIn(
  { clock, random, logger }: Environment,
  signal: AbortSignal,
  crash: Life["crash"],
): Life {
  const guard: Life["guard"] =
    (callback) =>
    (...args) => {
      try {
        callback(...args);
      } catch (error) {
        crash(error);
      }
    };
  const guardedClock: Life["clock"] = {
    nowMs: () => clock.nowMs(),
    elapsedMs: () => clock.elapsedMs(),
    after: (delayMs, callback) => clock.after(delayMs, guard(callback)),
    defer: (callback) => clock.defer(guard(callback)),
  };
  return { clock: guardedClock, random, logger, signal, crash, guard };
}
