import type { LuaReport, LuaRuntime } from "../../lua/lua-runtime.js";
import type { Sampled } from "./sampled.js";

const TABLE: readonly [name: string, help: string, value: (report: LuaReport) => number][] = [
  ["lua_executions_total", "Programs and expressions run", (r) => r.executions],
  ["lua_busy_seconds_total", "Time that Lua had the thread", (r) => r.busyMs / 1000],
  ["lua_waiting", "Chains of Merges that wait to be run", (r) => r.waiting],
  ["lua_timeouts_total", "Executions that used up their time", (r) => r.timeouts],
  ["lua_starved_total", "Executions given up because the process was short of CPU", (r) => r.starved],
  ["lua_resets_total", "Lua states thrown away after a timeout or a full heap", (r) => r.resets],
  ["lua_cached_programs", "Compiled programs held", (r) => r.cache.programs],
  ["lua_cache_misses_total", "Programs that had to be compiled", (r) => r.cache.misses],
];

export function luaMetrics(lua: LuaRuntime): Sampled[] {
  return TABLE.map(([name, help, value]) => ({ name, help, sample: (emit) => emit(value(lua.report())) }));
}
