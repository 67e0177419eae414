import { Failure, invalid } from "../model/failure.js";
import { quote } from "../model/quote.js";
import type { Arguments } from "./bridge/arguments.js";
import { Inputs } from "./bridge/inputs.js";
import { Slot } from "./bridge/slots.js";
import type * as Lua from "./engines/engine.js";
import type { Job } from "./job.js";
import { TIMEOUT_ATTEMPTS } from "./limits.js";
import type { RouteBatch, RouteResults } from "./routing.js";
import { Interruption } from "./sandbox/budget.js";
import { type Call, RESULT, type Sandbox } from "./sandbox/sandbox.js";
import { withSubject } from "./sandbox/script-error.js";

/** Checking and converting an operation takes time that is not the script's. Each this many earn the limit again. */
const SENDS_PER_TIME_LIMIT = 500;
const NO_CONTEXT = invalid("a route has no ctx; it sends with out.send");

/** A route moves values about freely, so text is text if the record holds it as such anywhere. */
class RecordInputs extends Inputs {
  override incomingHasString(_path: readonly string[], text: string): boolean {
    return this.current?.includes(text) ?? false;
  }
}

/** A source's script over a batch of records. A step is one record, and one that fails has sent nothing. */
export class RouteJob implements Job, Call<boolean> {
  position = 0;
  readonly script: string;
  readonly #batch: RouteBatch;
  readonly #resolve: (results: RouteResults) => void;
  readonly #ends: number[] = [];
  readonly #verdicts: (boolean | Failure | undefined)[] = [];
  #isFull = false;
  #starved: Failure | undefined;
  /** Of the record at `position`: how often the clock has stopped it, and the most that it had sent by then. */
  #stops = { position: -1, count: 0, sent: 0 };

  constructor(batch: RouteBatch, resolve: (results: RouteResults) => void) {
    this.#batch = batch;
    this.#resolve = resolve;
    this.script = batch.script.program.source;
  }

  get isDone(): boolean {
    return this.position === this.#batch.inputs.length || this.#isFull || this.#starved !== undefined;
  }

  get inputBytes(): number {
    return this.#batch.inputs[this.position]?.document.length ?? 0;
  }

  get timeLimits(): number {
    const sent = this.#stops.position === this.position ? this.#stops.sent : 0;
    return this.#batch.timeLimits + Math.floor(sent / SENDS_PER_TIME_LIMIT);
  }

  step(sandbox: Sandbox): Interruption | undefined {
    const { inputs, outbox, rules } = this.#batch;
    const input = inputs[this.position];
    outbox.beginAt(this.#sentBefore);
    this.#isFull = outbox.isFull;
    if (this.#isFull) return undefined;
    const outcome =
      input &&
      sandbox.execute(this.script, new RecordInputs(rules, input.document, undefined, input.timeMs), this);
    if (outcome instanceof Interruption) return outcome;
    this.#conclude(outcome);
    return undefined;
  }

  pause(): void {
    this.#batch.onTurn?.();
  }

  timeOut(failure: Failure, starved: boolean): void {
    const { position } = this;
    if (starved) return void (this.#starved = this.#blamed(failure));
    const before = this.#stops.position === position ? this.#stops : { count: 0, sent: 0 };
    const sent = Math.max(before.sent, this.#batch.outbox.count - this.#sentBefore);
    this.#stops = { position, count: before.count + 1, sent };
    if (this.#stops.count === TIMEOUT_ATTEMPTS) this.#conclude(failure);
  }

  settle(): void {
    this.#batch.outbox.beginAt(this.#sentBefore);
    this.#ends.length = this.position;
    this.#resolve({ ends: this.#ends, verdicts: this.#verdicts, starved: this.#starved });
  }

  pushSecond(lua: Lua.Engine): void {
    lua.recall(Slot.out);
  }

  readResult({ lua }: Sandbox): boolean {
    return this.#batch.script.kind === "where" && lua.toBoolean(RESULT);
  }

  answer(call: string, _lua: Lua.Engine, given: Arguments): number | Failure {
    return call === "out.send" ? (this.#batch.outbox.add(given.operation()) ?? 0) : NO_CONTEXT;
  }

  get #sentBefore(): number {
    return this.position === 0 ? 0 : (this.#ends[this.position - 1] ?? 0);
  }

  #conclude(outcome: boolean | Failure | undefined): void {
    const failed = outcome instanceof Failure;
    this.#verdicts[this.position] = failed ? this.#blamed(outcome) : outcome;
    this.#ends[this.position] = failed ? this.#sentBefore : this.#batch.outbox.count;
    this.position++;
  }

  #blamed(failure: Failure): Failure {
    const { kind, program } = this.#batch.script;
    return withSubject(kind === "where" ? "The where expression" : `Route ${quote(program.name)}`, failure);
  }
}
