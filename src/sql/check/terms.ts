// Turns a term as it was written into a typed expression.

import { quote } from "../../model/quote.js";
import { suggestion } from "../../model/spelling.js";
import { SqlFault } from "../fault.js";
import { partsOf, type Term } from "../parse/syntax.js";
import { asCondition, asTime, bare, cast, numberLiteral, type Operand, unify } from "./conversions.js";
import { call, column, type Expression, integer, NULL_LITERAL, text, truth } from "./expression.js";
import { FUNCTIONS } from "./functions.js";
import { applyOperator } from "./operators.js";
import type { Column } from "./statements.js";
import { declaredType, MAX_PRECISION, timestamp } from "./types.js";

/** Says what a term means here, such as a column or an aggregate. A term that it passes over is built from its parts. */
export type Scope = (term: Term) => Expression | undefined;

export const AGGREGATES = ["count", "sum", "avg", "min", "max"];
export const WINDOWS = ["tumble", "hop"];

/** Lua nests 200 levels, and a level here may take several. */
const MAX_DEPTH = 40;
const UNREPEATABLE = ["now", "current_timestamp", "sysdate", "curdate", "utc_timestamp", "rand", "uuid"];

const MICROSECONDS = new Map([
  ["microsecond", 1n],
  ["millisecond", 1000n],
  ["second", 1_000_000n],
  ["minute", 60_000_000n],
  ["hour", 3_600_000_000n],
  ["day", 86_400_000_000n],
  ["week", 604_800_000_000n],
]);
const LONGEST_INTERVAL = 366_000n * 86_400_000_000n;

/** The columns of one source or view, which the query calls `relation`. */
export function rowScope(relation: string, columns: readonly Column[]): Scope {
  return (term) => {
    if (term.kind !== "column") return undefined;
    const { of, name } = term;
    if (of && of.text !== relation)
      throw new SqlFault(of.at, `The query reads no ${quote(of.written)}. Did you mean "${relation}"?`);
    const found = columns.find((candidate) => candidate.name === name.text);
    if (found) return column(found.name, found.type);
    const names = columns.map((candidate) => candidate.name);
    throw new SqlFault(
      name.at,
      `${relation} has no column ${quote(name.written)}.${suggestion(name.text, names)}`,
    );
  };
}

export function refuseDeepTerm(term: Term, depth = 0): void {
  if (depth > MAX_DEPTH)
    throw new SqlFault(term.at, `An expression has at most ${MAX_DEPTH} levels. Split it over two views.`);
  for (const part of partsOf(term)) refuseDeepTerm(part, depth + 1);
}

export function checkTerm(term: Term, scope: Scope): Operand {
  return { ...(scope(term) ?? build(term, scope)), at: term.at };
}

export function checkCondition(term: Term, scope: Scope): Expression {
  return asCondition(checkTerm(term, scope));
}

function build(term: Term, scope: Scope): Expression {
  const check = (part: Term): Operand => checkTerm(part, scope);
  switch (term.kind) {
    case "number":
      return numberLiteral(term.digits, term.at);
    case "text":
      return text(term.value);
    case "constant":
      return term.value === null ? NULL_LITERAL : truth(term.value);
    case "cast":
      return cast(check(term.operand), declaredType(term.type));
    case "operator":
      return shiftedTime(term, check) ?? applyOperator(term.operator, checkList(term, check));
    case "call":
      return applyFunction(term, check);
    case "case": {
      const { subject, branches, otherwise, at } = term;
      const conditions = branches.map(({ when }) =>
        subject ? applyOperator("=", [check(subject), check(when)]) : asCondition(check(when)),
      );
      const fallback = otherwise ? check(otherwise) : { ...NULL_LITERAL, at };
      const { type, values } = unify([...branches.map(({ then }) => check(then)), fallback]);
      const operands = values.flatMap((value, index) => [...conditions.slice(index, index + 1), value]);
      return { op: "case", type, operands };
    }
    case "interval":
      throw new SqlFault(
        term.at,
        "An interval is added to a timestamp or taken from one, or is a window's size.",
      );
    case "star":
      throw new SqlFault(term.at, "`*` stands only for all selected columns, or in count(*).");
    case "column":
      throw new Error("A scope passed over a column");
  }
}

function checkList({ operator, operands, at }: Term & { kind: "operator" }, check: (part: Term) => Operand) {
  if (operator !== "in" && operands.length > 100)
    throw new SqlFault(at, `At most 100 conditions are joined by \`${operator}\`. Use \`in\`, or brackets.`);
  if (operands.length > 2000) throw new SqlFault(at, "A list for `in` has at most 2,000 values.");
  return operands.map(check);
}

/** In microseconds. */
export function intervalOf(term: Term): bigint {
  if (term.kind !== "interval")
    throw new SqlFault(term.at, "This must be an interval, such as interval 5 minute.");
  const { count, unit } = term;
  const size = MICROSECONDS.get(unit.text.replace(/s$/, ""));
  if (size === undefined) {
    const advice = /^(month|quarter|year)s?$/.test(unit.text)
      ? " It has no fixed length: group by date_format() instead."
      : suggestion(unit.text, [...MICROSECONDS.keys()]);
    throw new SqlFault(unit.at, `${quote(unit.written)} is no unit of an interval.${advice}`);
  }
  if (/^\d{1,18}$/.test(count) && BigInt(count) * size <= LONGEST_INTERVAL) return BigInt(count) * size;
  throw new SqlFault(term.at, "An interval is a whole number of its unit, and at most 1,000 years.");
}

/** The digits after the second that multiples of this many microseconds need. */
export function precisionOf(micros: bigint): number {
  return micros % 1_000_000n === 0n ? 0 : micros % 1000n === 0n ? 3 : MAX_PRECISION;
}

function shiftedTime({ operator, operands }: Term & { kind: "operator" }, check: (part: Term) => Operand) {
  const [time, interval] =
    operator === "+" && operands[0]?.kind === "interval" ? operands.toReversed() : operands;
  if (!time || interval?.kind !== "interval" || (operator !== "+" && operator !== "-")) return undefined;
  const [value, micros] = [asTime(check(time)), intervalOf(interval)];
  const own = value.type.kind === "timestamp" ? value.type : undefined;
  const staysDate = own?.date && /^(day|week)/.test(interval.unit.text);
  const type = staysDate ? own : timestamp(Math.max(own?.precision ?? 0, precisionOf(micros)));
  return call(type, "shift_time", value, integer(operator === "+" ? micros : -micros));
}

function applyFunction(term: Term & { kind: "call" }, check: (part: Term) => Operand): Expression {
  const { name, distinct, operands, at } = term;
  const refuse = (message: string) => new SqlFault(name.at, `${name.text}() ${message}`);
  if (AGGREGATES.includes(name.text))
    throw refuse(
      "is an aggregate, so it stands only in a view's columns or `having`, and not inside another.",
    );
  if (WINDOWS.includes(name.text))
    throw refuse("stands only in `group by`. Select window_start and window_end.");
  if (UNREPEATABLE.includes(name.text))
    throw refuse(
      'would make a row depend on when it was read. For a time, select meta("timestamp") in the source.',
    );
  const known = FUNCTIONS.get(name.text);
  if (!known) {
    const hint = suggestion(name.text, [...AGGREGATES, ...WINDOWS, ...FUNCTIONS.keys()]);
    throw new SqlFault(name.at, `There is no function ${quote(name.written)}.${hint}`);
  }
  if (distinct) throw refuse("takes no `distinct`.");
  const [least, most] = known.takes;
  const [first, ...rest] = operands.map(check);
  if (first && operands.length >= least && operands.length <= most) return bare(known.build(first, ...rest));
  const wanted = least === most ? `${least}` : `${least} to ${most}`;
  throw new SqlFault(
    at,
    `${name.text}() takes ${wanted} ${most === 1 ? "value" : "values"}, not ${operands.length}.`,
  );
}
