import { LRUCache } from "lru-cache";
import { Failure, invalid, tooLarge } from "../../model/failure.js";
import { FIRST_PROGRAM_SLOT } from "../bridge/slots.js";
import { type Engine, OK, OUT_OF_MEMORY, toText } from "../engines/engine.js";
import { libraryFile, linkedLibraries, ownGlobals } from "../library/linking.js";
import type { LuaLimits } from "../limits.js";
import { SCRIPT } from "./prelude.js";
import { describeError, MESSAGE_BYTES } from "./script-error.js";

/** The environment arrives as an argument. It shadows the chunk's upvalue, which a script could otherwise replace. */
const HEADER = "local _ENV = ...; ";

interface Compiled {
  /** Where the engine keeps the chunk. None when it does not compile. */
  readonly slot: number | undefined;
  /** The same for each library that is linked to it. */
  readonly libraries?: ReadonlyMap<string, number>;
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
      dispose: ({ slot, libraries }) => {
        if (slot !== undefined) this.#free([slot, ...(libraries?.values() ?? [])]);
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
    const slot = this.#load(script, SCRIPT);
    if (slot instanceof Failure) return { slot: undefined, failure: slot, checked: true };
    const libraries = new Map<string, number>();
    for (const [name, source] of linkedLibraries(script)) {
      const loaded = this.#load(source, libraryFile(name));
      if (loaded instanceof Failure) {
        this.#free([slot, ...libraries.values()]);
        return { slot: undefined, failure: loaded, checked: true };
      }
      libraries.set(name, loaded);
    }
    return { slot, libraries, failure: undefined, checked: false };
  }

  /** Returns the slot of the chunk. */
  #load(source: string, name: string): number | Failure {
    const lua = this.#lua;
    const locals = ownGlobals(source).map((global) => `local ${global}; `);
    const status = lua.load(
      Buffer.from(HEADER + locals.join("") + source.replace(/^\ufeff/, "")),
      `=${name}`,
    );
    if (status === OUT_OF_MEMORY) throw new RangeError("Lua has no memory left for a program");
    if (status !== OK) {
      const failure = invalid(describeError(toText(lua, -1, MESSAGE_BYTES), undefined, "does not compile"));
      lua.setTop(-2);
      return failure;
    }
    const slot = this.#freeSlots.pop() ?? this.#nextSlot++;
    lua.remember(slot);
    return slot;
  }

  #free(slots: readonly number[]): void {
    for (const slot of slots) {
      this.#lua.pushNil();
      this.#lua.remember(slot);
      this.#freeSlots.push(slot);
    }
  }
}
