import { isUtf8 } from "node:buffer";
import { BadInput } from "../../model/codec/bad-input.js";
import type { ByteWriter } from "../../model/codec/byte-writer.js";
import type { Dialect } from "../../model/document.js";
import { Failure, invalid, tooLarge } from "../../model/failure.js";
import { Arguments } from "../bridge/arguments.js";
import type { Inputs } from "../bridge/inputs.js";
import { NumberPatcher } from "../bridge/number-patcher.js";
import type { Origin } from "../bridge/origin.js";
import { PLAIN_CALLS } from "../bridge/plain-calls.js";
import { ResultWriter, type WriterHost } from "../bridge/result-writer.js";
import { KEPT_SLOT, Slot } from "../bridge/slots.js";
import { TableLoader } from "../bridge/table-loader.js";
import { wideIntegerIn } from "../bridge/wide-integers.js";
import * as Lua from "../engines/engine.js";
import { LibraryHost } from "../library/library-host.js";
import type { LuaLimits, LuaValues } from "../limits.js";
import { Budget, Interruption, type Mode, NEEDS_WATCHDOG, OVERRAN, STACK_OVERFLOW } from "./budget.js";
import { type CacheCounts, ProgramCache } from "./program-cache.js";
import { runPrelude } from "./run-prelude.js";
import { crashed, describeError, MESSAGE_BYTES, NO_FUNCTION, withSubject } from "./script-error.js";
import { lowerCase, upperCase } from "./letter-case.js";

/** The stack of a state at rest holds only its message handler. An execution's results follow. */
const HANDLER = 1;
export const RESULT = 2;
/** Work on more than this is not left to run without the watchdog. */
const UNGUARDED_BYTES = 256 * 1024;
/** A check cannot wait its turn, so a request full of endless chunks gets only one part in this many of the time. */
const CHECK_TIME_SHARE = 20;

/** What one kind of execution passes in and takes out. */
export interface Call<Result> {
  /** Pushes what follows `current`. */
  pushSecond(lua: Lua.Engine, loader: TableLoader, inputs: Inputs): void;
  /** The results are on the stack from `RESULT`. It may throw BadInput. */
  readResult(sandbox: Sandbox, inputs: Inputs, current: Origin | undefined): Result | Failure;
  /** A call of the script's to the host, such as `ctx.send`. Gives how many results it has pushed. It may throw BadInput. */
  answer?(call: string, lua: Lua.Engine, given: Arguments, inputs: Inputs): number | Failure;
}

/** One Lua state, and the executions on it. Its failures are the rest of a sentence about the program. */
export class Sandbox implements WriterHost {
  readonly lua: Lua.Engine;
  readonly counts: CacheCounts & { executions: number; limitsHit: number; resets: number } = {
    hits: 0,
    misses: 0,
    executions: 0,
    limitsHit: 0,
    resets: 0,
  };
  readonly values: LuaValues;
  readonly library: LibraryHost;
  cache: ProgramCache;
  readonly #limits: LuaLimits;
  readonly #loader: TableLoader;
  readonly #budget: Budget;
  readonly #patcher: NumberPatcher;
  /** Set once this execution has patched its document: the origins of the tables that stay in use. */
  #patched: Origin[] | undefined;
  /** The last execution patched its document, whose table is in `KEPT_SLOT`. */
  #kept: { readonly call: unknown; readonly document: Origin | undefined } | undefined;
  #inputs: Inputs | undefined;
  #running: Call<unknown> | undefined;
  /** Why the execution must end. No `pcall` outlasts it. */
  #stop: Failure | Interruption | undefined;
  /** Where the script stood when it raised. */
  #line: number | undefined;
  #outOfMemory = false;
  #librariesChanged = false;
  #librariesGuarded = true;
  #checksRestUntilMs = 0;
  /** Nothing has run since the state was made or reset. */
  #isFresh = true;
  #stepStartedFresh = true;

  constructor(createEngine: Lua.EngineFactory, limits: LuaLimits) {
    this.values = limits.values;
    this.#limits = limits;
    this.lua = createEngine({
      heapBytes: limits.heapBytes,
      onCount: () => {
        const stop = this.#stop ?? this.#budget.spend();
        if (stop !== undefined) this.#halt(stop);
      },
      onFault: (failure) => this.#halt(failure),
    });
    this.#budget = new Budget(this.lua, limits.instructions);
    this.#loader = new TableLoader(this.lua);
    this.#patcher = new NumberPatcher(this.lua, this.#loader);
    this.library = new LibraryHost(
      this.lua,
      this.#loader,
      {
        inputs: () => this.#inputs ?? this.#halt(OVERRAN),
        writer: (out, inputs) => this.writer(out, inputs),
        willRead: (bytes) => this.#willRead(bytes),
        halt: (stop) => this.#halt(stop),
      },
      limits.heapBytes,
    );
    const host = { ...this.#loader.hostFunctions, ...this.library.hostFunctions(), ...this.#hostFunctions() };
    this.lua.start(() => runPrelude(this.lua, this.#loader, host));
    this.cache = new ProgramCache(this.lua, limits, this.counts);
  }

  /** Comes before the executions of one step of a job. */
  beginStep(mode: Mode): void {
    this.#budget.mode = mode;
    this.#stepStartedFresh = this.#isFresh;
  }

  /** After a stop from outside, nothing in the state can be trusted. */
  reset(): void {
    this.lua.reset();
    this.#loader.clear();
    this.#kept = undefined;
    this.cache = new ProgramCache(this.lua, this.#limits, this.counts);
    this.#librariesChanged = false;
    this.#librariesGuarded = true;
    this.#isFresh = true;
    this.counts.resets++;
  }

  /** Compiles, and tries the chunk alone. One that cannot be judged at once is left to its first execution. */
  check(script: string, returnsFunction: boolean): Failure | undefined {
    this.beginStep("unguarded");
    try {
      const compiled = this.cache.get(script);
      if (compiled.checked || compiled.slot === undefined || !returnsFunction) return compiled.failure;
      const startedMs = performance.now();
      if (startedMs < this.#checksRestUntilMs) return undefined;
      compiled.checked = true;
      this.#begin(undefined, Slot.start, compiled.slot);
      this.library.begin(compiled.libraries);
      const outcome = this.#call(1) ?? (this.lua.toBoolean(RESULT) ? undefined : invalid(NO_FUNCTION));
      if (outcome instanceof Failure) compiled.failure = outcome;
      else if (outcome === OVERRAN)
        this.#checksRestUntilMs = startedMs + CHECK_TIME_SHARE * (performance.now() - startedMs);
      this.library.end(false);
      this.#end();
      return compiled.failure;
    } catch (error) {
      this.reset();
      return this.#stepStartedFresh ? crashed(error) : this.check(script, returnsFunction);
    }
  }

  execute<Result>(script: string, inputs: Inputs, call: Call<Result>): Result | Failure | Interruption {
    if (this.#budget.mode === "unguarded" && inputs.bytes > UNGUARDED_BYTES) return NEEDS_WATCHDOG;
    let outcome: Result | Failure | Interruption;
    try {
      outcome = this.#execute(script, inputs, call);
      if (!this.#outOfMemory) return outcome;
      outcome = tooLarge(`used more than its limit of ${this.#limits.heapBytes} bytes of memory`);
    } catch (error) {
      outcome = crashed(error);
    }
    this.reset();
    this.counts.limitsHit++;
    // What earlier executions left in the heap must not decide this one.
    return this.#stepStartedFresh && this.#budget.mode === "full" ? outcome : OVERRAN;
  }

  writer(out: ByteWriter, inputs: Inputs): ResultWriter {
    return new ResultWriter(this.lua, this.#loader, this, out, inputs);
  }

  /**
   * Takes the result by overwriting `current`, if only its numbers changed; the caller must own those bytes. Never
   * under the watchdog, which could stop it halfway. Nor when the script left state in the prelude: the next step
   * would find it by way of the kept tables, and a failure to renew it would run this step again, on patched bytes.
   */
  patchInPlace(current: Origin, dialect: Dialect): boolean {
    if (this.#budget.mode === "unguarded" && !this.#librariesChanged)
      this.#patched = this.#patcher.patch(RESULT, current, dialect);
    return this.#patched !== undefined;
  }

  signalAt(index: number): "delete" | "keep" | undefined {
    const { signals } = this.#loader;
    const identity = this.lua.identity(index);
    return identity === signals.delete ? "delete" : identity === signals.keep ? "keep" : undefined;
  }

  checkTime(): void {
    if (this.#budget.isLate()) throw OVERRAN;
  }

  #execute<Result>(script: string, inputs: Inputs, call: Call<Result>): Result | Failure | Interruption {
    const lua = this.lua;
    this.#outOfMemory = false;
    const { slot, libraries, failure } = this.cache.get(script);
    if (slot === undefined) return failure ?? invalid(NO_FUNCTION);
    const tooWide = lua.integerBits === 32 ? wideIntegerIn(inputs) : undefined;
    if (tooWide !== undefined) return tooWide;
    this.#begin(inputs, Slot.run, slot);
    this.library.begin(libraries);
    this.#running = call;
    const current = this.#pushCurrent(inputs.current, call);
    call.pushSecond(lua, this.#loader, inputs);
    let outcome: Result | Failure | Interruption;
    try {
      outcome = this.#call(3) ?? call.readResult(this, inputs, current);
    } catch (error) {
      outcome =
        error instanceof Interruption
          ? error
          : withSubject("returned a bad result.", BadInput.failure(error));
    }
    if (this.#patched !== undefined && this.#kept?.document !== current) {
      lua.remember(KEPT_SLOT);
      this.#kept = { call, document: current };
    }
    this.library.end(!(outcome instanceof Interruption));
    this.#end();
    if (!(outcome instanceof Interruption)) this.counts.executions++;
    return outcome;
  }

  #pushCurrent(bytes: Buffer | undefined, call: unknown): Origin | undefined {
    const kept = this.#kept;
    if (kept?.call === call && bytes !== undefined && kept?.document?.bytes === bytes) {
      this.lua.recall(KEPT_SLOT);
      return kept.document;
    }
    if (bytes !== undefined) return this.#loader.pushDocument(bytes);
    this.lua.pushNil();
    return undefined;
  }

  #begin(inputs: Inputs | undefined, entry: number, chunk: number): void {
    const lua = this.lua;
    const guarded = this.#budget.mode !== "unguarded";
    if (guarded !== this.#librariesGuarded) {
      this.#maintain(Slot.setGuarded, guarded);
      this.#librariesGuarded = guarded;
    }
    this.#inputs = inputs;
    this.#stop = this.#line = this.#patched = undefined;
    this.#isFresh = this.#outOfMemory = false;
    lua.recall(entry);
    lua.recall(chunk);
  }

  /** Undefined when the call returned. */
  #call(argumentCount: number): Failure | Interruption | undefined {
    const lua = this.lua;
    this.#budget.start();
    const status = lua.protectedCall(argumentCount, Lua.ALL_RESULTS, HANDLER);
    const stop = this.#stop;
    if (status === Lua.OK && stop === undefined) return undefined;
    if (status === Lua.OUT_OF_MEMORY) this.#outOfMemory = true;
    if (stop instanceof Interruption) return stop;
    if (this.#outOfMemory) return OVERRAN;
    if (stop !== undefined) {
      if (stop.code === "RESOURCE_EXHAUSTED") this.counts.limitsHit++;
      const { code, message, retryable, grounds } = stop;
      return new Failure(
        code,
        describeError(message, this.#line, grounds ? "refused" : retryable ? "is blocked" : "was stopped"),
        retryable,
        false,
        grounds,
      );
    }
    // fengari reports an exception from JavaScript this way.
    if (status < 0) throw new RangeError("the engine threw");
    const type = lua.type(-1);
    const hasText = type === Lua.STRING || type === Lua.NUMBER;
    const message = hasText ? Lua.toText(lua, -1, MESSAGE_BYTES) : "it raised an error that is not a string";
    return invalid(describeError(message, this.#line, "failed"));
  }

  #end(): void {
    this.lua.setTop(HANDLER);
    this.#loader.clear(this.#patched);
    if (this.#patched === undefined && this.#kept !== undefined) {
      this.#kept = undefined;
      this.lua.pushNil();
      this.lua.remember(KEPT_SLOT);
    }
    this.#inputs = this.#running = undefined;
    if (this.#librariesChanged) this.#maintain(Slot.renew, false);
    this.#librariesChanged = false;
  }

  /** Calls a function of the prelude, outside any budget. */
  #maintain(slot: number, argument: boolean): void {
    this.lua.countInstructions(0);
    this.lua.recall(slot);
    this.lua.pushBoolean(argument);
    this.lua.call(1, 0);
  }

  #willRead(bytes: number): void {
    if (bytes > UNGUARDED_BYTES && this.#budget.mode === "unguarded") this.#halt(NEEDS_WATCHDOG);
  }

  /** A writer that has thrown leaves the tables' origins half changed, so no fault here may be caught by the script. */
  #ask(call: string, base: number): number {
    const inputs = this.#inputs;
    let answer: number | Failure | undefined;
    try {
      answer =
        inputs &&
        this.#running?.answer?.(
          call,
          this.lua,
          new Arguments(this.lua, (out) => this.writer(out, inputs), base),
          inputs,
        );
    } catch (error) {
      if (error instanceof Interruption) this.#halt(error);
      if (!(error instanceof BadInput)) throw error;
      answer = BadInput.failure(error);
    }
    if (typeof answer === "number") return answer;
    const failure = answer ?? invalid("only a Merge's function has it");
    return this.#halt(failure.grounds || failure.retryable ? failure : withSubject(`${call}:`, failure));
  }

  #halt(stop: Failure | Interruption): never {
    this.#stop ??= stop;
    this.lua.pushBoolean(false);
    return this.lua.raise();
  }

  /** What the prelude calls as `host.<name>`, beside those of the loader. */
  #hostFunctions(): Record<string, Lua.HostFunction> {
    const lua = this.lua;
    const effect = (act: () => unknown) => (): number => {
      act();
      return 0;
    };
    const recased = (change: (text: string) => string) => (): number => {
      const { bytes, start, end } = lua.toBytes(1);
      this.#willRead(end - start);
      if (!isUtf8(bytes.subarray(start, end))) return 0;
      Lua.pushText(lua, change(bytes.toString("utf8", start, end)));
      return 1;
    };
    const callWrapped = (): number => {
      const count = lua.top();
      if (!lua.reserve(count + 1)) this.#halt(STACK_OVERFLOW);
      lua.pushCopy(Lua.FIRST_UPVALUE);
      for (let index = 1; index <= count; index++) lua.pushCopy(index);
      lua.call(count, Lua.ALL_RESULTS);
      return lua.top() - count;
    };
    return {
      changed: effect(() => (this.#librariesChanged = true)),
      raised_at: effect(() => (this.#line = lua.toNumber(1))),
      overflowed: effect(() => (this.#stop ??= STACK_OVERFLOW)),
      refund: effect(() => this.#budget.refund(lua.toNumber(1))),
      ask: () => this.#ask(Lua.toText(lua, 1), 1),
      need_watchdog: () => this.#halt(NEEDS_WATCHDOG),
      caught: effect(() => {
        if (lua.toBoolean(1)) this.#outOfMemory = true;
        if (this.#outOfMemory || this.#stop !== undefined) this.#halt(OVERRAN);
      }),
      wrap: () => {
        lua.pushFunction(callWrapped, 1);
        return 1;
      },
      wrap_call: () => {
        const call = Lua.toText(lua, 1);
        const plain = PLAIN_CALLS[call];
        lua.pushFunction(() => {
          const base = plain?.(lua, this.#loader);
          return base === undefined ? callWrapped() : this.#ask(call, base);
        }, 1);
        return 1;
      },
      now: () => {
        Lua.pushText(lua, this.#inputs?.now() ?? this.#halt(OVERRAN));
        return 1;
      },
      upper: recased(upperCase),
      lower: recased(lowerCase),
    };
  }
}
