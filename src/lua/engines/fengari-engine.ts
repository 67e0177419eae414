import { type Failure, invalid, tooLarge } from "../../model/failure.js";
import {
  type ByteRange,
  type Engine,
  type EngineFactory,
  type EngineOptions,
  LIBRARIES,
  REGISTRY,
} from "./engine.js";
import { exactResult, type Fengari, loadFengari, type State, type Value } from "./fengari-modules.js";

/** Registry keys below this are Lua's own. */
const FIRST_SLOT = 16;
/** Set in an operand that names a constant, not a register. */
const CONSTANT_BIT = 256;

export function loadFengariEngine(): EngineFactory {
  const fengari = loadFengari();
  return (options) => fengariEngine(fengari, options);
}

function fengariEngine({ lua, lauxlib, lualib, opcodes }: Fengari, options: EngineOptions): Engine {
  const range: ByteRange = { bytes: Buffer.alloc(0), start: 0, end: 0 };
  let L: State;
  let setUp: () => void;
  let fault: Failure | undefined;

  function operand(field: number): Value | undefined {
    return field & CONSTANT_BIT ? L.ci.func.value.p.k[field ^ CONSTANT_BIT] : L.stack[L.ci.l_base + field];
  }

  function overflow(opcode: number, a: Value | undefined, b: Value | undefined): Failure | undefined {
    if (!a?.ttisinteger() || !b?.ttisinteger()) return undefined;
    const exact = exactResult(opcodes, opcode, a.value, b.value);
    if (exact === (exact | 0)) return undefined;
    return invalid("integer overflow: the fengari engine has 32-bit integers; use the wasm engine");
  }

  /** No heap cap, but it stops the commonest accident, a string that keeps doubling. */
  function oversize(first: number, last: number): Failure | undefined {
    let bytes = 0;
    for (let register = first; register <= last; register++) {
      const value = L.stack[L.ci.l_base + register];
      if (value?.ttisstring()) bytes += value.vslen();
    }
    if (bytes < options.heapBytes / 2) return undefined;
    return tooLarge(`it used more than its limit of ${options.heapBytes} bytes of memory`);
  }

  function inspect(): void {
    const instruction = L.ci.l_code[L.ci.l_savedpc - 1];
    if (instruction === undefined) return;
    const { opcode, B, C } = instruction;
    if (opcode === opcodes.OP_CONCAT) fault = oversize(B, C);
    else if (opcode < opcodes.OP_ADD || opcode > opcodes.OP_UNM) return;
    else fault = overflow(opcode, operand(B), operand(opcode === opcodes.OP_UNM ? B : C));
    // Only a hook has room on the stack to raise from.
    if (fault !== undefined) L.hookcount = 1;
  }

  function hook(): void {
    const found = fault;
    fault = undefined;
    if (found === undefined) options.onCount();
    else options.onFault(found);
  }

  function reset(): void {
    L = lauxlib.luaL_newstate();
    L.inspect = inspect;
    for (const name of LIBRARIES) lauxlib.luaL_requiref(L, Buffer.from(name), lualib[`luaopen_${name}`], 1);
    lua.lua_settop(L, 0);
    setUp();
  }

  return {
    integerBits: 32,
    start(setup) {
      setUp = setup;
      reset();
    },
    reset,
    countInstructions(every) {
      fault = undefined;
      lua.lua_sethook(L, hook, every === 0 ? 0 : lua.LUA_MASKCOUNT, every);
    },
    isDeeperThan: (calls) => lua.lua_getstack(L, calls, {}) !== 0,

    top: () => lua.lua_gettop(L),
    setTop: (index) => void lua.lua_settop(L, index),
    reserve: (count) => lua.lua_checkstack(L, count),
    remember: (slot) => void lua.lua_rawseti(L, REGISTRY, FIRST_SLOT + slot),
    recall: (slot) => void lua.lua_rawgeti(L, REGISTRY, FIRST_SLOT + slot),

    pushNil: () => void lua.lua_pushnil(L),
    pushBoolean: (value) => void lua.lua_pushboolean(L, value),
    pushInteger: (value) => void lua.lua_pushinteger(L, Number(value)),
    pushFloat: (value) => void lua.lua_pushnumber(L, value),
    pushBytes: (bytes, start, end) =>
      void lua.lua_pushlstring(
        L,
        new Uint8Array(bytes.buffer, bytes.byteOffset + start, end - start),
        end - start,
      ),
    pushCopy: (index) => void lua.lua_pushvalue(L, index),
    pushTable: (items, fields) => void lua.lua_createtable(L, items, fields),
    pushFunction: (body, upvalues) => void lua.lua_pushcclosure(L, body, upvalues),

    type: (index) => lua.lua_type(L, index),
    isInteger: (index) => lua.lua_isinteger(L, index),
    toBoolean: (index) => lua.lua_toboolean(L, index),
    toNumber: (index) => lua.lua_tonumber(L, index),
    toInteger: (index) => lua.lua_tonumber(L, index),
    toBytes(index) {
      // A copy: asking a small typed array for its buffer is far dearer.
      range.bytes = Buffer.from(lua.lua_tolstring(L, index));
      range.end = range.bytes.length;
      return range;
    },
    identity: (index) => lua.lua_topointer(L, index),

    rawGet: (table) => void lua.lua_rawget(L, table),
    rawSet: (table) => void lua.lua_rawset(L, table),
    rawGetItem: (table, position) => lua.lua_rawgeti(L, table, position),
    rawSetItem: (table, position) => void lua.lua_rawseti(L, table, position),
    rawLength: (table) => lua.lua_rawlen(L, table),
    next: (table) => lua.lua_next(L, table) !== 0,
    metatableOf(table) {
      if (!lua.lua_getmetatable(L, table)) return undefined;
      const identity = lua.lua_topointer(L, -1);
      lua.lua_settop(L, -2);
      return identity;
    },
    setMetatable: (table) => void lua.lua_setmetatable(L, table),

    load: (script, name) =>
      lauxlib.luaL_loadbufferx(L, script, script.length, Buffer.from(name), Buffer.from("t")),
    call: (argumentCount, resultCount) => void lua.lua_call(L, argumentCount, resultCount),
    protectedCall: (argumentCount, resultCount, handler) =>
      lua.lua_pcall(L, argumentCount, resultCount, handler),
    raise: () => lua.lua_error(L),
  };
}
