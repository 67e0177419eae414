import * as Lua from "../engines/engine.js";
import { Slot } from "./slots.js";
import type { TableLoader } from "./table-loader.js";

/** In the order that `Arguments.operation` takes. No two are of one length. */
const FIELDS = ["uri", "action", "program", "document"].map((name) => Buffer.from(name));
const [URI, DOCUMENT] = [0, 3];
const OBJECTS: readonly number[] = [Slot.lazyObject, Slot.wholeObject, Slot.newObject];

/**
 * A route sends for every record, and the prelude's checks cost more than the rest of its work. So if the only argument
 * is a plain table that would pass them, this pushes its four fields. Otherwise it leaves the stack as it was.
 */
export function spreadOperation(lua: Lua.Engine, loader: TableLoader): boolean {
  if (lua.top() !== 1 || lua.type(1) !== Lua.TABLE || loader.kindOf(1) !== 0) return false;
  const places = [0, 0, 0, 0];
  lua.pushNil();
  for (let value = 3; lua.next(1); value += 2) {
    const field = lua.type(value - 1) === Lua.STRING ? fieldNamed(lua.toBytes(value - 1)) : -1;
    const fits = field === DOCUMENT ? isObject(lua, loader, value) : lua.type(value) === Lua.STRING;
    if (field < 0 || !fits) {
      places[URI] = 0;
      break;
    }
    places[field] = value;
    lua.pushCopy(value - 1);
  }
  if (places[URI] === 0) {
    lua.setTop(1);
    return false;
  }
  for (const place of places) {
    if (place === 0) lua.pushNil();
    else lua.pushCopy(place);
  }
  return true;
}

function fieldNamed({ bytes, start, end }: Lua.ByteRange): number {
  const field = FIELDS.findIndex(({ length }) => length === end - start);
  const name = FIELDS[field];
  for (let at = 0; name && at < name.length; at++) if (name[at] !== bytes[start + at]) return -1;
  return field;
}

function isObject(lua: Lua.Engine, loader: TableLoader, index: number): boolean {
  if (lua.type(index) !== Lua.TABLE) return false;
  const kind = loader.kindOf(index);
  return kind === 0 ? lua.rawLength(index) === 0 : OBJECTS.includes(kind);
}
