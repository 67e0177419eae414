import { quote } from "../../model/quote.js";
import { suggestion } from "../../model/spelling.js";
import { SqlFault } from "../fault.js";
import type { TypeName } from "../parse/syntax.js";

/** What an expression gives. Any of them may be null, and `null` is the type of nothing else. */
export type SqlType =
  | { readonly kind: "null" | "boolean" | "text" | "integer" | "double" }
  /** A `whole` one, such as a sum of integers, has no places, never overflows, and is stored as an integer. */
  | { readonly kind: "decimal"; readonly scale: number; readonly whole?: true }
  | { readonly kind: "timestamp"; readonly precision: number; readonly date?: true };

/** A type as a column or a cast states it. */
export interface DeclaredType {
  readonly type: SqlType;
  /** An integer's bits, a decimal's digits, or the most characters of text. */
  readonly limit?: number;
  readonly spelling: string;
}

export const NULL = { kind: "null" } as const;
export const BOOLEAN = { kind: "boolean" } as const;
export const TEXT = { kind: "text" } as const;
export const INTEGER = { kind: "integer" } as const;
export const DOUBLE = { kind: "double" } as const;
export const WHOLE = { kind: "decimal", scale: 0, whole: true } as const;
export const DATE = { kind: "timestamp", precision: 0, date: true } as const;

/** As in MySQL. */
export const MAX_SCALE = 30;
export const MAX_DIGITS = 65;
export const MAX_PRECISION = 6;

export const decimal = (scale: number): SqlType => ({ kind: "decimal", scale });
export const timestamp = (precision: number): SqlType => ({ kind: "timestamp", precision });
export const scaleOf = (type: SqlType): number => (type.kind === "decimal" ? type.scale : 0);

export function spellType(type: SqlType): string {
  switch (type.kind) {
    case "text":
      return "varchar";
    case "integer":
      return "bigint";
    case "decimal":
      return type.whole ? "integer of any size" : `decimal of scale ${type.scale}`;
    case "timestamp":
      return type.date ? "date" : `timestamp(${type.precision})`;
    default:
      return type.kind;
  }
}

/** The type that holds both, if there is one. */
export function commonType(a: SqlType, b: SqlType): SqlType | undefined {
  if (a.kind === "null" || b.kind === "null") return a.kind === "null" ? b : a;
  if (a.kind === "timestamp" && b.kind === "timestamp")
    return a.date && b.date ? DATE : timestamp(Math.max(a.precision, b.precision));
  if (a.kind === b.kind && a.kind !== "decimal") return a;
  if ([a, b].some(({ kind }) => kind === "text" || kind === "timestamp")) return undefined;
  if (a.kind === "double" || b.kind === "double") return DOUBLE;
  if (a.kind !== "decimal" && b.kind !== "decimal") return INTEGER;
  const isWhole = [a, b].every((type) => type.kind !== "decimal" || type.whole);
  return isWhole ? WHOLE : decimal(Math.max(scaleOf(a), scaleOf(b)));
}

const TYPE_NAMES = ["varchar", "tinyint", "int", "bigint", "double", "decimal", "timestamp", "boolean"];

/** MySQL's other names. */
const SYNONYMS = new Map([
  ["char", "varchar"],
  ["text", "varchar"],
  ["integer", "int"],
  ["signed", "bigint"],
  ["numeric", "decimal"],
  ["datetime", "timestamp"],
  ["bool", "boolean"],
]);

export function declaredType({ name, sizes }: TypeName): DeclaredType {
  const [first, second] = sizes;
  const spelling = sizes.length > 0 ? `${name.text}(${sizes.join(", ")})` : name.text;
  const need = (holds: boolean, rule: string): void => {
    if (!holds) throw new SqlFault(name.at, `${spelling} is no type: ${rule}.`);
  };
  const unsized = (type: SqlType, limit?: number): DeclaredType => {
    need(sizes.length === 0, `${name.text} takes no size`);
    return { type, spelling, ...(limit !== undefined && { limit }) };
  };
  switch (SYNONYMS.get(name.text) ?? name.text) {
    case "varchar":
      need(
        second === undefined && first !== 0 && (first ?? 0) < 2 ** 31,
        "its length is one number, or none",
      );
      return { type: TEXT, spelling, ...(first !== undefined && { limit: first }) };
    case "tinyint":
      return unsized(INTEGER, 8);
    case "smallint":
      return unsized(INTEGER, 16);
    case "int":
      return unsized(INTEGER, 32);
    case "bigint":
      return unsized(INTEGER, 64);
    case "double":
      return unsized(DOUBLE);
    case "boolean":
      return unsized(BOOLEAN);
    case "date":
      return unsized(DATE);
    case "decimal": {
      const [digits, scale] = [first ?? 10, second ?? 0];
      need(digits >= 1 && digits <= MAX_DIGITS, `a decimal has 1 to ${MAX_DIGITS} digits`);
      need(scale <= Math.min(digits, MAX_SCALE), `its scale is at most its digits, and at most ${MAX_SCALE}`);
      return { type: decimal(scale), limit: digits, spelling };
    }
    case "timestamp":
      need(second === undefined && (first ?? 0) <= MAX_PRECISION, `its precision is 0 to ${MAX_PRECISION}`);
      return { type: timestamp(first ?? 0), spelling };
    default:
      throw new SqlFault(
        name.at,
        `There is no type ${quote(name.written)}.${suggestion(name.text, TYPE_NAMES)}`,
      );
  }
}
