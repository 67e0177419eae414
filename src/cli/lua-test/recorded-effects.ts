import { ConfiguredEffects, type EffectContext } from "../../actors/effects/effect-rules.js";
import { EventOutput } from "../../actors/effects/output.js";
import type { Config } from "../../config/schema.js";
import { documentToJson } from "../../model/codec/json-writer.js";
import type { Document, DocumentRules } from "../../model/document.js";
import type { Event, Message, Outgoing, Sender, SpeltOperation } from "../../model/effects.js";
import { Failure, invalid } from "../../model/failure.js";
import type { Program } from "../../model/operation.js";
import { quote } from "../../model/quote.js";
import { suggestion } from "../../model/spelling.js";
import { effectLimits } from "../../service/wiring/effects.js";
import { OfflineEnvironment } from "../../testing/offline-environment.js";

/** Checks messages and events as a server does, and remembers each as the program spelt it. */
export class RecordedEffects extends ConfiguredEffects {
  readonly #spelt = new Map<Outgoing, string>();

  /** With no `programs` no configuration was named, and any name of a Store, an output or a program will do. */
  constructor(config: Config, programs: ReadonlyMap<string, Program> | undefined, rules: DocumentRules) {
    super(contextOf(config, programs, rules));
  }

  override message(from: Sender, spelt: SpeltOperation, onFailure: string | undefined): Message | Failure {
    const { uri, program, action = program === undefined ? "upsert" : "merge", document } = spelt;
    const members = JSON.stringify({ uri, action, program, on_failure: onFailure }).slice(0, -1);
    const json = document
      ? `${members},"document":${documentToJson(document, from.rules.dialect)}}`
      : `${members}}`;
    return this.#noted(super.message(from, spelt, onFailure), json);
  }

  override event(from: Sender, output: string, fields: Document): Event | Failure {
    const members = documentToJson(fields, from.rules.dialect).slice(1);
    return this.#noted(
      super.event(from, output, fields),
      `{"output":${JSON.stringify(output)}${members === "}" ? "" : ","}${members}`,
    );
  }

  /** The JSON of those of the items that are of that kind. */
  spelling(items: readonly Outgoing[], kind: "message" | "event"): string[] {
    return items.flatMap((item) => (item[0] === kind ? (this.#spelt.get(item) ?? []) : []));
  }

  #noted<Item extends Outgoing>(item: Item | Failure, json: string): Item | Failure {
    if (!(item instanceof Failure)) this.#spelt.set(item, json);
    return item;
  }
}

function contextOf(
  config: Config,
  programs: ReadonlyMap<string, Program> | undefined,
  rules: DocumentRules,
): EffectContext {
  const maxRecordBytes = config.limits.max_record_bytes;
  const unknown = (kind: string, name: string, known: object): Failure | undefined =>
    programs && !Object.hasOwn(known, name)
      ? invalid(`there is no ${kind} ${quote(name)}.${suggestion(name, Object.keys(known))}`)
      : undefined;
  return {
    limits: effectLimits(config),
    program: (name) => (programs ? programs.get(name) : { name, source: "" }),
    target: (store) =>
      unknown("Store", store, config.stores) ?? { rules, check: () => undefined, maxRecordBytes },
    output(name) {
      const { key_encoding: keyEncoding = "string", value_encoding: valueEncoding = "json" } =
        config.outputs[name] ?? {};
      const topic = { name, partitions: 1, replicationFactor: undefined };
      const options = { log: undefined, topic, maxRecordBytes, environment: new OfflineEnvironment(0) };
      return (
        unknown("output", name, config.outputs) ??
        new EventOutput({ ...options, format: { keyEncoding, valueEncoding } })
      );
    },
  };
}
