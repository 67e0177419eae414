import type { Clock } from "../model/environment.js";
import type { EngineFactory } from "./engines/engine.js";
import { loadFengariEngine } from "./engines/fengari-engine.js";
import { loadWasmEngine } from "./engines/wasm-engine.js";
import type { PrintListener } from "./library/library-host.js";
import { DEFAULT_LUA_LIMITS, type LuaEngineName, type LuaLimits } from "./limits.js";
import { blame, MergeJob } from "./merge-job.js";
import type { Merger } from "./merger.js";
import { checkExpression, ProjectionJob } from "./projection-job.js";
import type { Projector } from "./projection.js";
import { RouteJob } from "./route-job.js";
import type { RouteRunner } from "./routing.js";
import { Sandbox } from "./sandbox/sandbox.js";
import { Scheduler } from "./scheduler.js";
import { systemWatchdog, type Watchdog } from "./watchdog.js";

export interface LuaRuntimeOptions {
  readonly engine: LuaEngineName;
  readonly clock: Clock;
  readonly limits?: Partial<LuaLimits>;
  readonly watchdog?: Watchdog;
  /** With none, as on a server, `print` does nothing. */
  readonly onPrint?: PrintListener;
}

/** Totals since the start, but for `waiting` and the size of the cache. */
export interface LuaReport {
  readonly engine: LuaEngineName;
  readonly executions: number;
  /** How long Lua has had the thread. */
  readonly busyMs: number;
  /** Chains of Merges, and batches of a feed's documents or a source's records. */
  readonly waiting: number;
  /** Executions that used up their time. */
  readonly timeouts: number;
  /** Executions that were given up because the process was short of CPU. */
  readonly starved: number;
  /** How often the state was thrown away, after a stop by the clock or a full heap. */
  readonly resets: number;
  readonly cache: {
    readonly programs: number;
    readonly bytes: number;
    readonly hits: number;
    readonly misses: number;
  };
}

/** It holds no timer and no handle, so there is nothing to close. */
export interface LuaRuntime extends Merger, Projector, RouteRunner {
  report(): LuaReport;
}

export async function createLuaRuntime(options: LuaRuntimeOptions): Promise<LuaRuntime> {
  const { engine, clock, watchdog = systemWatchdog() } = options;
  const limits: LuaLimits = { ...DEFAULT_LUA_LIMITS, ...options.limits };
  const createEngine: EngineFactory = engine === "wasm" ? await loadWasmEngine() : loadFengariEngine();
  const sandbox = new Sandbox(createEngine, limits);
  sandbox.library.onPrint = options.onPrint;
  const scheduler = new Scheduler(sandbox, watchdog, clock, limits);
  return {
    check(program) {
      const failure = sandbox.check(program.source, true);
      return failure && blame(program, failure);
    },
    merge: (chain, priority) =>
      new Promise((resolve) => scheduler.add(new MergeJob(chain, resolve), priority)),
    checkExpression: (expression) => checkExpression(sandbox, expression),
    project: (batch) => new Promise((resolve) => scheduler.add(new ProjectionJob(batch, resolve))),
    integerBits: sandbox.lua.integerBits,
    route: (batch) => new Promise((resolve) => scheduler.add(new RouteJob(batch, resolve), "backlog")),
    report() {
      const { executions, resets, hits, misses } = sandbox.counts;
      const { programs, bytes } = sandbox.cache;
      return { engine, executions, resets, ...scheduler.counts, cache: { programs, bytes, hits, misses } };
    },
  };
}
