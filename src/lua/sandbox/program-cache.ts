import { LRUCache } from "lru-cache";
import { type Failure, invalid, tooLarge } from "../../model/failure.js";
import { FIRST_PROGRAM_SLOT } from "../bridge/slots.js";
import { type Engine, OK, OUT_OF_MEMORY, toText } from "../engines/engine.js";
import type { LuaLimits } from "../limits.js";
import { SCRIPT } from "./prelude.js";
import { describeError, MESSAGE_BYTES } from "./script-error.js";

/** The environment arrives as an argument. It shadows the chunk's upvalue, which a script could otherwise replace. */
const HEADER = "local _ENV = ...; ";

interface Compiled {
  /** Where the engine keeps the chunk. None when it does not compile. */
  readonly slot: number | undefined;
  /** Why it cannot run. */
  failure: Failure | undefined;
  /** Its chunk has been tried alone, to see that it returns a function. */
  checked: boolean;
}

export interface CacheCounts {
  hits: number;
  misses: number;
}

/** The compiled programs of one Lua state, by script. It is dropped with that state. */
export class ProgramCache {
  readonly #lua: Engine;
  readonly #limits: LuaLimits;
  readonly #counts: CacheCounts;
  readonly #entries: LRUCache<string, Compiled>;
  readonly #freeSlots: number[] = [];
  #nextSlot = FIRST_PROGRAM_SLOT;
  #latest: { readonly script: string; readonly compiled: Compiled } | undefined;

  constructor(lua: Engine, limits: LuaLimits, counts: CacheCounts) {
    this.#lua = lua;
    this.#limits = limits;
    this.#counts = counts;
    const maxSize = Math.max(limits.cachedBytes, limits.programBytes + 1);
    this.#entries = new LRUCache({
      max: limits.cachedPrograms,
      maxSize,
      sizeCalculation: (_, script) => Math.min(maxSize, script.length + 1),
      dispose: ({ slot }) => {
        if (slot === undefined) return;
        lua.pushNil();
        lua.remember(slot);
        this.#freeSlots.push(slot);
      },
    });
  }

  get programs(): number {
    return this.#entries.size;
  }

  get bytes(): number {
    return this.#entries.calculatedSize;
  }

  get(script: string): Compiled {
    let compiled = this.#latest?.script === script ? this.#latest.compiled : undefined;
    if (compiled !== undefined) {
      this.#counts.hits++;
      return compiled;
    }
    compiled = this.#entries.get(script);
    this.#counts[compiled === undefined ? "misses" : "hits"]++;
    if (compiled === undefined) {
      const { programBytes } = this.#limits;
      if (Buffer.byteLength(script) > programBytes) {
        return {
          slot: undefined,
          failure: tooLarge(`is larger than the limit of ${programBytes} bytes`),
          checked: true,
        };
      }
      compiled = this.#compile(script);
      this.#entries.set(script, compiled);
    }
    this.#latest = { script, compiled };
    return compiled;
  }

  #compile(script: string): Compiled {
    const lua = this.#lua;
    const status = lua.load(Buffer.from(HEADER + script.replace(/^\ufeff/, "")), `=${SCRIPT}`);
    if (status === OUT_OF_MEMORY) throw new RangeError("Lua has no memory left for a program");
    if (status !== OK) {
      const failure = invalid(describeError(toText(lua, -1, MESSAGE_BYTES), undefined, "does not compile"));
      lua.setTop(-2);
      return { slot: undefined, failure, checked: true };
    }
    const slot = this.#freeSlots.pop() ?? this.#nextSlot++;
    lua.remember(slot);
    return { slot, failure: undefined, checked: false };
  }
}
