import type { Key } from "../model/address.js";
import type { Document, DocumentRules } from "../model/document.js";
import {
  dueBefore,
  LOG_CLOCK,
  type Outgoing,
  outgoingBytes,
  type Sender,
  type Timer,
} from "../model/effects.js";
import { Failure, invalid, unavailable } from "../model/failure.js";
import type { Arguments } from "./bridge/arguments.js";
import { pushKey } from "./bridge/key.js";
import type { ChainCursor } from "./chain-cursor.js";
import { type Engine, pushText } from "./engines/engine.js";
import { ExecutionEffects, refusalOf } from "./execution-effects.js";
import type { ChainOutput, ChainPause, ChainSetting } from "./merger.js";

const NO_SETTING = invalid("this program runs where it can have no effects");
const NO_TIMERS: readonly Timer[] = [];

const MAX_REASON_LENGTH = 400;

/** A time does not fit fengari's integers, and is a whole float there. */
function pushTime(lua: Engine, timeMs: number): void {
  lua[lua.integerBits === 32 ? "pushFloat" : "pushInteger"](Math.floor(timeMs));
}

function blockOf(reason: string): Failure {
  return unavailable(reason.slice(0, MAX_REASON_LENGTH));
}

/** What the executions before some position have done. It is replaced whole, so a stop from outside leaves it sound. */
interface Done {
  readonly count: number;
  readonly bytes: number;
  readonly timers: readonly Timer[];
  readonly touched: boolean;
}

/** The `ctx` of a chain's executions, and the effects of those that succeed. */
export class ChainEffects {
  readonly #key: Key;
  readonly #rules: DocumentRules;
  readonly #setting: ChainSetting | undefined;
  readonly #cursor: ChainCursor;
  readonly #items: Outgoing[] = [];
  #done: Done;
  #running: ExecutionEffects | undefined;

  constructor(key: Key, rules: DocumentRules, setting: ChainSetting | undefined, cursor: ChainCursor) {
    this.#key = key;
    this.#rules = rules;
    this.#setting = setting;
    this.#cursor = cursor;
    this.#done = { count: 0, bytes: 0, timers: setting?.timers ?? NO_TIMERS, touched: false };
  }

  get output(): ChainOutput | undefined {
    const { count, bytes, timers, touched } = this.#done;
    return touched ? { items: this.#items.slice(0, count), bytes, timers } : undefined;
  }

  /** Before each execution. Gives why the chain must pause there, if it must. */
  begin(position: number, timeMs: number): ChainPause | undefined {
    const { bytes, timers } = this.#done;
    this.#running = undefined;
    if (!this.#setting || (bytes === 0 && timers.length === 0)) return undefined;
    const { roomBytes, firesUpToMs } = this.#setting;
    if (bytes > roomBytes) return { position, due: undefined };
    const due = timers.length > 0 && dueBefore(timers, this.#cursor.causeAt(position), timeMs, firesUpToMs);
    return due ? { position, due } : undefined;
  }

  /** Answers the script's call, and gives how many results it has pushed. */
  answer(call: string, position: number, timeMs: number, lua: Engine, given: Arguments): number | Failure {
    const setting = this.#setting;
    if (call === "refuse") return refusalOf(given, this.#rules.dialect);
    if (call === "block") return blockOf(given.text(1) ?? "");
    if (call === "stream_time") return this.#pushStreamTime(lua, position);
    if (call === "replayed") lua.pushBoolean(this.#cursor.causeAt(position).replay !== undefined);
    else if (call === "overtaken") lua.pushBoolean(this.#cursor.causeAt(position).replay === "overtaken");
    else if (call === "time") pushTime(lua, timeMs);
    else if (call === "key") pushKey(lua, this.#key);
    else if (!setting) return NO_SETTING;
    else if (call === "uri") pushText(lua, setting.address.uri);
    else if (setting.effects instanceof Failure) return setting.effects;
    else {
      this.#running ??= new ExecutionEffects(
        this.#senderAt(setting, position, timeMs),
        setting.effects,
        this.#done.timers,
      );
      return this.#running.perform(call, given) ?? 0;
    }
    return 1;
  }

  #pushStreamTime(lua: Engine, position: number): number | Failure {
    const timeMs =
      this.#setting?.streamTime?.(this.#cursor.causeAt(position).source ?? LOG_CLOCK) ?? -Infinity;
    if (timeMs instanceof Failure) return timeMs;
    if (timeMs === -Infinity) lua.pushNil();
    else pushTime(lua, timeMs);
    return 1;
  }

  /** The execution has succeeded. */
  keep(deleted: boolean): void {
    const running = this.#running;
    if (!running && !deleted) return;
    const timers = deleted ? running?.timersAfterDelete : running?.timers;
    this.#add(running?.items ?? [], running?.bytes ?? 0, timers ?? NO_TIMERS);
  }

  /** The execution has failed. True when it was a message whose sender will be told, in place of a dead letter. */
  bounce(position: number, timeMs: number, incoming: Document, failure: Failure): boolean {
    const setting = this.#setting;
    if (!setting || setting.effects instanceof Failure) return false;
    const sender = this.#senderAt(setting, position, timeMs);
    const message =
      sender.cause.onFailure === undefined ? undefined : setting.effects.bounce(sender, incoming, failure);
    if (!message || message instanceof Failure) return false;
    this.#add([message], outgoingBytes(message), this.#done.timers);
    return true;
  }

  #add(items: readonly Outgoing[], bytes: number, timers: readonly Timer[]): void {
    const done = this.#done;
    this.#items.length = done.count;
    this.#items.push(...items);
    this.#done = { count: done.count + items.length, bytes: done.bytes + bytes, timers, touched: true };
  }

  #senderAt({ address }: ChainSetting, position: number, timeMs: number): Sender {
    return { address, rules: this.#rules, timeMs, cause: this.#cursor.causeAt(position) };
  }
}
