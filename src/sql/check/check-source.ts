import { FORMAT_NAMES, FORMATS, formatOfEncoding } from "../../actors/sources/formats/catalog.js";
import { quote } from "../../model/quote.js";
import { suggestion } from "../../model/spelling.js";
import { SqlFault } from "../fault.js";
import { parseFilter } from "../parse/parse.js";
import type { Name, SourceSyntax } from "../parse/syntax.js";
import { checkColumnName, checkSelector, connectionOf, Options, retentionOf } from "./options.js";
import type { Encoding, Source, SourceColumn } from "./statements.js";
import { checkCondition, refuseDeepTerm, rowScope } from "./terms.js";
import { declaredType } from "./types.js";

const OPTIONS = [
  "brokername",
  "topicname",
  "keyencoding",
  "valueencoding",
  "headerencoding",
  "keyschema",
  "valueschema",
  "headerschema",
  "columnselectors",
  "ingestfilter",
  "retentiontime",
  "properties",
] as const;

type SourceOptions = Options<(typeof OPTIONS)[number]>;

const ENCODINGS = ["stringbytes", "int16be", "int32be", "int64be", "float32be", "float64be", ...FORMAT_NAMES];

export function checkSource(
  syntax: SourceSyntax,
  brokers: readonly string[] | undefined,
): Omit<Source, "text"> {
  const { name } = syntax;
  const options = new Options(name, syntax.options, OPTIONS);
  const key = keyOf(syntax);
  const columns = columnsOf(syntax, key, options);
  const { topic, broker } = connectionOf(options, brokers);
  const retentionMs = retentionOf(options);
  if (retentionMs !== undefined && key.length === 0)
    throw options.fault("retentiontime", "needs a primary key, since a stream's rows are not stored.");
  const each = <Value>(of: (part: "key" | "value" | "header") => Value) => ({
    key: of("key"),
    value: of("value"),
    header: of("header"),
  });
  return {
    kind: "source",
    name: name.text,
    at: name.at,
    columns,
    key,
    byName: options.selectors("columnselectors") === undefined,
    topic,
    encodings: each((part) => encodingOf(options, part)),
    filter: filterOf(options, name.text, columns),
    retentionMs,
    settings: { broker, schemas: each((part) => options.text(`${part}schema`)) },
  };
}

function keyOf({ elements, name: source }: SourceSyntax): string[] {
  const [key = [], second] = elements.flatMap((element): (readonly Name[])[] => {
    if (element.kind === "key") return [element.names];
    return element.primary ? [[element.name]] : [];
  });
  if (second?.[0])
    throw new SqlFault(
      second[0].at,
      "A source has one primary key. Name all its columns in `primary key (a, b)`.",
    );
  const names = elements.flatMap((element) => (element.kind === "column" ? element.name.text : []));
  return key.map(({ text, written, at }, index) => {
    if (!names.includes(text))
      throw new SqlFault(at, `${source.text} has no column ${quote(written)}.${suggestion(text, names)}`);
    if (key.findIndex((other) => other.text === text) < index)
      throw new SqlFault(at, `The primary key names ${quote(text)} twice.`);
    return text;
  });
}

function columnsOf(
  { elements }: SourceSyntax,
  key: readonly string[],
  options: SourceOptions,
): SourceColumn[] {
  const declared = elements.filter((element) => element.kind === "column");
  const selectors = options.selectors("columnselectors");
  if (selectors && selectors.length !== declared.length)
    throw options.fault(
      "columnselectors",
      `needs one for each of ${declared.length} columns, and has ${selectors.length}.`,
    );
  const isScalar = FORMATS[encodingOf(options, "value")?.format ?? "json"].scalar;
  const columns: SourceColumn[] = [];
  for (const [index, { name, type, required }] of declared.entries()) {
    checkColumnName(
      name,
      columns.map((column) => column.name),
    );
    const given = selectors?.[index] ?? { meta: null, path: [name.written], at: name.at };
    const selector = checkSelector(given);
    if (isScalar && selector.part === "value" && selector.path.length > 0)
      throw new SqlFault(
        given.at,
        'A value of this encoding has no fields. Select it whole, as meta("value").',
      );
    columns.push({
      name: name.text,
      ...declaredType(type),
      required: required || key.includes(name.text),
      selector,
    });
  }
  return columns;
}

function encodingOf(options: SourceOptions, part: "key" | "value" | "header"): Encoding | undefined {
  const given = options.text(`${part}encoding`);
  if (given === undefined) return undefined;
  const encoding = formatOfEncoding(given);
  if (encoding) return encoding;
  throw options.fault(`${part}encoding`, `names no encoding.${suggestion(given, ENCODINGS)}`);
}

function filterOf(
  options: SourceOptions,
  source: string,
  columns: readonly SourceColumn[],
): Source["filter"] {
  const given = options.text("ingestfilter");
  if (given === undefined) return undefined;
  const term = parseFilter(given, options.at("ingestfilter").start + 1);
  if (term instanceof SqlFault) throw term;
  refuseDeepTerm(term);
  return { expression: checkCondition(term, rowScope(source, columns)), label: `ingestfilter (${given})` };
}
