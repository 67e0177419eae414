import type { Key } from "../model/address.js";
import { tooBig } from "../model/codec/bad-input.js";
import * as Bson from "../model/codec/bson-types.js";
import { findElement, int32At } from "../model/codec/bson-walker.js";
import { ByteWriter, copyOf } from "../model/codec/byte-writer.js";
import { reused } from "../model/codec/reused.js";
import { checkMergeResult } from "../model/document-rules.js";
import { writeIdElement } from "../model/document-id.js";
import type { DocumentRules } from "../model/document.js";
import { Failure, invalid } from "../model/failure.js";
import type { Program } from "../model/operation.js";
import { quote } from "../model/quote.js";
import type { Arguments } from "./bridge/arguments.js";
import { Inputs } from "./bridge/inputs.js";
import type { Origin } from "./bridge/origin.js";
import type { TableLoader } from "./bridge/table-loader.js";
import { ChainCursor } from "./chain-cursor.js";
import { ChainEffects } from "./chain-effects.js";
import * as Lua from "./engines/engine.js";
import type { Job } from "./job.js";
import { type ChainResult, executionsIn, type MergeChain } from "./merger.js";
import { Interruption } from "./sandbox/budget.js";
import { type Call, RESULT, type Sandbox } from "./sandbox/sandbox.js";
import { withSubject } from "./sandbox/script-error.js";

const BUFFER_BYTES = 16 * 1024;
/** A step reads its document from one and writes to another, so a failed step has changed nothing. */
const [EVEN, ODD] = [reused(new ByteWriter(BUFFER_BYTES)), reused(new ByteWriter(BUFFER_BYTES))];
const DRAFT = reused(new ByteWriter(BUFFER_BYTES));
/** The name `_id` and its terminator, read as an int32. */
const ID_NAME = Buffer.from("_id\0").readInt32LE();

const LUA_TYPES: Readonly<Record<number, string>> = {
  [Lua.NIL]: "nil",
  [Lua.BOOLEAN]: "a boolean",
  [Lua.NUMBER]: "a number",
  [Lua.STRING]: "a string",
};

/** The new document, or `sluice.DELETE` or `sluice.KEEP`. */
type Outcome = Buffer | "delete" | "keep";

export function blame(program: Program, failure: Failure): Failure {
  return withSubject(`Lua program ${quote(program.name)}`, failure);
}

/** A chain of Merges. Each step ends in the bytes that would be stored, and the next starts from those alone. */
export class MergeJob implements Job, Call<Outcome> {
  position: number;
  readonly #chain: MergeChain;
  readonly #cursor: ChainCursor;
  readonly #executions: number;
  readonly #effects: ChainEffects;
  readonly #resolve: (result: ChainResult) => void;
  #document: Buffer | undefined;
  /** `#document` is one of the shared buffers, and longer than the document. */
  #isBorrowed = false;
  #triesPatching = true;
  #triesSumming = true;
  #addedId: true | undefined;
  /** The same of the running step's result, which may yet fail. */
  #addsId: true | undefined;
  #failures: Map<number, Failure> | undefined;
  #timeout: ChainResult["timeout"];
  #pause: ChainResult["pause"];

  constructor(chain: MergeChain, resolve: (result: ChainResult) => void) {
    this.#chain = chain;
    this.#cursor = new ChainCursor(chain.steps);
    this.#executions = executionsIn(chain.steps);
    this.#effects = new ChainEffects(chain.key, chain.rules, chain.setting, this.#cursor);
    this.position = chain.from ?? 0;
    this.#resolve = resolve;
    this.#document = chain.current;
  }

  get isDone(): boolean {
    return this.position === this.#executions || this.#timeout !== undefined || this.#pause !== undefined;
  }

  get script(): string {
    return this.#cursor.at(this.position)?.program.source ?? "";
  }

  get inputBytes(): number {
    const incoming = this.#cursor.at(this.position)?.incoming;
    return (this.#document ? int32At(this.#document, 0) : 0) + (incoming?.length ?? 0);
  }

  step(sandbox: Sandbox): Interruption | undefined {
    const step = this.#cursor.summedAt(this.position, this.#triesSumming);
    if (step === undefined) return undefined;
    this.#pause = this.#effects.begin(this.position, step.observedAtMs);
    if (this.#pause) return undefined;
    const inputs = new Inputs(
      this.#chain.rules,
      this.#document,
      step.incoming,
      step.observedAtMs,
      step.observedAtText,
    );
    const outcome = sandbox.execute(step.program.source, inputs, this);
    if (outcome instanceof Interruption) return outcome;
    if (outcome instanceof Failure) {
      // The fault is one Merge's, so they are run again one by one.
      if (this.#cursor.span > 1) return void (this.#triesSumming = false);
      if (outcome.retryable || step.program.mustApply) return void this.timeOut(outcome, true);
      const failure = blame(step.program, outcome);
      if (!this.#effects.bounce(this.position, step.observedAtMs, step.incoming, failure))
        (this.#failures ??= new Map()).set(this.position, failure);
    } else {
      this.#effects.keep(outcome === "delete");
      if (outcome !== "keep") {
        this.#document = outcome === "delete" ? undefined : outcome;
        this.#isBorrowed = outcome !== "delete";
        this.#addedId = this.#addsId;
      }
    }
    this.position += this.#cursor.span;
    return undefined;
  }

  pause(): void {
    if (!this.#isBorrowed || this.#document === undefined) return;
    this.#document = copyOf(this.#document, 0, int32At(this.#document, 0));
    this.#isBorrowed = false;
  }

  timeOut(failure: Failure, starved: boolean): void {
    const step = this.#cursor.at(this.position);
    if (step === undefined) return;
    const waits = starved || step.program.mustApply === true;
    this.#timeout = { index: this.position, failure: blame(step.program, failure), starved: waits };
  }

  settle(): void {
    const { output } = this.#effects;
    this.#resolve({
      document: this.#document,
      addedId: this.#addedId,
      failures: this.#failures,
      timeout: this.#timeout,
      output,
      pause: this.#pause,
    });
  }

  answer(call: string, lua: Lua.Engine, given: Arguments, inputs: Inputs): number | Failure {
    return this.#effects.answer(call, this.position, inputs.observedAtMs, lua, given);
  }

  pushSecond(lua: Lua.Engine, loader: TableLoader, { incoming }: Inputs): void {
    if (incoming === undefined) lua.pushNil();
    else loader.pushDocument(incoming);
  }

  readResult(sandbox: Sandbox, inputs: Inputs, current: Origin | undefined): Outcome | Failure {
    const { lua } = sandbox;
    const { key, rules } = this.#chain;
    const count = lua.top() - RESULT + 1;
    if (count !== 1) return notAnObject(count === 0 ? "nothing" : `${count} values`);
    const luaType = lua.type(RESULT);
    if (luaType !== Lua.TABLE) return notAnObject(LUA_TYPES[luaType] ?? "a function");
    const signal = sandbox.signalAt(RESULT);
    if (signal) return signal;

    this.#addsId = undefined;
    if (this.#isBorrowed && this.#triesPatching && current !== undefined) {
      this.#triesPatching = sandbox.patchInPlace(current, rules.dialect);
      if (this.#triesPatching) return current.bytes;
    }
    const out = EVEN.bytes === inputs.current ? ODD : EVEN;
    out.reset();
    const writer = sandbox.writer(out, inputs);
    const type = writer.document(RESULT, current);
    if (type !== Bson.OBJECT)
      return notAnObject(type === Bson.ARRAY ? "an array" : `a BSON ${Bson.typeName(type) ?? ""}`);
    if (writer.rootChanged || (rules.dialect === "bson" && !startsWithId(out))) {
      if (rules.dialect === "bson" && !findElement(out.bytes, "_id")) this.#addsId = true;
      const failure = obeyRules(out, inputs.current, key, rules);
      if (failure !== undefined) return withSubject("returned a bad result.", failure);
    }
    if (out.length > rules.maxBytes) throw tooBig(rules.maxBytes);
    return out.bytes;
  }
}

function startsWithId({ bytes, length }: ByteWriter): boolean {
  return length > 9 && int32At(bytes, 5) === ID_NAME;
}

function notAnObject(found: string): Failure {
  return invalid(`must return one object, but returned ${found}`);
}

/** Checks the top-level fields, and in BSON puts `_id` first. One that is stored keeps its form, since it cannot change. */
function obeyRules(
  out: ByteWriter,
  current: Buffer | undefined,
  key: Key,
  rules: DocumentRules,
): Failure | undefined {
  const result = checkMergeResult(out.bytes.subarray(0, out.length), key, rules);
  if (result instanceof Failure) return result;
  if (result.length < out.length) out.length = result.copy(out.bytes);
  if (rules.dialect === "json") return undefined;
  const stored = current && findElement(current, "_id");
  const given = findElement(out.bytes, "_id");
  if (given?.start === 4 && stored?.bytes.compare(out.bytes, 4, given.end, stored.start, stored.end) === 0)
    return undefined;
  DRAFT.reset();
  DRAFT.copy(out.bytes, 4, given?.start ?? out.length - 1);
  if (given !== undefined) DRAFT.copy(out.bytes, given.end, out.length - 1);
  out.length = 4;
  if (stored === undefined) writeIdElement(out, key);
  else out.copy(stored.bytes, stored.start, stored.end);
  out.copy(DRAFT.bytes, 0, DRAFT.length);
  out.close(0);
  return undefined;
}
