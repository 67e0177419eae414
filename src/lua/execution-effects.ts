import { firstElement } from "../model/codec/bson-walker.js";
import { valueToJson } from "../model/codec/json-writer.js";
import { fitsRfc3339 } from "../model/codec/rfc3339.js";
import { prepareMergeInput } from "../model/document-rules.js";
import type { Dialect, Document } from "../model/document.js";
import {
  type EffectRules,
  EXPIRY,
  MAX_EXECUTION_EFFECT_BYTES,
  MAX_TIMER_BYTES,
  nextHop,
  NO_CAUSE,
  type Outgoing,
  outgoingBytes,
  type Sender,
  type Timer,
} from "../model/effects.js";
import { Failure, invalid, tooLarge } from "../model/failure.js";
import type { Arguments } from "./bridge/arguments.js";

const MAX_NAME_LENGTH = 200;
const MAX_DETAILS_LENGTH = 4096;
const EMPTY: Document = Buffer.from([5, 0, 0, 0, 0]);

/** What one execution has asked of `ctx` so far. Nothing outside it changes, so it can simply be dropped. */
export class ExecutionEffects {
  readonly items: Outgoing[] = [];
  bytes = 0;
  /** The document's, as this execution would leave them. */
  timers: readonly Timer[];
  readonly #before: readonly Timer[];
  readonly #sender: Sender;
  readonly #rules: EffectRules;

  constructor(sender: Sender, rules: EffectRules, timers: readonly Timer[]) {
    this.#sender = sender;
    this.#rules = rules;
    this.timers = this.#before = timers;
  }

  /** A delete clears the timers that the execution found, and keeps those that it set. */
  get timersAfterDelete(): readonly Timer[] {
    return this.timers.filter((timer) => !this.#before.includes(timer));
  }

  perform(call: string, given: Arguments): Failure | undefined {
    switch (call) {
      case "send":
        return this.#add(this.#rules.message(this.#sender, given.operation(), given.text(5)));
      case "emit":
        return this.#add(this.#rules.event(this.#sender, given.text(1) ?? "", given.document(2) ?? EMPTY));
      case "set_timer": {
        const name = timerName(given);
        return name instanceof Failure
          ? name
          : this.#set(name, given.number(2), given.text(3), given.document(4) ?? EMPTY);
      }
      case "clear_timer": {
        const name = timerName(given);
        return name instanceof Failure ? name : this.#set(name, undefined);
      }
      default:
        return this.#set(EXPIRY, given.number(1));
    }
  }

  #add(item: Outgoing | Failure): Failure | undefined {
    if (item instanceof Failure) return item;
    const { maxEffects } = this.#rules.limits;
    if (this.items.push(item) > maxEffects)
      return tooLarge(`one execution may send ${maxEffects} messages and events (limits.max_effects)`);
    if ((this.bytes += outgoingBytes(item)) > MAX_EXECUTION_EFFECT_BYTES)
      return tooLarge(
        `the messages and events of one execution may come to ${MAX_EXECUTION_EFFECT_BYTES} bytes`,
      );
    return undefined;
  }

  /** With no time, it only clears. */
  #set(name: string, dueMs: number | undefined, program?: string, document?: Document): Failure | undefined {
    const timers = this.timers.filter((timer) => timer.name !== name);
    if (dueMs !== undefined) {
      const timer = this.#timer(name, Math.ceil(dueMs), program, document);
      if (timer instanceof Failure) return timer;
      const { maxTimers } = this.#rules.limits;
      if (timers.push(timer) > maxTimers)
        return tooLarge(`a document may have ${maxTimers} timers (limits.max_timers)`);
      if (timers.reduce((sum, each) => sum + (each.document?.length ?? 0), 0) > MAX_TIMER_BYTES)
        return tooLarge(`the documents of one document's timers may come to ${MAX_TIMER_BYTES} bytes`);
    }
    this.timers = timers;
    return undefined;
  }

  #timer(
    name: string,
    atMs: number,
    program: string | undefined,
    document: Document | undefined,
  ): Timer | Failure {
    const { address, rules, timeMs, cause: own } = this.#sender;
    if (!(atMs >= 0 && fitsRfc3339(atMs)))
      return invalid(`the time is ${atMs}, but must be milliseconds since 1970, up to the year 9999`);
    const found = program === undefined ? undefined : this.#rules.program(program);
    if (found instanceof Failure) return found;
    const input = document && prepareMergeInput(document, address.key, rules);
    if (input instanceof Failure) return input;
    // A timer that does not move time on could fire for ever, so it counts as a hop.
    const cause = atMs <= timeMs ? nextHop(own, address.uri) : { ...NO_CAUSE, source: own.source };
    return { name, atMs, program, document: input, cause };
  }
}

function timerName(given: Arguments): string | Failure {
  const name = given.text(1) ?? "";
  return name !== EXPIRY && name.length <= MAX_NAME_LENGTH
    ? name
    : invalid(`a timer's name has 1 to ${MAX_NAME_LENGTH} characters`);
}

/** What `ctx.refuse` ends its execution with. */
export function refusalOf(given: Arguments, dialect: Dialect): Failure {
  const reason = given.text(1) ?? "";
  const field = given.field(2, "details");
  const element = field && firstElement(field);
  const text = element && valueToJson(element.bytes, element.type, element.valueStart, dialect);
  if (reason.length > MAX_NAME_LENGTH || (text?.length ?? 0) > MAX_DETAILS_LENGTH)
    return tooLarge(
      `a reason may have ${MAX_NAME_LENGTH} characters, and its details ${MAX_DETAILS_LENGTH} as JSON`,
    );
  const grounds = text === undefined ? { reason } : { reason, details: JSON.parse(text) as unknown };
  return new Failure("PRECONDITION_FAILED", reason, false, false, grounds);
}
