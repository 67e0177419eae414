import { type Expression, nodesOf } from "../check/expression.js";
import type { Labelled } from "../check/statements.js";
import type { SqlType } from "../check/types.js";
import { luaString, member } from "./lua-text.js";

/** These take their operands as a count and a list, since Lua passes at most about 250 arguments. */
const VARIADIC = new Set(["is_in", "greatest", "least", "concat"]);

/** Lua for the expression's value, where the columns are the fields of `row`. */
export function valueCode(expression: Expression): string {
  if (expression.op === "column") return member("row", expression.name);
  if (expression.op === "literal") return literalCode(expression.value);
  const operands = (): string[] => expression.operands.map(valueCode);
  switch (expression.op) {
    case "call":
      return VARIADIC.has(expression.name)
        ? `${expression.name}(${expression.operands.length}, { ${operands().join(", ")} })`
        : `${expression.name}(${operands().join(", ")})`;
    case "and":
    case "or": {
      const thunks = operands().map((operand) => `function() return ${operand} end`);
      return `decide(${expression.op === "or"}, { ${thunks.join(", ")} })`;
    }
    case "coalesce": {
      // Lua's `or` would pass over false as it does nil.
      if (expression.type.kind !== "boolean") return `(${operands().join(" or ")})`;
      const tries = operands().map((operand) => `value = ${operand} if value ~= nil then return value end`);
      return `(function() local value ${tries.join(" ")} return nil end)()`;
    }
    case "case": {
      const last = expression.operands.length - 1;
      const steps = expression.operands.map((operand, index) => {
        if (index === last) return `return ${valueCode(operand)}`;
        return index % 2 === 0 ? `if ${conditionCode(operand)} then` : `return ${valueCode(operand)} end`;
      });
      return `(function() ${steps.join(" ")} end)()`;
    }
  }
}

/** Lua that is truthy when the expression is true. There, null and false need no telling apart. */
export function conditionCode(expression: Expression): string {
  if (expression.op !== "and" && expression.op !== "or") return valueCode(expression);
  return `(${expression.operands.map(conditionCode).join(` ${expression.op} `)})`;
}

function literalCode(value: string | bigint | number | boolean | null): string {
  switch (typeof value) {
    case "string":
      return luaString(value);
    case "number":
      return /[.e]/.test(String(value)) ? String(value) : `${value}.0`;
    case "bigint":
      if (value === -(2n ** 63n)) return "math.mininteger";
      return BigInt.asIntN(64, value) === value ? String(value) : `sluice.decimal("${value}")`;
    default:
      return String(value ?? "nil");
  }
}

/** The line that names what comes next in the message of a failure. A bare column cannot fail, and needs none. */
export function doing(owner: string, { label, expression }: Labelled, always = false): string | false {
  const calls = [...nodesOf(expression)].some(({ op }) => op === "call");
  return (always || calls) && `doing = ${luaString(`${owner}, ${label.slice(0, 200)}`)}`;
}

// Between a value as programs reckon with it, and as it is sent or stored.

export const packed = (type: SqlType, value: string): string =>
  type.kind === "decimal" ? `pack(${value})` : value;

export const unpacked = (type: SqlType, value: string): string =>
  type.kind === "decimal" ? `unpack(${value})` : value;

export function storedCode(type: SqlType, value: string): string {
  switch (type.kind) {
    case "decimal":
      return type.whole ? `stored_whole(${value})` : `stored_decimal(${value}, ${type.scale})`;
    case "timestamp":
      return type.date ? `stored(date_text(${value}))` : `stored_time(${value}, ${type.precision})`;
    default:
      return `stored(${value})`;
  }
}

export function loadedCode(type: SqlType, value: string): string {
  switch (type.kind) {
    case "decimal":
      return `loaded_exact(${value}, ${type.scale})`;
    case "timestamp":
      return `read_time(${value}, 6)`;
    case "double":
      return `read_double(${value})`;
    default:
      return `loaded(${value})`;
  }
}

export interface KeyPart {
  readonly type: SqlType;
  /** Lua for its packed value. */
  readonly value: string;
}

/** A document's key. In a union it starts with the number of the select, so that no two selects share one. */
export function keyCode(parts: readonly KeyPart[], branch: number | undefined): string {
  const [only] = parts;
  if (only && parts.length === 1 && branch === undefined) {
    const { type, value } = only;
    if (type.kind === "text") return `text_key(${value})`;
    if (type.kind === "integer" || (type.kind === "decimal" && type.whole)) return `integer_key(${value})`;
  }
  return arrayCode(parts.map(keyPartCode), branch);
}

export function arrayCode(items: readonly string[], branch: number | undefined): string {
  if (items.length === 0) return `"[${branch ?? ""}]"`;
  const opening = branch === undefined ? "[" : `[${branch},`;
  if (items.length > 8) return `"${opening}" .. table.concat({ ${items.join(", ")} }, ",") .. "]"`;
  return `"${opening}" .. ${items.join(' .. "," .. ')} .. "]"`;
}

function keyPartCode({ type, value }: KeyPart): string {
  switch (type.kind) {
    case "text":
      return `key_text(${value})`;
    case "double":
      return `key_double(${value})`;
    case "decimal":
      return `key_decimal(${value}, ${type.scale})`;
    case "timestamp":
      return type.date ? `key_date(${value})` : `key_time(${value}, ${type.precision})`;
    default:
      return `key_plain(${value})`;
  }
}
