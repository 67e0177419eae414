import { openSync, readSync } from "node:fs";
import { createContext, Script } from "node:vm";
import { resetReused } from "../model/codec/reused.js";

/** Stops work that the count hook cannot see, such as a backtracking pattern. */
export interface Watchdog {
  /** Undefined when the work finished. Otherwise it was stopped, at any point, having used this much CPU time. */
  run(timeoutMs: number, work: () => void): number | undefined;
}

export function systemWatchdog(): Watchdog {
  const context = createContext({ work: undefined });
  const script = new Script("work()");
  return {
    run(timeoutMs, work) {
      const startedMs = cpuMs();
      context.work = work;
      try {
        script.runInContext(context, { timeout: Math.ceil(timeoutMs), displayErrors: false });
        return undefined;
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== "ERR_SCRIPT_EXECUTION_TIMEOUT") throw error;
        resetReused();
        // In some versions of Node, a stop within an unsafe allocation leaves zero-filling off until the next has ended.
        Buffer.allocUnsafeSlow(128);
        return cpuMs() - startedMs;
      } finally {
        context.work = undefined;
      }
    },
  };
}

let readCpuMs: (() => number) | undefined;

function cpuMs(): number {
  return (readCpuMs ??= threadCpuClock() ?? processCpuMs)();
}

/** The time of the whole process includes the collector's and the drivers' threads, so it is the second choice. */
function threadCpuClock(): (() => number) | undefined {
  try {
    const file = openSync("/proc/thread-self/schedstat", "r");
    const text = Buffer.alloc(32);
    const read = (): number =>
      parseInt(text.toString("latin1", 0, readSync(file, text, 0, text.length, 0)), 10) / 1e6;
    return read() > 0 ? read : undefined;
  } catch {
    return undefined;
  }
}

function processCpuMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}
