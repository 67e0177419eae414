import { createRequire } from "node:module";
import type { LIBRARIES } from "./engine.js";

export interface Value {
  readonly value: number;
  ttisinteger(): boolean;
  ttisstring(): boolean;
  vslen(): number;
  setfltvalue(value: number): void;
}

interface Instruction {
  readonly opcode: number;
  readonly B: number;
  readonly C: number;
}

export interface State {
  readonly stack: readonly Value[];
  readonly ci: {
    readonly l_base: number;
    readonly l_code: readonly Instruction[];
    readonly l_savedpc: number;
    readonly func: { readonly value: { readonly p: { readonly k: readonly Value[] } } };
  };
  hookcount: number;
  /** Ours: sees each instruction before it runs. */
  inspect?: () => void;
}

type Call<Result> = (state: State, ...values: unknown[]) => Result;

type NumberCall =
  `lua_${"gettop" | "type" | "tonumber" | "rawgeti" | "rawlen" | "next" | "pcall" | "getstack"}`;
type BooleanCall = `lua_${"checkstack" | "isinteger" | "toboolean" | "getmetatable"}`;
type OtherCall =
  | `lua_push${"nil" | "boolean" | "integer" | "number" | "lstring" | "value" | "cclosure"}`
  | `lua_raw${"get" | "set" | "seti"}`
  | `lua_${"settop" | "sethook" | "setglobal" | "setmetatable" | "createtable" | "topointer" | "call"}`;

/** fengari ships no types. These are the parts that are used. */
export interface Fengari {
  readonly lua: Record<NumberCall, Call<number>> &
    Record<BooleanCall, Call<boolean>> &
    Record<OtherCall, Call<unknown>> & {
      readonly LUA_MASKCOUNT: number;
      lua_tolstring: Call<Uint8Array>;
      lua_error: Call<never>;
    };
  readonly lauxlib: { luaL_newstate(): State; luaL_loadbufferx: Call<number>; luaL_requiref: Call<void> };
  readonly lualib: Record<`luaopen_${(typeof LIBRARIES)[number]}`, unknown>;
  readonly opcodes: Record<`OP_${"ADD" | "SUB" | "MUL" | "UNM" | "IDIV" | "CONCAT"}`, number>;
}

interface Internals {
  lstring: {
    luaS_hash(bytes: Uint8Array): string;
    luaS_hashlongstr(text: { hash: string | null; realstring: Uint8Array }): string;
  };
  lobject: { luaO_arith: (state: State | null, operator: number, a: Value, b: Value, result: Value) => void };
  ldebug: { luaG_traceexec: (state: State) => void };
  lopcodes: { OpCodesI: Fengari["opcodes"] };
}

const require = createRequire(import.meta.url);
let loaded: Fengari | undefined;

function internal<Name extends keyof Internals>(name: Name): Internals[Name] {
  return require(`fengari/src/${name}.js`) as Internals[Name];
}

/** Loads fengari with the three changes that its API has no room for. */
export function loadFengari(): Fengari {
  if (loaded !== undefined) return loaded;
  hashStringsExactly();
  const fengari = require("fengari") as Omit<Fengari, "opcodes">;
  loaded = { ...fengari, opcodes: internal("lopcodes").OpCodesI };
  foldOnlyWhatFits(loaded.opcodes);
  inspectInstructions();
  return loaded;
}

/** The true result of an integer operation that can leave 32 bits, or 0 for any other. */
export function exactResult(opcodes: Fengari["opcodes"], opcode: number, a: number, b: number): number {
  if (opcode === opcodes.OP_ADD) return a + b;
  if (opcode === opcodes.OP_SUB) return a - b;
  if (opcode === opcodes.OP_MUL) return a * b;
  return opcode === opcodes.OP_UNM || (opcode === opcodes.OP_IDIV && b === -1) ? -a : 0;
}

/**
 * fengari keys tables, and orders strings, by their bytes in unpadded hex, so "\1\17" and "\17\1" are one field.
 * This must come before the modules that take these functions by name.
 */
function hashStringsExactly(): void {
  const lstring = internal("lstring");
  const hash = (bytes: Uint8Array): string => {
    if (bytes.length > 32) return `|${Buffer.from(bytes).toString("latin1")}`;
    let text = "|";
    for (const byte of bytes) text += String.fromCharCode(byte);
    return text;
  };
  lstring.luaS_hash = hash;
  lstring.luaS_hashlongstr = (text) => (text.hash ??= hash(text.realstring));
}

/** The compiler folds no NaN. So an overflow among constants is left for run time, where it is seen. */
function foldOnlyWhatFits(opcodes: Fengari["opcodes"]): void {
  const lobject = internal("lobject");
  const arithmetic = lobject.luaO_arith;
  lobject.luaO_arith = (state, operator, a, b, result) => {
    const folding = state === null && a.ttisinteger() && b.ttisinteger();
    const exact = folding ? exactResult(opcodes, opcodes.OP_ADD + operator, a.value, b.value) : 0;
    if (exact === (exact | 0)) arithmetic(state, operator, a, b, result);
    else result.setfltvalue(NaN);
  };
}

/** A count hook of 1 would see the same, at several times the cost. */
function inspectInstructions(): void {
  const ldebug = internal("ldebug");
  const trace = ldebug.luaG_traceexec;
  ldebug.luaG_traceexec = (state) => {
    state.inspect?.();
    trace(state);
  };
}
