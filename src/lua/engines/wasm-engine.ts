import { int32At } from "../../model/codec/bson-walker.js";
import {
  type ByteRange,
  type Engine,
  type EngineFactory,
  type EngineOptions,
  type HostFunction,
  LIBRARIES,
  REGISTRY,
} from "./engine.js";
import { compileLuaModule, functionPointer, instantiate } from "./wasm-instance.js";

const COUNT_MASK = 8;
const SCRATCH_BYTES = 64 * 1024;
/** Below this a loop beats the call into native code. */
const SHORT_BYTES = 48;
/** The C stack, static data and a state that is set up all lie below this address. */
const SETUP_BYTES = 2 * 1024 * 1024;
const SMALL_INTEGERS = Array.from({ length: 1024 }, (_, value) => BigInt(value));

export async function loadWasmEngine(): Promise<EngineFactory> {
  const module = await compileLuaModule();
  return (options) => wasmEngine(module, options);
}

function big(value: number): bigint {
  return (value >= 0 && value < SMALL_INTEGERS.length ? SMALL_INTEGERS[value] : undefined) ?? BigInt(value);
}

/** Closures over constants, not a class: V8 then calls the exports directly. */
function wasmEngine(module: object, options: EngineOptions): Engine {
  const c = instantiate(module, options.heapBytes, () => (range.bytes = Buffer.from(c.memory.buffer)));
  const { lua_gettop, lua_settop, lua_checkstack, lua_type, lua_isinteger, lua_next, lua_sethook } = c;
  const { lua_pushnil, lua_pushboolean, lua_pushinteger, lua_pushnumber, lua_pushlstring, lua_pushvalue } = c;
  const { lua_toboolean, lua_tonumberx, lua_tointegerx, lua_tolstring, lua_topointer, lua_pcallk } = c;
  const { lua_rawget, lua_rawset, lua_rawgeti, lua_rawseti, lua_rawgetp, lua_rawsetp, lua_rawlen } = c;
  const { lua_createtable, lua_getmetatable, lua_setmetatable } = c;

  /** Its `bytes` is the whole memory. */
  const range: ByteRange = { bytes: Buffer.from(c.memory.buffer), start: 0, end: 0 };
  const L = c.luaL_newstate();
  const scratch = c.malloc(SCRATCH_BYTES);
  const hook = functionPointer(c, "lua_Hook", () => options.onCount());
  const pointers = new Map<HostFunction, number>();
  const stackAtRest = c.stackSave();
  let snapshot = Buffer.alloc(0);

  function cString(text: string, at = scratch): number {
    range.bytes.write(`${text}\0`, at);
    return at;
  }

  /** By way of a userdata, not `malloc`: Lua then collects to make room, and frees it if it raises. */
  function pushLong(bytes: Buffer, start: number, end: number): void {
    const box = c.lua_newuserdatauv(L, end - start, 0);
    bytes.copy(range.bytes, box, start, end);
    lua_pushlstring(L, box, end - start);
    c.lua_copy(L, -1, -2);
    lua_settop(L, -2);
  }

  return {
    integerBits: 64,
    start(setup) {
      for (const name of LIBRARIES) {
        c[`luaopen_${name}`](L);
        c.lua_setglobal(L, cString(name));
        lua_settop(L, 0);
      }
      setup();
      snapshot = Buffer.from(range.bytes.subarray(0, SETUP_BYTES));
      const last = snapshot.findLastIndex((byte) => byte !== 0);
      if (last > SETUP_BYTES - 4 * SCRATCH_BYTES) throw new Error("The Lua prelude outgrew its snapshot");
      snapshot = snapshot.subarray(0, last + 8);
    },
    // The allocator's own state is in the snapshot too, so all else is free again. A new instance would do as
    // well, but each would hold its memory until V8 collects it.
    reset() {
      range.bytes = Buffer.from(c.memory.buffer);
      range.bytes.set(snapshot);
      c.stackRestore(stackAtRest);
    },
    countInstructions: (every) => void lua_sethook(L, hook, every === 0 ? 0 : COUNT_MASK, every),
    isDeeperThan: (calls) => c.lua_getstack(L, calls, scratch) !== 0,

    top: () => lua_gettop(L),
    setTop: (index) => void lua_settop(L, index),
    reserve: (count) => lua_checkstack(L, count) !== 0,
    remember: (slot) => void lua_rawsetp(L, REGISTRY, slot),
    recall: (slot) => void lua_rawgetp(L, REGISTRY, slot),

    pushNil: () => void lua_pushnil(L),
    pushBoolean: (value) => void lua_pushboolean(L, value ? 1 : 0),
    pushInteger: (value) => lua_pushinteger(L, typeof value === "bigint" ? value : big(value)),
    pushFloat: (value) => void lua_pushnumber(L, value),
    pushBytes(bytes, start, end) {
      const count = end - start;
      const memory = range.bytes;
      if (count > SCRATCH_BYTES) return pushLong(bytes, start, end);
      if (count >= SHORT_BYTES) bytes.copy(memory, scratch, start, end);
      else for (let index = 0; index < count; index++) memory[scratch + index] = bytes[start + index] ?? 0;
      lua_pushlstring(L, scratch, count);
    },
    pushCopy: (index) => void lua_pushvalue(L, index),
    pushTable: (items, fields) => void lua_createtable(L, items, fields),
    pushFunction(body, upvalues) {
      const pointer = pointers.get(body) ?? functionPointer(c, "lua_CFunction", body);
      pointers.set(body, pointer);
      c.lua_pushcclosure(L, pointer, upvalues);
    },

    type: (index) => lua_type(L, index),
    isInteger: (index) => lua_isinteger(L, index) !== 0,
    toBoolean: (index) => lua_toboolean(L, index) !== 0,
    toNumber: (index) => lua_tonumberx(L, index, 0),
    toInteger(index) {
      const value = lua_tonumberx(L, index, 0);
      return Number.isSafeInteger(value) ? value : lua_tointegerx(L, index, 0);
    },
    toBytes(index) {
      range.start = lua_tolstring(L, index, scratch);
      range.end = range.start + int32At(range.bytes, scratch);
      return range;
    },
    identity: (index) => lua_topointer(L, index),

    rawGet: (table) => void lua_rawget(L, table),
    rawSet: (table) => void lua_rawset(L, table),
    rawGetItem: (table, position) => lua_rawgeti(L, table, big(position)),
    rawSetItem: (table, position) => lua_rawseti(L, table, big(position)),
    rawLength: (table) => Number(lua_rawlen(L, table)),
    next: (table) => lua_next(L, table) !== 0,
    metatableOf(table) {
      if (lua_getmetatable(L, table) === 0) return undefined;
      const identity = lua_topointer(L, -1);
      lua_settop(L, -2);
      return identity;
    },
    setMetatable: (table) => void lua_setmetatable(L, table),

    load(script, name) {
      const text = c.malloc(script.length + 1);
      if (text === 0) throw new RangeError("Lua has no memory left for a program");
      range.bytes.set(script, text);
      const status = c.luaL_loadbufferx(L, text, script.length, cString(name, scratch + 2), cString("t"));
      c.free(text);
      return status;
    },
    call: (argumentCount, resultCount) => void c.lua_callk(L, argumentCount, resultCount, 0, 0),
    protectedCall: (argumentCount, resultCount, handler) =>
      lua_pcallk(L, argumentCount, resultCount, handler, 0, 0),
    raise() {
      c.lua_error(L);
      throw new Error("lua_error returned");
    },
  };
}
