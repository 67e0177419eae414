// Numbers, booleans among them, turn into each other as they are needed, and anything turns into text where text is
// needed. Text turns into a timestamp beside one. It turns into a number only as a literal or by a cast, since MySQL's silent 0 for
// text that is no number would hide a wrong column.

import { quote } from "../../model/quote.js";
import { type Span, SqlFault } from "../fault.js";
import { call, type Expression, integer, text } from "./expression.js";
import {
  BOOLEAN,
  commonType,
  type DeclaredType,
  decimal,
  DOUBLE,
  INTEGER,
  MAX_DIGITS,
  MAX_PRECISION,
  MAX_SCALE,
  NULL,
  scaleOf,
  spellType,
  type SqlType,
  TEXT,
  timestamp,
  WHOLE,
} from "./types.js";

/** An expression, and where it was written. */
export type Operand = Expression & { readonly at: Span };

/** Leaves the place behind, so that equal expressions compare equal. */
export function bare(operand: Expression): Expression {
  const { at: _, ...expression } = operand as Operand;
  return expression;
}

function mismatch({ at, type }: Operand, needed: string, advice: string): SqlFault {
  return new SqlFault(at, `This is a ${spellType(type)}, where ${needed} is needed. ${advice}`);
}

export function asNumber(operand: Operand): Expression {
  const { kind } = operand.type;
  if (kind === "text") throw mismatch(operand, "a number", "Use cast(… as bigint), or decimal or double.");
  if (kind === "timestamp") throw mismatch(operand, "a number", "Use unix_timestamp(), or add an interval.");
  return kind === "boolean" || kind === "null" ? widen(bare(operand), INTEGER) : bare(operand);
}

export function asInteger(operand: Operand): Expression {
  const number = asNumber(operand);
  return number.type.kind === "integer"
    ? number
    : castTo(number, { type: INTEGER, limit: 64, spelling: "bigint" });
}

export function asCondition(operand: Operand): Expression {
  const { kind } = operand.type;
  if (kind === "text" || kind === "timestamp")
    throw mismatch(operand, "a condition", "Compare it, or use `is not null`.");
  return kind === "boolean" || kind === "null" ? bare(operand) : call(BOOLEAN, "is_nonzero", bare(operand));
}

export function asText(operand: Expression): Expression {
  const value = bare(operand);
  const { type } = value;
  switch (type.kind) {
    case "null":
    case "text":
      return value;
    case "double":
      return call(TEXT, "double_text", value);
    case "timestamp":
      return type.date ? call(TEXT, "date_text", value) : call(TEXT, "time_text", value, type.precision);
    case "boolean":
      return asText(widen(value, INTEGER));
    default:
      return call(TEXT, "exact_text", value, scaleOf(type));
  }
}

export function asTime(operand: Operand): Expression {
  const { kind } = operand.type;
  if (operand.op === "literal" && typeof operand.value === "string")
    return timeLiteral(operand.value, operand.at);
  if (kind === "timestamp" || kind === "null") return bare(operand);
  if (kind !== "text") throw mismatch(operand, "a timestamp", "from_unixtime() makes one of seconds.");
  return castTo(bare(operand), { type: timestamp(MAX_PRECISION), spelling: "timestamp" });
}

export function numberLiteral(digits: string, at: Span): Expression {
  if (/e/i.test(digits)) {
    if (Number.isFinite(Number(digits))) return { op: "literal", type: DOUBLE, value: Number(digits) + 0 };
    throw new SqlFault(at, "This number is too large for a double.");
  }
  const [whole = "", fraction] = digits.split(".");
  const value = BigInt(whole + (fraction ?? ""));
  if (digits.replace(/\D/g, "").length > MAX_DIGITS || (fraction ?? "").length > MAX_SCALE)
    throw new SqlFault(at, `A number has at most ${MAX_DIGITS} digits, and ${MAX_SCALE} after its point.`);
  if (fraction) return { op: "literal", type: decimal(fraction.length), value };
  return BigInt.asIntN(64, value) === value ? integer(value) : { op: "literal", type: WHOLE, value };
}

function timeLiteral(written: string, at: Span): Expression {
  const [, day, clock = "00:00", seconds = ":00", fraction = ""] =
    /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d)(?:(:\d\d)(?:\.(\d{1,6}))?)?Z?)?$/.exec(written) ?? [];
  const spelt = `${day}T${clock}${seconds}.000Z`;
  const ms = Date.parse(spelt);
  if (Number.isNaN(ms) || new Date(ms).toISOString() !== spelt)
    throw new SqlFault(at, `${quote(written)} is no timestamp. Write one in UTC, as '2026-01-31 23:59:00'.`);
  const value = BigInt(ms) * 1000n + BigInt(fraction.padEnd(MAX_PRECISION, "0"));
  return { op: "literal", type: timestamp(fraction.length), value };
}

/** To a type that `commonType` gave for this one. */
export function widen(value: Expression, type: SqlType): Expression {
  const from = value.type;
  if (from.kind === "null") return { ...value, type };
  if (from.kind === "boolean" && type.kind !== "boolean") return widen(call(INTEGER, "one_if", value), type);
  const units = value.op === "literal" && typeof value.value === "bigint" ? value.value : undefined;
  if (type.kind === "double" && from.kind !== "double") {
    if (units === undefined) return call(DOUBLE, "exact_double", value, scaleOf(from));
    return { op: "literal", type, value: Number(`${units}e-${scaleOf(from)}`) };
  }
  const shift = scaleOf(type) - scaleOf(from);
  if (shift === 0) return { ...value, type };
  if (units === undefined) return call(type, "rescale", value, shift);
  return { op: "literal", type, value: units * 10n ** BigInt(shift) };
}

/** The type of values that stand for each other, as the results of a `case` do. */
export function sharedType(operands: readonly Operand[]): SqlType {
  return operands.reduce<SqlType>((shared, { type, at }) => {
    const common = commonType(shared, type);
    if (common) return common;
    throw new SqlFault(
      at,
      `This is a ${spellType(type)}, beside a ${spellType(shared)}. Cast one to the other.`,
    );
  }, NULL);
}

export function unify(given: readonly Operand[]): { type: SqlType; values: Expression[] } {
  const hasTime = given.some(({ type }) => type.kind === "timestamp");
  const hasNumber = given.some(({ type }) => ["integer", "decimal", "double"].includes(type.kind));
  const operands = given.map((operand) => {
    const { type, at } = operand;
    if (hasTime && type.kind === "text") return { ...asTime(operand), at };
    const spelt = hasNumber && operand.op === "literal" && type.kind === "text" ? String(operand.value) : "";
    return /^-?\d+(\.\d+)?$/.test(spelt) ? { ...numberLiteral(spelt, at), at } : operand;
  });
  const type = sharedType(operands);
  return { type, values: operands.map((operand) => widen(bare(operand), type)) };
}

export function cast(operand: Operand, target: DeclaredType): Expression {
  const { kind } = operand.type;
  switch (target.type.kind) {
    case "text":
      return target.limit ? call(TEXT, "substring", asText(operand), 1, target.limit) : asText(operand);
    case "timestamp":
      return castTo(kind === "text" && operand.op !== "literal" ? bare(operand) : asTime(operand), target);
    case "boolean":
      return kind === "text" ? castTo(bare(operand), target) : asCondition(operand);
    default:
      return castTo(kind === "text" ? bare(operand) : asNumber(operand), target);
  }
}

/** Rounds as it must, and fails on a value that does not fit. Text is read as a record's field would be. */
function castTo(value: Expression, target: DeclaredType): Expression {
  const { type, limit = 0, spelling } = target;
  const from = value.type;
  if (from.kind === "text") return reading(value, target);
  if (type.kind === "timestamp")
    return type.date ? call(type, "date", value) : call(type, "round_time", value, type.precision);
  if (type.kind === "double") return widen(value, DOUBLE);
  const units =
    from.kind === "double"
      ? call(type, type.kind === "integer" ? "double_whole" : "double_exact", value, scaleOf(type))
      : rescaled(value, type);
  return call(type, type.kind === "integer" ? "fit_bits" : "fit_digits", units, limit, text(spelling));
}

/** An exact number at another scale. It is rounded once, so a quotient is worked out to that scale. */
export function rescaled(value: Expression, type: SqlType): Expression {
  const shift = scaleOf(type) - scaleOf(value.type);
  if (value.op === "call" && value.name === "divide_exact" && !value.isRounded) {
    const [dividend, divisor, places] = value.operands;
    if (dividend && divisor && places?.op === "literal") {
      const operands = [dividend, divisor, integer(Number(places.value) + shift)];
      return { ...value, type, operands, isRounded: true };
    }
  }
  return shift === 0 ? { ...value, type } : call(type, "rescale", value, shift);
}

/** Takes a value of a record, which may be anything, as this type. */
export function reading(value: Expression, { type, limit, spelling }: DeclaredType): Expression {
  const name = text(spelling);
  switch (type.kind) {
    case "integer":
      return call(type, "read_integer", value, limit ?? 64, name);
    case "decimal":
      return call(type, "read_decimal", value, limit ?? 0, type.scale, name);
    case "timestamp":
      return type.date
        ? call(type, "date", call(type, "read_time", value, MAX_PRECISION))
        : call(type, "read_time", value, type.precision);
    case "text":
      return limit === undefined ? call(type, "read_text", value) : call(type, "read_text", value, limit);
    default:
      return call(type, type.kind === "double" ? "read_double" : "read_boolean", value);
  }
}
