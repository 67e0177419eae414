import peggy from "peggy";
import { quote } from "../../model/quote.js";
import { nearestChoice } from "../../model/spelling.js";
import { type Span, SqlFault } from "../fault.js";
import { GRAMMAR, RESERVED_WORDS } from "./grammar.js";
import type { StatementSyntax, Term } from "./syntax.js";

const ONLY_CREATE = "The file holds only `create source`, `create materialized view` and `create sink`.";
const WRITE_TO_TOPIC = `${ONLY_CREATE} Rows change by records on their source's topic.`;
const EXPLAIN = `${ONLY_CREATE} \`sluice sql explain\` describes them.`;

/** SQL that is known and not supported, with what to use instead. */
const REFUSALS = {
  clauses: {
    join: "A join is not supported. Select from one source or view, use `union all` and group that, or write the join as a Lua program that sends messages.",
    subquery: "A subquery is not supported. Make it a materialized view of its own, and select from that.",
    order: "`order by` is not supported, since a view is a collection. Sort when you query it.",
    limit: "`limit` is not supported, since a view holds every row. Limit when you query it.",
    union: "`union` is supported only as `union all`. To drop repeats, `select distinct` from that view.",
    over: "`over` is not supported. Use `group by`, with tumble() or hop() for windows of time.",
    pipes: "`||` is not supported. Use concat() for text, and `or` for conditions.",
  },
  statements: {
    drop: "`drop` is not a statement here. Delete the `create` statement, then run `sluice sql drop NAME`.",
    alter:
      "`alter` is not a statement here. Edit the `create` statement, then run `sluice sql rebuild NAME`.",
    select: "A `select` cannot stand alone. Put `create materialized view NAME as` before it.",
    insert: WRITE_TO_TOPIC,
    update: WRITE_TO_TOPIC,
    delete: WRITE_TO_TOPIC,
    show: EXPLAIN,
    describe: EXPLAIN,
  },
  objects: {
    table: "`create table` is not supported. A `create source` with a primary key is a table.",
    stream: "`create stream` is not supported. A `create source` with no primary key is a stream.",
    view: "Every view is materialized. Write `create materialized view`.",
    index: "`create index` is not supported. A view is an ordinary collection: index it in your database.",
  },
};

const OPERATOR_WORDS = ["and", "between", "like"];

let parser: peggy.Parser | undefined;

export function parseStatements(text: string): StatementSyntax[] | SqlFault {
  return parse(text, "File", 0) as StatementSyntax[] | SqlFault;
}

/** An expression that is the text of an option, which starts at `shift` in its file. */
export function parseFilter(text: string, shift: number): Term | SqlFault {
  return parse(text, "Filter", shift) as Term | SqlFault;
}

function parse(text: string, startRule: string, shift: number): unknown {
  parser ??= peggy.generate(GRAMMAR, { allowedStartRules: ["File", "Filter"] });
  const fault = ({ start, end }: Span, message: string) =>
    new SqlFault({ start: start + shift, end: end + shift }, message);
  try {
    return parser.parse(text, { startRule, shift, reserved: RESERVED_WORDS, refusals: REFUSALS });
  } catch (error) {
    if (error instanceof RangeError)
      return fault({ start: 0, end: 0 }, "An expression is nested too deeply.");
    if (!(error instanceof parser.SyntaxError)) throw error;
    const { location, expected, message } = error;
    const start = location.start.offset;
    if (expected !== null) return fault(...unexpected(text, start, expected));
    return fault({ start, end: start + text.slice(start, location.end.offset).trimEnd().length }, message);
  }
}

function unexpected(text: string, start: number, expected: peggy.parser.Expectation[]): [Span, string] {
  const wanted = [...new Set(expected.flatMap(describe))].sort();
  const keywords = wanted.flatMap((choice) => /^"([a-z]+)"$/.exec(choice)?.[1] ?? []);
  if (wanted.includes("an operator")) keywords.push(...OPERATOR_WORDS);
  const [found = ""] = /^(?:[\p{L}\d_]+|.)/su.exec(text.slice(start)) ?? [];
  const at = { start, end: start + found.length };
  const nearest = (word: string) => (/^\p{L}{2,}$/u.test(word) ? nearestChoice(word, keywords) : undefined);

  const meant = nearest(found);
  if (meant !== undefined) return [at, `Unexpected ${quote(found)}. Did you mean "${meant}"?`];
  // A misspelt keyword passes for an alias, and the parser stops at the word after it.
  const [gap = "", alias = ""] = /(\p{L}+)\s+$/u.exec(text.slice(Math.max(0, start - 200), start)) ?? [];
  const meantBefore = RESERVED_WORDS.has(alias.toLowerCase()) ? undefined : nearest(alias);
  if (meantBefore !== undefined && !wanted.includes("an operator")) {
    const aliasAt = { start: start - gap.length, end: start - gap.length + alias.length };
    return [aliasAt, `Unexpected ${quote(alias)}. Did you mean "${meantBefore}"?`];
  }
  const choices = new Intl.ListFormat("en-GB", { type: "disjunction" }).format(wanted);
  const isName = wanted.includes("a name") || wanted.includes("an expression");
  const hint =
    found.toLowerCase() === "create"
      ? " End the statement before it with a semicolon."
      : isName && RESERVED_WORDS.has(found.toLowerCase())
        ? " As a name, it needs backticks."
        : "";
  return [at, `Expected ${choices}, but found ${found === "" ? "the end" : quote(found)}.${hint}`];
}

function describe(expectation: peggy.parser.Expectation): string[] {
  if (expectation.type === "literal") return [quote(expectation.text)];
  return expectation.type === "other" ? [expectation.description] : [];
}
