import { randomFillSync } from "node:crypto";
import type { Clock, Environment, Logger, Random } from "../model/environment.js";

const RANDOM_POOL_BYTES = 4096;

export const systemClock: Clock = {
  nowMs: () => Date.now(),
  elapsedMs: () => performance.now(),
  after(delayMs, callback) {
    const timer = setTimeout(callback, delayMs);
    return () => clearTimeout(timer);
  },
  defer: (callback) => void setImmediate(callback),
};

/** Every commit draws a revision, so the system's generator is asked for many at a time. */
function pooledRandom(): Random {
  let pool = Buffer.alloc(0);
  let used = 0;
  return {
    fraction: Math.random,
    bytes(count) {
      if (used + count > pool.length) {
        pool = randomFillSync(Buffer.allocUnsafeSlow(Math.max(count, RANDOM_POOL_BYTES)));
        used = 0;
      }
      return pool.subarray(used, (used += count));
    },
  };
}

export function systemEnvironment(logger: Logger): Environment {
  return { clock: systemClock, random: pooledRandom(), logger };
}
