import { SqlFault } from "../fault.js";
import {
  asCondition,
  asInteger,
  asNumber,
  asText,
  asTime,
  bare,
  type Operand,
  rescaled,
  unify,
} from "./conversions.js";
import { call, type Expression, text } from "./expression.js";
import { applyOperator, arithmetic } from "./operators.js";
import {
  DATE,
  decimal,
  DOUBLE,
  INTEGER,
  MAX_PRECISION,
  MAX_SCALE,
  scaleOf,
  TEXT,
  timestamp,
  WHOLE,
} from "./types.js";

export interface ScalarFunction {
  /** The least and the most operands. */
  readonly takes: readonly [number, number];
  build(first: Operand, ...rest: Operand[]): Expression;
}

const MANY = 200;
const one = (build: (operand: Operand) => Expression): ScalarFunction => ({ takes: [1, 1], build });
const ofText = (name: string, type: Expression["type"] = TEXT) =>
  one((value) => call(type, name, asText(value)));
const ofTime = (name: string) => one((value) => call(INTEGER, name, asTime(value)));

const coalesce = (...operands: Operand[]): Expression => {
  const { type, values } = unify(operands);
  return { op: "coalesce", type, operands: values };
};

const extreme = (name: string): ScalarFunction => ({
  takes: [2, MANY],
  build(...operands) {
    const isTruth = operands.some(({ type }) => type.kind === "boolean");
    const { type, values } = unify(operands.map((one) => (isTruth ? { ...asNumber(one), at: one.at } : one)));
    return call(type, name, ...values);
  },
});

const toWhole = (name: string) =>
  one((operand) => {
    const value = asNumber(operand);
    if (value.type.kind === "double") return call(DOUBLE, `${name}_double`, value);
    return value.type.kind === "integer" ? value : call(WHOLE, `${name}_exact`, value, scaleOf(value.type));
  });

const trim = (name: string): ScalarFunction => ({
  takes: [1, 2],
  build: (value, cut?: Operand) => call(TEXT, name, asText(value), cut ? asText(cut) : text(" ")),
});

const substring: ScalarFunction = {
  takes: [2, 3],
  build: (value, ...numbers) => call(TEXT, "substring", asText(value), ...numbers.map(asInteger)),
};

function round(operand: Operand, given?: Operand): Expression {
  const value = asNumber(operand);
  const places = given === undefined ? 0 : placesOf(given);
  const { type } = value;
  if (type.kind === "double") return call(DOUBLE, "round_double", value, places);
  const isWhole = type.kind === "integer" || (type.kind === "decimal" && type.whole);
  if (places < 0) return call(WHOLE, "rescale", rescaled(value, decimal(places)), -places);
  if (isWhole) return value;
  const isQuotient = value.op === "call" && value.name === "divide_exact";
  const scale = isQuotient ? places : Math.min(places, scaleOf(type));
  return rescaled(value, scale === 0 ? WHOLE : decimal(scale));
}

function placesOf(given: Operand): number {
  const places = given.op === "literal" && given.type.kind === "integer" ? Number(given.value) : NaN;
  if (Math.abs(places) <= MAX_SCALE) return places;
  throw new SqlFault(
    given.at,
    `The places are a whole number from -${MAX_SCALE} to ${MAX_SCALE}, written out.`,
  );
}

function fromUnixTime(operand: Operand, format?: Operand): Expression {
  const seconds = asNumber(operand);
  const isDouble = seconds.type.kind === "double";
  const micros = isDouble
    ? call(WHOLE, "double_exact", seconds, MAX_PRECISION)
    : rescaled(seconds, decimal(MAX_PRECISION));
  const precision = isDouble ? MAX_PRECISION : Math.min(scaleOf(seconds.type), MAX_PRECISION);
  const time = call(timestamp(precision), "from_unixtime", micros);
  return format ? call(TEXT, "date_format", time, asText(format)) : time;
}

export const FUNCTIONS: ReadonlyMap<string, ScalarFunction> = new Map(
  Object.entries({
    if: {
      takes: [3, 3],
      build(condition, ...results) {
        const { type, values } = unify(results);
        return { op: "case", type, operands: [asCondition(condition), ...values] };
      },
    },
    ifnull: { takes: [2, 2], build: coalesce },
    coalesce: { takes: [1, MANY], build: coalesce },
    nullif: {
      takes: [2, 2],
      build: (...both) => call(both[0].type, "null_if", bare(both[0]), applyOperator("=", both)),
    },
    greatest: extreme("greatest"),
    least: extreme("least"),

    abs: one((operand) => {
      const value = asNumber(operand);
      return call(value.type, value.type.kind === "integer" ? "abs_integer" : "abs", value);
    }),
    round: { takes: [1, 2], build: round },
    floor: toWhole("floor"),
    ceil: toWhole("ceil"),
    ceiling: toWhole("ceil"),
    mod: { takes: [2, 2], build: (a, b: Operand) => arithmetic("%", asNumber(a), asNumber(b)) },

    concat: { takes: [1, MANY], build: (...operands) => call(TEXT, "concat", ...operands.map(asText)) },
    lower: ofText("lower"),
    upper: ofText("upper"),
    length: ofText("length", INTEGER),
    char_length: ofText("char_length", INTEGER),
    substring,
    substr: substring,
    trim: trim("trim"),
    ltrim: trim("ltrim"),
    rtrim: trim("rtrim"),

    year: ofTime("year"),
    month: ofTime("month"),
    day: ofTime("day"),
    hour: ofTime("hour"),
    minute: ofTime("minute"),
    second: ofTime("second"),
    microsecond: ofTime("microsecond"),
    date: one((value) => call(DATE, "date", asTime(value))),
    date_format: {
      takes: [2, 2],
      build: (time, format: Operand) => call(TEXT, "date_format", asTime(time), asText(format)),
    },
    unix_timestamp: one((operand) => {
      const time = asTime(operand);
      const precision = time.type.kind === "timestamp" ? time.type.precision : 0;
      return call(precision === 0 ? INTEGER : decimal(precision), "unix_timestamp", time, precision);
    }),
    from_unixtime: { takes: [1, 2], build: fromUnixTime },
  } satisfies Record<string, ScalarFunction>),
);
