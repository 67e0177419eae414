import { quote } from "../../model/quote.js";
import { suggestion } from "../../model/spelling.js";
import { type Span, SqlFault } from "../fault.js";
import type { Name, OptionSyntax, OptionValue, SelectorSyntax } from "../parse/syntax.js";
import type { Selector } from "./statements.js";

const UNITS: Readonly<Record<string, number>> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const PARTS = ["key", "value", "header", "timestamp"] as const;

/** PranaDB's sinks have two spellings of these. */
const SYNONYMS = new Map([
  ["injectors", "fieldinjectors"],
  ["emitafter", "delay"],
]);

/** The `with (…)` of one statement. */
export class Options<Key extends string> {
  readonly #given = new Map<string, OptionSyntax>();
  readonly #owner: Name;

  constructor(owner: Name, given: readonly OptionSyntax[], known: readonly Key[]) {
    this.#owner = owner;
    for (const option of given) {
      const { text, written, at } = option.name;
      const key = SYNONYMS.get(text) ?? text;
      if (text === "initialstate")
        throw new SqlFault(at, "initialstate is not supported. Put the first rows on the source's topic.");
      if (!known.some((name) => name === key))
        throw new SqlFault(at, `This statement has no option ${quote(written)}.${suggestion(text, known)}`);
      if (this.#given.has(key)) throw new SqlFault(at, `${key} is given twice.`);
      this.#given.set(key, option);
    }
  }

  /** The option's value, or else the statement's name. */
  at(key: Key): Span {
    return this.#given.get(key)?.value.at ?? this.#owner.at;
  }

  fault(key: Key, message: string): SqlFault {
    return new SqlFault(this.at(key), `${this.#given.get(key)?.name.text ?? key} ${message}`);
  }

  text(key: Key): string | undefined {
    return this.#value(key, "text", "text in quotes")?.value;
  }

  count(key: Key, most: number): number | undefined {
    const rule = `a whole number from 1 to ${most}`;
    const digits = this.#value(key, "number", rule)?.digits;
    if (digits === undefined) return undefined;
    if (/^\d+$/.test(digits) && Number(digits) >= 1 && Number(digits) <= most) return Number(digits);
    throw this.fault(key, `must be ${rule}.`);
  }

  /** In milliseconds. It may have several parts, as `1h30m` has. */
  duration(key: Key, mostDays: number): number | undefined {
    const given = this.text(key);
    if (given === undefined) return undefined;
    let ms = 0;
    const rest = given.replace(/(\d+(?:\.\d+)?) ?(ms|[smhd])/g, (_, amount: string, unit: string) => {
      ms += Number(amount) * (UNITS[unit] ?? NaN);
      return "";
    });
    if (given !== "" && rest === "" && ms <= mostDays * 86_400_000) return Math.round(ms);
    throw this.fault(key, `must be a duration such as "250ms", "5s" or "7d", of at most ${mostDays}d.`);
  }

  selectors(key: Key): readonly SelectorSyntax[] | undefined {
    return this.#value(key, "selectors", "a list in brackets")?.selectors;
  }

  #value<Kind extends OptionValue["kind"]>(key: Key, kind: Kind, rule: string) {
    const value = this.#given.get(key)?.value;
    if (value !== undefined && value.kind !== kind) throw this.fault(key, `must be ${rule}.`);
    return value as Extract<OptionValue, { kind: Kind }> | undefined;
  }
}

export function retentionOf(
  options: Pick<Options<"retentiontime">, "duration" | "fault">,
): number | undefined {
  const ms = options.duration("retentiontime", 36_500);
  if (ms === 0) throw options.fault("retentiontime", "must be more than zero.");
  return ms;
}

/** `brokers` are those that are configured. Where they are not known, any name passes. */
export function connectionOf(
  options: Pick<Options<"topicname" | "brokername">, "text" | "fault">,
  brokers: readonly string[] | undefined,
): { topic: string; broker: string | undefined } {
  const [topic, broker] = [options.text("topicname"), options.text("brokername")];
  if (topic === undefined) throw options.fault("topicname", 'is missing. Add with (topicname = "…").');
  if (!/^(?!\.\.?$)[\w.-]{1,245}$/.test(topic))
    throw options.fault("topicname", "must be 1 to 245 letters, digits, dots, dashes or underscores.");
  // With none configured, statements that name one run on the Store's Log.
  if (broker !== undefined && brokers?.length && !brokers.includes(broker))
    throw options.fault("brokername", `names none of sql.brokers.${suggestion(broker, brokers)}`);
  return { topic, broker };
}

export function checkSelector({ meta, path, at }: SelectorSyntax): Selector {
  const part = PARTS.find((name) => name === (meta ?? "value"));
  if (part === undefined)
    throw new SqlFault(at, `A record has no meta(${quote(meta ?? "")}).${suggestion(meta ?? "", PARTS)}`);
  if (part === "timestamp" && path.length > 0) throw new SqlFault(at, "A record's timestamp has no fields.");
  if (part === "header" && typeof path[0] !== "string")
    throw new SqlFault(at, 'Name the header, as in meta("header").origin.');
  if (path.length > 32) throw new SqlFault(at, "A selector has at most 32 steps.");
  return { part, path };
}

/** Names that a Store keeps for itself, or that search would take for a path. */
export function checkColumnName({ text, at }: Pick<Name, "text" | "at">, taken: readonly string[]): void {
  if (taken.includes(text))
    throw new SqlFault(at, `There are two columns named ${quote(text)}. Give one another name.`);
  if (/^$|^_id$|^__|^\$|[.\p{Cc}]/u.test(text))
    throw new SqlFault(
      at,
      "A column's name is not empty or _id, starts with neither __ nor $, and has no dot.",
    );
}
