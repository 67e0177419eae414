import type { LuaEngineName } from "../../src/lua/limits.js";
import { systemClock } from "../../src/service/system-environment.js";
import { createLuaRuntime, type LuaRuntime } from "../../src/lua/lua-runtime.js";

/** Real Lua that finishes before a virtual clock moves, and that a busy machine cannot time out. */
export function instantLua(engine: LuaEngineName = "wasm"): Promise<LuaRuntime> {
  const clock = { ...systemClock, defer: queueMicrotask };
  return createLuaRuntime({ engine, clock, limits: { timeMs: 60_000 } });
}
