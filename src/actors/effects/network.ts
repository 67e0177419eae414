import type { Log } from "../../mailboxes/log.js";
import { type EffectLimits, type EffectRules } from "../../model/effects.js";
import { Failure, invalid, unavailable } from "../../model/failure.js";
import type { Program } from "../../model/operation.js";
import { quote } from "../../model/quote.js";
import { suggestion } from "../../model/spelling.js";
import type { TimedSource } from "../timers/source-time.js";
import { ConfiguredEffects, type OutputRules, type Receiver } from "./effect-rules.js";
import type { Destination } from "./relay.js";
import { parseLeg } from "./shipment.js";
import type { EffectNetwork, StoreEffects } from "./store-effects.js";

export interface Output extends OutputRules {
  /** Those that this process has appended. */
  readonly events: number;
  /** Why its topic takes no events. It stands until an append succeeds. */
  readonly failure: Failure | undefined;
  /** `own` is the Log of the Store whose events they are, for an output with no brokers of its own. */
  destination(own: Log): Destination;
}

export interface NetworkOptions {
  readonly limits: EffectLimits;
  readonly outputs: ReadonlyMap<string, Output>;
  /** Every configured Store, so that one which this process lacks is told from a mistyped name. */
  readonly stores: readonly string[];
  program(name: string): Program | undefined;
}

/** A Store that can be sent to. */
export interface Member {
  readonly effects: StoreEffects;
  readonly receiver: Receiver;
  readonly log: Log;
  readonly destination: Destination;
}

/** The Stores and outputs of one process that effects can reach. */
export class Network implements EffectNetwork {
  readonly rules: EffectRules;
  readonly sources: TimedSource[] = [];
  readonly #options: NetworkOptions;
  readonly #members = new Map<string, Member>();

  constructor(options: NetworkOptions) {
    this.#options = options;
    this.rules = new ConfiguredEffects({
      limits: options.limits,
      program: (name) => options.program(name),
      target: (store) => this.#members.get(store)?.receiver ?? this.#unreachable(store),
      output: (name) => this.#output(name),
    });
  }

  get outputs(): ReadonlyMap<string, Output> {
    return this.#options.outputs;
  }

  add(member: Member): void {
    this.#members.set(member.effects.name, member);
  }

  of(store: string): StoreEffects | undefined {
    return this.#members.get(store)?.effects;
  }

  /** What the configuration lacks may come back with the next, so a relay waits for it. */
  destination(leg: string, from: string): Destination | Failure {
    const { kind, name } = parseLeg(leg);
    const member = this.#members.get(kind === "store" ? name : from);
    if (!member) return unavailable(`Messages wait, since ${this.#unreachable(name).message}.`);
    if (kind === "store") return member.destination;
    const output = this.#output(name);
    return output instanceof Failure
      ? unavailable(`Events wait, since ${output.message}`)
      : output.destination(member.log);
  }

  #output(name: string): Output | Failure {
    const { outputs } = this.#options;
    return (
      outputs.get(name) ??
      invalid(`there is no output ${quote(name)} under \`outputs\`.${suggestion(name, [...outputs.keys()])}`)
    );
  }

  #unreachable(store: string): Failure {
    const { stores } = this.#options;
    if (!stores.includes(store))
      return invalid(`there is no Store ${quote(store)}.${suggestion(store, stores)}`);
    return invalid(
      `the Store ${quote(store)} takes no messages here: it needs a \`log\` and \`exactly_once\`, and no --store may leave it out`,
    );
  }
}
