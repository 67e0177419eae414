// A checked expression. Its types are settled and every conversion is a call, so each node has one plain translation.
// A decimal is an integer of its smallest unit (19.99 is 1999 at scale 2), and a timestamp is one of microseconds.

import { BOOLEAN, INTEGER, NULL, type SqlType, TEXT } from "./types.js";

export type Expression = { readonly type: SqlType } & (
  | { readonly op: "column"; readonly name: string }
  /** A bigint is an integer, a decimal's units or a time, and a number is a double. */
  | { readonly op: "literal"; readonly value: string | bigint | number | boolean | null }
  /** Of a function in generate/library. */
  | {
      readonly op: "call";
      readonly name: string;
      readonly operands: readonly Expression[];
      /** A quotient that has been worked out to a scale. A later rounding or cast starts from that. */
      readonly isRounded?: true;
    }
  /** These evaluate no more operands than they need. Those of `case` are each condition and its result, then the default. */
  | { readonly op: "and" | "or" | "coalesce" | "case"; readonly operands: readonly Expression[] }
);

export const NULL_LITERAL: Expression = { op: "literal", type: NULL, value: null };

export const column = (name: string, type: SqlType): Expression => ({ op: "column", type, name });
export const text = (value: string): Expression => ({ op: "literal", type: TEXT, value });
export const truth = (value: boolean): Expression => ({ op: "literal", type: BOOLEAN, value });

export function integer(value: number | bigint): Expression {
  return { op: "literal", type: INTEGER, value: BigInt(value) };
}

/** A number among the operands is a constant of the call, such as a scale. */
export function call(type: SqlType, name: string, ...given: (Expression | number)[]): Expression {
  const operands = given.map((operand) => (typeof operand === "number" ? integer(operand) : operand));
  return { op: "call", type, name, operands };
}

export function* nodesOf(expression: Expression): Generator<Expression, void, undefined> {
  yield expression;
  if ("operands" in expression) for (const operand of expression.operands) yield* nodesOf(operand);
}
