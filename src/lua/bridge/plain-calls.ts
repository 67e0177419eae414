// A program may send, or set a timer, for every record, and the prelude's checks of the arguments cost more than the rest
// of that call. So the host takes arguments that would plainly pass those checks, and leaves any others to the prelude.

import * as Lua from "../engines/engine.js";
import { Slot } from "./slots.js";
import type { TableLoader } from "./table-loader.js";

/** In the order that `Arguments` takes. No two are of one length. */
const FIELDS = ["uri", "action", "program", "document", "on_failure"].map((name) => Buffer.from(name));
const [URI, DOCUMENT, ON_FAILURE] = [0, 3, 4];
const OBJECTS: readonly number[] = [Slot.lazyObject, Slot.wholeObject, Slot.newObject];

/** Gives the index after which the call's plain arguments lie. If they are not plain, the stack is as it was. */
type PlainArguments = (lua: Lua.Engine, loader: TableLoader) => number | undefined;

/** By the name under which the host is asked. */
export const PLAIN_CALLS: Readonly<Record<string, PlainArguments>> = {
  "out.send": (lua, loader) => spreadOperation(lua, loader, DOCUMENT),
  send: (lua, loader) => spreadOperation(lua, loader, ON_FAILURE),
  set_timer: (lua, loader) => (isTimer(lua, loader) ? 0 : undefined),
};

function isTimer(lua: Lua.Engine, loader: TableLoader): boolean {
  return (
    lua.type(1) === Lua.STRING &&
    lua.type(2) === Lua.NUMBER &&
    lua.type(3) === Lua.STRING &&
    (lua.type(4) <= Lua.NIL || isObject(lua, loader, 4))
  );
}

/** Pushes the fields of the only argument, up to `lastField`. */
function spreadOperation(lua: Lua.Engine, loader: TableLoader, lastField: number): number | undefined {
  if (lua.top() !== 1 || lua.type(1) !== Lua.TABLE || loader.kindOf(1) !== 0) return undefined;
  const places = [0, 0, 0, 0, 0];
  lua.pushNil();
  for (let value = 3; lua.next(1); value += 2) {
    const field = lua.type(value - 1) === Lua.STRING ? fieldNamed(lua.toBytes(value - 1)) : -1;
    const fits = field === DOCUMENT ? isObject(lua, loader, value) : lua.type(value) === Lua.STRING;
    if (field < 0 || field > lastField || !fits) {
      places[URI] = 0;
      break;
    }
    places[field] = value;
    lua.pushCopy(value - 1);
  }
  if (places[URI] === 0) {
    lua.setTop(1);
    return undefined;
  }
  for (const place of places) {
    if (place === 0) lua.pushNil();
    else lua.pushCopy(place);
  }
  return lua.top() - places.length;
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
