import { KEY_ENCODINGS, parseInjectors, VALUE_ENCODINGS } from "../../actors/feeds/injectors.js";
import { formatOfEncoding } from "../../actors/sources/formats/catalog.js";
import { Failure } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import { suggestion } from "../../model/spelling.js";
import { SqlFault } from "../fault.js";
import type { QuerySyntax, SelectorSyntax } from "../parse/syntax.js";
import type { Surroundings } from "./check-select.js";
import { checkQuery } from "./check-view.js";
import { asText } from "./conversions.js";
import { call } from "./expression.js";
import { checkSelector, connectionOf, Options } from "./options.js";
import { type Column, isStream, type Select, type Sink } from "./statements.js";
import { spellType, type SqlType, TEXT } from "./types.js";

const OPTIONS = [
  "brokername",
  "topicname",
  "keyencoding",
  "valueencoding",
  "headerencoding",
  "fieldinjectors",
  "delay",
  "numpartitions",
  "maxbufferedmessages",
  "watch",
  "properties",
] as const;

type SinkOptions = Options<(typeof OPTIONS)[number]>;

/** A feed's least. */
const MIN_DELAY_MS = 10;

export function checkSink(syntax: QuerySyntax, surroundings: Surroundings): Omit<Sink, "text"> {
  const [first, second] = syntax.selects;
  const advice = "Put it in a materialized view, and select from that.";
  if (second) throw new SqlFault(second.at, `A sink has no union. ${advice}`);
  const { columns, selects } = checkQuery(syntax, surroundings);
  const [select] = selects;
  invariant(select, "a query has a select");
  if (select.grouping) throw new SqlFault(first.at, `A sink has no aggregate or grouping. ${advice}`);

  const options = new Options(syntax.name, syntax.options, OPTIONS);
  const { topic, broker } = connectionOf(options, surroundings.brokers);
  const keyEncoding = encodingOf(options, "keyencoding", KEY_ENCODINGS) ?? "string";
  const valueEncoding = encodingOf(options, "valueencoding", VALUE_ENCODINGS) ?? "json";
  const headerEncoding = encodingOf(options, "headerencoding", ["string", "json"]);
  const inject = injectOf(options, columns, { key: keyEncoding, value: valueEncoding });
  const names = columns.map(({ name }) => name);
  const injectors = inject && parseInjectors(inject, names, keyEncoding);
  if (injectors instanceof Failure) throw options.fault("fieldinjectors", `is wrong: ${injectors.message}.`);
  const watch = options.selectors("watch")?.map(({ meta, path, at }) => {
    const name = String(path[0]).toLowerCase();
    if (meta === null && path.length === 1 && names.includes(name)) return name;
    throw new SqlFault(at, `watch takes the names of selected columns.${suggestion(name, names)}`);
  });
  if (watch?.length === 0) throw options.fault("watch", "must name a column.");
  if (watch && isStream(surroundings.relation(first.from)))
    throw options.fault("watch", "needs a table or a view, since a stream's rows never change.");
  const delayMs = options.duration("delay", 24);
  return {
    kind: "sink",
    name: syntax.name.text,
    at: syntax.name.at,
    ...(headerEncoding === "json" ? withJsonHeaders(columns, select, inject) : { columns, select }),
    topic,
    keyEncoding,
    valueEncoding,
    inject,
    watch,
    settings: {
      broker,
      delayMs: delayMs === undefined ? undefined : Math.max(delayMs, MIN_DELAY_MS),
      partitions: options.count("numpartitions", 10_000),
      maxOutstanding: options.count("maxbufferedmessages", 1_000_000_000),
    },
  };
}

/** A feed writes a header's text as it is, and all else as JSON already. */
function withJsonHeaders(
  given: readonly Column[],
  select: Select,
  inject: Sink["inject"],
): Pick<Sink, "columns" | "select"> {
  const isQuoted = given.map(
    ({ name, type }) =>
      inject?.[name]?.startsWith("header.") && (type.kind === "text" || type.kind === "timestamp"),
  );
  const outputs = select.outputs.map((output, index) =>
    isQuoted[index] ? { ...output, expression: call(TEXT, "json_text", asText(output.expression)) } : output,
  );
  const columns = given.map((column, index) => (isQuoted[index] ? { ...column, type: TEXT } : column));
  return { columns, select: { ...select, outputs } };
}

function encodingOf<Name extends string>(
  options: SinkOptions,
  key: `${"key" | "value" | "header"}encoding`,
  choices: readonly Name[],
): Name | undefined {
  const given = options.text(key);
  if (given === undefined) return undefined;
  const format = formatOfEncoding(given)?.format;
  const found = choices.find((choice) => choice === format);
  if (found) return found;
  const spelt = choices.map((name) => (name === "string" ? "stringbytes" : name.replace(/\d+$/, "$&be")));
  if (format)
    throw options.fault(key, `of a sink cannot be ${format}. The choices are: ${spelt.join(", ")}.`);
  throw options.fault(key, `names no encoding.${suggestion(given, spelt)}`);
}

function injectOf(
  options: SinkOptions,
  columns: readonly Column[],
  encodings: Readonly<Record<"key" | "value", string>>,
): Sink["inject"] {
  const given = options.selectors("fieldinjectors");
  if (given && given.length !== columns.length)
    throw options.fault(
      "fieldinjectors",
      `needs one for each of ${columns.length} columns, and has ${given.length}.`,
    );
  const places = columns.flatMap((column, index): [string, string][] => {
    const injector = given?.[index];
    return injector ? [[column.name, placeOf(injector, column, encodings)]] : [];
  });
  const isWhole = (part: string): boolean => places.some(([, place]) => place === part);
  if (!["json", "extjson", "bson"].includes(encodings.value) && !isWhole("value"))
    throw options.fault("valueencoding", 'holds one column. Give that column the injector meta("value").');
  if (/^(int|float)/.test(encodings.key) && !isWhole("key"))
    throw options.fault("keyencoding", 'holds one number. Give that column the injector meta("key").');
  return given && Object.fromEntries(places);
}

function placeOf(
  injector: SelectorSyntax,
  { name, type }: Column,
  encodings: Readonly<Record<string, string>>,
): string {
  const { part, path } = checkSelector(injector);
  const refuse = (message: string) => new SqlFault(injector.at, message);
  if (path.some((step) => typeof step === "number"))
    throw refuse("An injector makes objects, and no arrays.");
  if (part === "header" && path.length > 1) throw refuse("A sink's header is one column, and has no fields.");
  if (part !== "header" && path.some((step) => String(step).includes(".")))
    throw refuse("The name of a field in an injector has no dot.");
  if (part === "timestamp" && type.kind !== "timestamp" && type.kind !== "integer")
    throw refuse(`An event's timestamp is a timestamp or milliseconds, and ${name} is a ${spellType(type)}.`);
  const encoding = path.length === 0 ? encodings[part] : undefined;
  if (encoding !== undefined && !holds(encoding, type))
    throw refuse(`${name} is a ${spellType(type)}, which the ${part}encoding cannot hold. Cast it.`);
  return [part, ...path].join(".");
}

function holds(encoding: string, type: SqlType): boolean {
  const isInteger = type.kind === "integer" || (type.kind === "decimal" && type.whole === true);
  if (encoding.startsWith("int")) return isInteger;
  if (encoding.startsWith("float")) return isInteger || type.kind === "double";
  return encoding === "bytes" ? type.kind === "text" : encoding !== "bson";
}
