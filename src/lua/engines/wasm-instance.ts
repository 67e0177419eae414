import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import type { LIBRARIES } from "./engine.js";

const PAGE_BYTES = 65_536;
const ENOSYS = 52;
const LONGJMP = Symbol("longjmp");

type Callback = (first: number, second: number) => number | void;
type Call = (...values: number[]) => number;

type PlainExport =
  | `luaopen_${(typeof LIBRARIES)[number]}`
  | `lua_${"gettop" | "settop" | "checkstack" | "type" | "isinteger" | "next" | "error" | "sethook" | "getstack"}`
  | `lua_push${"nil" | "boolean" | "number" | "lstring" | "value" | "cclosure"}`
  | `lua_to${"boolean" | "numberx" | "lstring" | "pointer"}`
  | `lua_raw${"get" | "set" | "getp" | "setp"}`
  | `lua_${"copy" | "newuserdatauv" | "createtable" | "getmetatable" | "setmetatable" | "setglobal" | "callk" | "pcallk"}`
  | `luaL_${"newstate" | "loadbufferx"}`
  | `stack${"Save" | "Restore"}`
  | ("malloc" | "free" | "setThrew" | "emscripten_stack_init" | "__wasm_call_ctors");

interface LuaExports extends Readonly<Record<PlainExport, Call>> {
  readonly memory: { readonly buffer: ArrayBuffer; grow(pages: number): number };
  readonly __indirect_function_table: {
    get(index: number): Callback;
    set(index: number, value: Callback): void;
    grow(count: number): number;
  };
  readonly lua_pushinteger: (state: number, value: bigint) => void;
  readonly lua_tointegerx: (state: number, index: number, isNumber: 0) => bigint;
  readonly lua_rawgeti: (state: number, index: number, position: bigint) => number;
  readonly lua_rawseti: (state: number, index: number, position: bigint) => void;
  readonly lua_rawlen: (state: number, index: number) => bigint;
}

// Node's types leave this global to the DOM library.
declare const WebAssembly: {
  compile(bytes: Uint8Array): Promise<object>;
  Module: { new (bytes: Uint8Array): object; imports(module: object): { module: string; name: string }[] };
  Instance: new (module: object, imports: object) => { readonly exports: unknown };
};

let compiled: Promise<object> | undefined;

/** wasmoon's build of Lua 5.4, without its JavaScript, which checks assertions on every call. */
export function compileLuaModule(): Promise<object> {
  const path = createRequire(import.meta.url).resolve("wasmoon/dist/glue.wasm");
  return (compiled ??= readFile(path).then((bytes) => WebAssembly.compile(bytes)));
}

/**
 * The instance gets `longjmp` and memory up to `heapBytes`; every other import, files and exit among them, throws.
 * Capping the memory itself costs nothing per allocation: `malloc` fails, and Lua collects and tries once more.
 */
export function instantiate(module: object, heapBytes: number, onGrown: () => void): LuaExports {
  const imports: Record<string, Record<string, unknown>> = {};
  for (const { module: group, name } of WebAssembly.Module.imports(module)) {
    (imports[group] ??= {})[name] = () => {
      // Only a panic gets here: memory ran out with no protected call to return to.
      throw new RangeError(`Lua called ${name}`);
    };
  }
  imports.wasi_snapshot_preview1 = { ...imports.wasi_snapshot_preview1, environ_sizes_get: () => ENOSYS };
  const callees: Callback[] = [];
  imports.env = {
    ...imports.env,
    // Lua seeds its string hashes from the time.
    emscripten_date_now: () => 0,
    _emscripten_get_now_is_monotonic: () => 1,
    _emscripten_throw_longjmp() {
      // eslint-disable-next-line @typescript-eslint/only-throw-error -- a jump, which needs no stack trace
      throw LONGJMP;
    },
    invoke_vii(callee: number, first: number, second: number) {
      const stack = stackSave();
      try {
        (callees[callee] ??= exports.__indirect_function_table.get(callee))(first, second);
      } catch (error) {
        if (error !== LONGJMP) throw error;
        exports.stackRestore(stack);
        exports.setThrew(1, 0);
      }
    },
    emscripten_resize_heap(wanted: number) {
      const [needed, size] = [wanted >>> 0, exports.memory.buffer.byteLength];
      if (needed > heapBytes) return 0;
      exports.memory.grow(Math.ceil((Math.min(heapBytes, Math.max(needed, size * 2)) - size) / PAGE_BYTES));
      onGrown();
      return 1;
    },
  };
  const exports = new WebAssembly.Instance(module, imports).exports as LuaExports;
  const { stackSave } = exports;
  exports.emscripten_stack_init();
  exports.__wasm_call_ctors();
  return exports;
}

const I32 = 0x7f;
const SIGNATURES = { lua_CFunction: [1, I32, 1, I32], lua_Hook: [2, I32, I32, 0] };

/** A C function pointer to JavaScript. A table takes only wasm functions, so a tiny module re-exports it as one. */
export function functionPointer(exports: LuaExports, type: keyof typeof SIGNATURES, body: Callback): number {
  const section = (id: number, ...content: number[]): number[] => [id, content.length + 1, 1, ...content];
  const f = [1, "f".charCodeAt(0)];
  const module = new WebAssembly.Module(
    Uint8Array.from([
      ...Buffer.from("\0asm\x01\0\0\0"),
      ...section(1, 0x60, ...SIGNATURES[type]), // (type (func …))
      ...section(2, ...f, ...f, 0, 0), // (import "f" "f" (func (type 0)))
      ...section(7, ...f, 0, 0), // (export "f" (func 0))
    ]),
  );
  const wrapper = new WebAssembly.Instance(module, { f: { f: body } }).exports as { f: Callback };
  const pointer = exports.__indirect_function_table.grow(1);
  exports.__indirect_function_table.set(pointer, wrapper.f);
  return pointer;
}
