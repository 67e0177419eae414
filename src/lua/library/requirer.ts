import { quote } from "../../model/quote.js";
import { LibrarySlot } from "../bridge/slots.js";
import * as Lua from "../engines/engine.js";
import { libraryFile } from "./linking.js";
import { Misuse } from "./misuse.js";
import type { Values } from "./values.js";

/** `require`. A library's chunk runs once in each execution that asks for it, so nothing in it outlives one. */
export class Requirer {
  readonly #values: Values;
  /** Where the engine keeps each chunk that is linked to the running program. */
  #chunks: ReadonlyMap<string, number> | undefined;
  /** The names whose chunks are running, outermost first. Undefined until this execution requires one. */
  #loading: string[] | undefined;

  constructor(values: Values) {
    this.#values = values;
  }

  begin(chunks: ReadonlyMap<string, number> | undefined): void {
    this.#chunks = chunks;
    this.#loading = undefined;
  }

  end(): void {
    if (this.#loading === undefined) return;
    this.#values.lua.pushNil();
    this.#values.lua.remember(LibrarySlot.required);
  }

  /** Its upvalue is a Lua function that returns the globals. */
  readonly require: Lua.HostFunction = () => {
    const { lua } = this.#values;
    const name = this.#values.text(1, "the name");
    const chunk = this.#chunks?.get(name);
    if (chunk === undefined) {
      throw new Misuse(
        `${quote(name)} is not linked to this program: ${libraryFile(name)} must be in the programs folder, and be named in quotes after require`,
      );
    }
    if (this.#loading === undefined) {
      this.#loading = [];
      lua.pushTable(0, 1);
      lua.remember(LibrarySlot.required);
    }
    lua.setTop(1);
    lua.recall(LibrarySlot.required);
    if (lua.rawGetItem(2, chunk) !== Lua.NIL) return 1;
    this.#run(name, chunk, this.#loading);
    // As in Lua, a library that returns nothing gives true.
    if (lua.type(-1) === Lua.NIL) lua.pushBoolean(true);
    lua.pushCopy(-1);
    lua.rawSetItem(2, chunk);
    return 1;
  };

  #run(name: string, chunk: number, loading: string[]): void {
    const { lua } = this.#values;
    if (loading.includes(name))
      throw new Misuse(`a cycle: ${[...loading.slice(loading.indexOf(name)), name].join(" requires ")}`);
    loading.push(name);
    try {
      lua.recall(chunk);
      lua.pushCopy(Lua.FIRST_UPVALUE);
      lua.call(0, 1);
      lua.call(1, 1);
    } finally {
      loading.pop();
    }
  }
}
