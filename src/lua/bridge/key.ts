import { type Key, keyText } from "../../model/address.js";
import { type Engine, pushText } from "../engines/engine.js";

/** A document's key as Lua sees it: an integer, or else text. */
export function pushKey(lua: Engine, key: Key): void {
  if (key.kind === "int64" && (lua.integerBits === 64 || BigInt.asIntN(32, key.value) === key.value))
    lua.pushInteger(key.value);
  else pushText(lua, keyText(key));
}
