import { BadInput } from "../../model/codec/bad-input.js";
import { quote } from "../../model/quote.js";
import { type Engine, NIL, STRING, toText } from "../engines/engine.js";
import { type Origin, UNTOUCHED } from "./origin.js";

/** Why a table is neither an object nor an array. The same words whatever order the engine keeps. */
export function strayKey(lua: Engine, table: number, isArray: boolean, former?: Origin): BadInput {
  const key = lua.top() + 1;
  let name: string | undefined;
  let hasOtherKeys = false;
  for (lua.pushNil(); lua.next(table); lua.setTop(key)) {
    if (lua.type(key) === STRING) {
      const text = toText(lua, key, 100);
      if (name === undefined || text < name) name = text;
    } else if (!lua.isInteger(key) || lua.toNumber(key) < 1) hasOtherKeys = true;
  }
  if (hasOtherKeys) return new BadInput("has a key that is neither a string nor an array position from 1");
  if (name !== undefined)
    return new BadInput(`mixes array positions with named keys, such as ${quote(name)}`);
  if (!isArray && lua.metatableOf(table) !== undefined) {
    return new BadInput("is an object, but has array positions as keys; use json.array(), or string keys");
  }
  let position = 1;
  const untouched = (): boolean => former?.whole === false && former.states[position - 1] === UNTOUCHED;
  for (; untouched() || lua.rawGetItem(table, position) !== NIL; position++) lua.setTop(key - 1);
  return new BadInput(`has a hole at position ${position}; use json.null, or table.remove`);
}
