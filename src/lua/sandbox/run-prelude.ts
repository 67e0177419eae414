import { Slot } from "../bridge/slots.js";
import type { TableLoader } from "../bridge/table-loader.js";
import * as Lua from "../engines/engine.js";
import { PRELUDE, PRELUDE_NAME } from "./prelude.js";

/** Sets a new state up: fills each `Slot`, tells the loader the metatables, and leaves the message handler on the stack. */
export function runPrelude(
  lua: Lua.Engine,
  loader: TableLoader,
  host: Record<string, Lua.HostFunction>,
): void {
  const check = (status: number): void => {
    if (status !== Lua.OK) throw new Error(`The Lua prelude failed: ${Lua.toText(lua, -1)}`);
  };
  check(lua.load(Buffer.from(PRELUDE), `=${PRELUDE_NAME}`));
  lua.pushTable(0, 0);
  for (const [name, body] of Object.entries(host)) {
    Lua.pushText(lua, name);
    lua.pushFunction(body, 0);
    lua.rawSet(-3);
  }
  check(lua.protectedCall(1, 1, 0));
  for (const [name, slot] of Object.entries(Slot)) {
    Lua.pushText(lua, name);
    lua.rawGet(1);
    if (slot <= Slot.nullMetatable) loader.metatables[slot] = lua.identity(-1);
    if (name === "delete" || name === "keep") loader.signals[name] = lua.identity(-1);
    lua.remember(slot);
  }
  lua.setTop(0);
  lua.recall(Slot.onError);
}
