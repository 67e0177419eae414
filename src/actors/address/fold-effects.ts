import type { ChainOutput, ChainResult, ChainSetting, MergeChain } from "../../lua/merger.js";
import type { Address } from "../../model/address.js";
import {
  type Agenda,
  type FiledWake,
  NO_AGENDA,
  type RowId,
  SENT_MARK,
  TIMERS_MARK,
} from "../../model/agenda.js";
import type { Document, DocumentRules } from "../../model/document.js";
import {
  type Cause,
  clockOf,
  type Due,
  type EffectRules,
  firstDue,
  type Outgoing,
  outgoingBytes,
  RUN_EFFECT_BYTES,
  type Timer,
} from "../../model/effects.js";
import { Failure, invalid } from "../../model/failure.js";
import { type Mark, type Marks, NO_FAILURES } from "../../model/marks.js";
import { tooManyHops } from "../../model/records/message.js";
import type { Filing } from "../ports/effect-journal.js";

/** For one fold. Each is a turn of Lua's, and what is left waits for the next commit. */
export const MAX_FIRINGS = 5000;
/** A program without these words cannot send, short of spelling them in pieces, which only costs it some order. */
const MAY_SEND = /send|require/;

const IN_OPAQUE = invalid(
  "an opaque transaction can have no effects, since its repeat could not take them back",
);

export interface EffectsContext {
  readonly address: Address;
  readonly rules: DocumentRules;
  readonly nowMs: number;
  readonly scope: string;
  /** Or why this Store has none. */
  readonly effects: EffectRules | Failure;
  readonly maxFirings: number;
  readonly streamTime?: ChainSetting["streamTime"];
}

/** The clock stopped a timer's program because the process is short of CPU. */
export type Starved = NonNullable<ChainResult["timeout"]>;

/** One document's timers during one fold, and what its operations send. */
export class FoldEffects {
  timers: readonly Timer[];
  /** The fold has relied on the marks of effects, so they must be the latest. */
  touched = false;
  fired = 0;
  readonly #context: EffectsContext;
  readonly #before: Agenda;
  readonly #mark: Mark | undefined;
  #wakes: readonly FiledWake[];
  #items: Outgoing[] | undefined;
  #bytes = 0;
  #mustRise = false;

  constructor(marks: Marks, context: EffectsContext) {
    this.#context = context;
    this.#mark = marks.find(isTimersMark);
    this.#before = this.#mark?.agenda ?? NO_AGENDA;
    this.timers = this.#before.timers;
    this.#wakes = this.#before.wakes;
  }

  /** One commit should carry no more. */
  get isFull(): boolean {
    return this.#bytes > RUN_EFFECT_BYTES;
  }

  /** How far timers may fire ahead of a record: not at all, once this fold has fired what it may. */
  get firesUpToMs(): number {
    return this.#mayFire ? this.#context.nowMs : -Infinity;
  }

  get #mayFire(): boolean {
    const { maxFirings, effects } = this.#context;
    return this.fired < maxFirings && !this.isFull && !(effects instanceof Failure);
  }

  setting(isOpaque: boolean, firesUpToMs = this.firesUpToMs): ChainSetting {
    const { address, streamTime } = this.#context;
    const effects = isOpaque ? IN_OPAQUE : this.#context.effects;
    const roomBytes = Math.max(0, RUN_EFFECT_BYTES - this.#bytes);
    return { address, effects, timers: this.timers, roomBytes, firesUpToMs, streamTime };
  }

  absorb(output: ChainOutput | undefined): void {
    if (!output) return;
    this.touched = true;
    this.timers = output.timers;
    this.#items = this.#items ? this.#items.concat(output.items) : output.items;
    this.#bytes += output.bytes;
  }

  clearTimers(): void {
    this.touched = true;
    if (this.timers.length > 0) this.timers = NO_AGENDA.timers;
  }

  /** True when the failed operation was a message whose sender will be told, in place of a dead letter. */
  bounce(
    cause: Cause | undefined,
    timeMs: number,
    document: Document | undefined,
    failure: Failure,
  ): boolean {
    const { address, rules, effects } = this.#context;
    if (cause?.onFailure === undefined || effects instanceof Failure) return false;
    const message = effects.bounce({ address, rules, timeMs, cause }, document, failure);
    if (!(message instanceof Failure)) this.#add(message);
    return !(message instanceof Failure);
  }

  /** The wakes up to then are used up, so timers that remain need another. */
  heard({ clock, upToMs }: Due): void {
    this.touched = true;
    if (this.#wakes.some((wake) => wake.clock === clock && wake.atMs <= upToMs))
      this.#wakes = this.#wakes.filter((wake) => wake.clock !== clock);
  }

  /** Has the marks rise although nothing has changed. A later delete then raises the tombstone's edition. */
  rise(): void {
    this.touched = this.#mustRise = true;
  }

  /** Fires the due timers in order, those that they set included. With `refusal`, the first fails for that cause instead. */
  *fire(
    start: Document | undefined,
    due: Due,
    refusal?: Failure,
  ): Generator<MergeChain, { document: Document | undefined } | Starved, ChainResult> {
    const { address, rules, effects } = this.#context;
    let document = start;
    for (let timer; (timer = firstDue(this.timers, due)) && this.#mayFire && !(effects instanceof Failure);) {
      const { atMs, cause } = timer;
      const fired = timer;
      this.timers = this.timers.filter((other) => other !== fired);
      this.touched = true;
      this.fired++;
      const { maxMessageHops } = effects.limits;
      let failure =
        refusal ??
        (cause.hops > maxMessageHops ? tooManyHops(cause, address.uri, maxMessageHops) : undefined);
      const program = timer.program === undefined ? undefined : effects.program(timer.program);
      if (program instanceof Failure) {
        failure ??= program;
      } else if (!failure && program && timer.document) {
        const steps = [{ program, incoming: timer.document, observedAtMs: atMs, cause }];
        const setting = this.setting(false, -Infinity);
        const result: ChainResult = yield { key: address.key, rules, current: document, steps, setting };
        if (result.timeout?.starved) return result.timeout;
        failure = result.timeout?.failure ?? result.failures?.get(0);
        document = result.document;
        this.absorb(result.output);
      } else if (!failure) {
        document = undefined;
        this.clearTimers();
      }
      if (failure) this.#add(effects.letter({ address, rules, timeMs: atMs, cause }, timer, failure));
      if (refusal) break;
    }
    return { document };
  }

  /** The marks with the timers as they are now, and what the commit must file first. */
  end(marks: Marks): { marks: Marks; filing: Filing | undefined } | undefined {
    if (!this.touched) return undefined;
    const { address, nowMs, scope } = this.#context;
    const { timers } = this;
    const isSame = this.#wakes === this.#before.wakes && sameTimers(timers, this.#before.timers);
    const wakes = isSame ? this.#wakes : this.#neededWakes();
    const items = this.#items;
    const filing = items?.length
      ? { uri: address.uri, after: lastSent(marks, scope), items, bytes: this.#bytes }
      : undefined;
    if (isSame && !this.#mustRise) return filing && { marks, filing };
    const sequence = Number(this.#mark?.sequence ?? 0) + 1;
    const agenda = timers.length > 0 ? { timers, wakes } : undefined;
    const mark = { name: TIMERS_MARK, sequence, rank: 0, atMs: nowMs, failures: NO_FAILURES, agenda };
    return { marks: [...marks.filter((other) => !isTimersMark(other)), mark], filing };
  }

  /** A timer that moves later keeps its wake, and so costs no row. */
  #neededWakes(): FiledWake[] {
    return [...new Set(this.timers.map(clockOf))].map((clock) => {
      const timers = this.timers.filter((timer) => clockOf(timer) === clock);
      const atMs = Math.min(...timers.map((timer) => timer.atMs));
      const sends = timers.some((timer) => this.#maySend(timer));
      const filed = this.#wakes.find((wake) => wake.clock === clock);
      if (filed && filed.atMs <= atMs && (filed.sends || !sends)) return filed;
      this.#add(["wake", clock, atMs, sends]);
      return { clock, atMs, sends };
    });
  }

  #maySend({ program: name }: Timer): boolean {
    const { effects } = this.#context;
    const program = name === undefined || effects instanceof Failure ? undefined : effects.program(name);
    return program !== undefined && (program instanceof Failure || MAY_SEND.test(program.source));
  }

  #add(item: Outgoing): void {
    (this.#items ??= []).push(item);
    this.#bytes += outgoingBytes(item);
    this.touched = true;
  }
}

function isTimersMark({ name }: Mark): boolean {
  return name === TIMERS_MARK;
}

function sameTimers(some: readonly Timer[], others: readonly Timer[]): boolean {
  return some.length === others.length && some.every((timer, index) => timer === others[index]);
}

export function timersIn(marks: Marks): readonly Timer[] {
  return (marks.find(isTimersMark)?.agenda ?? NO_AGENDA).timers;
}

export function lastSent(marks: Marks, scope: string): RowId | undefined {
  const mark = marks.find(({ name }) => name === SENT_MARK + scope);
  return mark && { stamp: Number(mark.sequence), nonce: mark.rank };
}

export function withSent(marks: Marks, scope: string, { stamp, nonce }: RowId, atMs: number): Marks {
  const name = SENT_MARK + scope;
  return [
    ...marks.filter((mark) => mark.name !== name),
    { name, sequence: stamp, rank: nonce, atMs, failures: NO_FAILURES },
  ];
}
