// Checked statements: every name is known, and every expression typed.

import type { KeyEncoding, ValueEncoding } from "../../actors/feeds/injectors.js";
import type { FormatName } from "../../actors/sources/formats/catalog.js";
import type { Span } from "../fault.js";
import type { Expression } from "./expression.js";
import type { DeclaredType, SqlType } from "./types.js";

export interface Column {
  readonly name: string;
  readonly type: SqlType;
}

/** An expression, and what a dead letter calls it. */
export interface Labelled {
  readonly expression: Expression;
  readonly label: string;
}

/** A place in a record. */
export interface Selector {
  readonly part: "value" | "key" | "header" | "timestamp";
  readonly path: readonly (string | number)[];
}

export interface SourceColumn extends Column, DeclaredType {
  readonly required: boolean;
  readonly selector: Selector;
}

export interface Encoding {
  readonly format: FormatName;
  readonly message?: string;
}

interface Declared {
  readonly name: string;
  readonly columns: readonly Column[];
  /** The statement as it was written, and where its name stands in the file. */
  readonly text: string;
  readonly at: Span;
}

export interface Source extends Declared {
  readonly kind: "source";
  readonly columns: readonly SourceColumn[];
  /** A stream has none. */
  readonly key: readonly string[];
  /** There are no `columnselectors`, so a field's name matches in any case. */
  readonly byName: boolean;
  readonly topic: string;
  readonly encodings: Readonly<Record<"key" | "value" | "header", Encoding | undefined>>;
  readonly filter: Labelled | undefined;
  readonly retentionMs: number | undefined;
  /** What may change with no rebuild. */
  readonly settings: {
    readonly broker: string | undefined;
    readonly schemas: Readonly<Record<"key" | "value" | "header", string | undefined>>;
  };
}

/** What a group keeps of one expression of its rows: how many are not null, their sum, an extreme, or all of them. */
export type Tally = "count" | "sum" | "min" | "max" | "values";

export interface Slot extends Labelled {
  readonly name: string;
}

/** In microseconds. A tumbling window slides by its size. */
export interface Window {
  readonly slide: bigint;
  readonly size: bigint;
}

/**
 * The columns of a group, over which `having` and the outputs are written, are `by_KEY` for each key, `rows`, and
 * `count_X`, `sum_X`, `min_X`, `max_X` and `distinct_X` for each argument X.
 */
export interface Grouping {
  readonly keys: readonly Slot[];
  /** Its key is named `window_start`, and that key's expression is the row's time. */
  readonly window: Window | undefined;
  readonly arguments: readonly (Slot & { readonly tallies: readonly Tally[] })[];
  readonly having: Labelled | undefined;
}

export interface Select {
  readonly from: string;
  readonly where: Labelled | undefined;
  readonly grouping: Grouping | undefined;
  /** One for each column of the statement. */
  readonly outputs: readonly Labelled[];
}

export interface View extends Declared {
  readonly kind: "view";
  readonly selects: readonly Select[];
  readonly retentionMs: number | undefined;
}

export interface Sink extends Declared {
  readonly kind: "sink";
  readonly select: Select;
  readonly topic: string;
  readonly keyEncoding: KeyEncoding;
  readonly valueEncoding: ValueEncoding;
  /** By column, its place as a feed's `inject` spells it. */
  readonly inject: Readonly<Record<string, string>> | undefined;
  readonly watch: readonly string[] | undefined;
  readonly settings: {
    readonly broker: string | undefined;
    readonly delayMs: number | undefined;
    readonly partitions: number | undefined;
    readonly maxOutstanding: number | undefined;
  };
}

export type Statement = Source | View | Sink;

export function isStream(statement: Statement): statement is Source {
  return statement.kind === "source" && statement.key.length === 0;
}

export function kindOf(statement: Statement): "table" | "stream" | "view" | "sink" {
  if (statement.kind !== "source") return statement.kind;
  return statement.key.length > 0 ? "table" : "stream";
}

export function inputsOf(statement: Statement): string[] {
  if (statement.kind === "source") return [];
  return (statement.kind === "view" ? statement.selects : [statement.select]).map(({ from }) => from);
}

const WORDING = new Set(["text", "at", "label", "spelling", "settings"]);

/** Equal for two statements that keep the same state, however they are laid out or commented. It is never stored. */
export function meaningOf(statement: Statement): string {
  return JSON.stringify(statement, function (this: unknown, key, value: unknown) {
    const isInjector = statement.kind === "sink" && this === statement.inject;
    if (WORDING.has(key) && !isInjector) return undefined;
    if (key === "selector" && statement.kind === "source" && statement.byName) return undefined;
    return typeof value === "bigint" ? `${value}n` : value;
  });
}
