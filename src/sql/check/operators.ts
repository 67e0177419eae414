import { invariant } from "../../model/invariant.js";
import { asCondition, asNumber, asText, bare, type Operand, rescaled, unify, widen } from "./conversions.js";
import { call, type Expression, truth } from "./expression.js";
import { BOOLEAN, commonType, decimal, DOUBLE, INTEGER, MAX_SCALE, scaleOf } from "./types.js";

/** MySQL's `div_precision_increment`. */
const QUOTIENT_PLACES = 4;

const COMPARISONS = new Map([
  ["=", "eq"],
  ["<>", "ne"],
  ["<", "lt"],
  ["<=", "le"],
  [">", "gt"],
  [">=", "ge"],
  ["<=>", "same"],
]);

export function applyOperator(operator: string, operands: readonly Operand[]): Expression {
  const [first, second] = operands;
  invariant(first !== undefined, "an operator has an operand");
  const comparison = COMPARISONS.get(operator);
  if (comparison !== undefined) return call(BOOLEAN, comparison, ...unify(operands).values);
  switch (operator) {
    case "and":
    case "or":
      return { op: operator, type: BOOLEAN, operands: operands.map(asCondition) };
    case "not":
      return call(BOOLEAN, "is_not", asCondition(first));
    case "is null":
      return call(BOOLEAN, "is_null", bare(first));
    case "is true":
    case "is false":
      return call(BOOLEAN, "same", asCondition(first), truth(operator === "is true"));
    case "in":
      return call(BOOLEAN, "is_in", ...unify(operands).values);
    case "between":
      return call(BOOLEAN, "between", ...unify(operands).values);
    case "like":
      return call(BOOLEAN, "like", ...operands.map(asText));
    case "negate":
      return arithmetic("-", { op: "literal", type: INTEGER, value: 0n }, asNumber(first));
    default:
      invariant(second !== undefined, "arithmetic has two operands");
      return arithmetic(operator, asNumber(first), asNumber(second));
  }
}

const VERBS = new Map([
  ["+", "add"],
  ["-", "subtract"],
  ["*", "multiply"],
  ["/", "divide"],
  ["%", "modulo"],
  ["div", "quotient"],
]);

export function arithmetic(operator: string, a: Expression, b: Expression): Expression {
  const verb = VERBS.get(operator);
  const type = commonType(a.type, b.type);
  invariant(verb !== undefined && type !== undefined, "arithmetic is on numbers");
  const [left, right] = [widen(a, type), widen(b, type)];
  if (type.kind === "double")
    return call(operator === "div" ? INTEGER : DOUBLE, `${verb}_double`, left, right);
  const [scaleA, scaleB] = [scaleOf(a.type), scaleOf(b.type)];
  if (operator === "/") {
    const scale = Math.min(scaleA + QUOTIENT_PLACES, MAX_SCALE);
    return call(decimal(scale), "divide_exact", a, b, scale - scaleA + scaleB);
  }
  if (operator === "div") return call(INTEGER, "quotient_exact", left, right);
  if (operator === "%") return call(type, "modulo_exact", left, right);
  if (type.kind === "integer") return call(type, `${verb}_integer`, left, right);
  if (operator !== "*" || scaleOf(type) === 0) return call(type, `${verb}_exact`, left, right);
  const product = call(decimal(scaleA + scaleB), "multiply_exact", a, b);
  return rescaled(product, decimal(Math.min(scaleA + scaleB, MAX_SCALE)));
}
