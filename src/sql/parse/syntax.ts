// What the parser gives: statements as they were written. Nothing in them has been looked up.

import type { Span } from "../fault.js";

/** An identifier. `text` is in lower case. */
export interface Name {
  readonly text: string;
  readonly written: string;
  readonly at: Span;
}

export interface TypeName {
  readonly name: Name;
  readonly sizes: readonly number[];
}

export type Term = { readonly at: Span } & (
  | { readonly kind: "number"; readonly digits: string }
  | { readonly kind: "text"; readonly value: string }
  | { readonly kind: "constant"; readonly value: boolean | null }
  | { readonly kind: "column"; readonly of: Name | null; readonly name: Name }
  /** `and` and `or` take any number of operands, and so does `in`, whose first is the one that is looked for. */
  | { readonly kind: "operator"; readonly operator: string; readonly operands: readonly Term[] }
  | {
      readonly kind: "call";
      readonly name: Name;
      readonly distinct: boolean;
      readonly operands: readonly Term[];
    }
  | { readonly kind: "star"; readonly of: Name | null }
  | { readonly kind: "cast"; readonly operand: Term; readonly type: TypeName }
  | { readonly kind: "interval"; readonly count: string; readonly unit: Name }
  | {
      readonly kind: "case";
      readonly subject: Term | null;
      readonly branches: readonly { readonly when: Term; readonly then: Term }[];
      readonly otherwise: Term | null;
    }
);

export interface SelectSyntax {
  readonly distinct: boolean;
  readonly items: readonly { readonly term: Term; readonly alias: Name | null }[];
  readonly from: Name;
  readonly alias: Name | null;
  readonly where: Term | null;
  readonly groupBy: readonly Term[];
  readonly having: Term | null;
  readonly at: Span;
}

/** A place in a record: `rooms[0].name`, or `meta("key").id`. */
export interface SelectorSyntax {
  readonly meta: string | null;
  readonly path: readonly (string | number)[];
  readonly at: Span;
}

export type OptionValue = { readonly at: Span } & (
  | { readonly kind: "text"; readonly value: string }
  | { readonly kind: "number"; readonly digits: string }
  | { readonly kind: "selectors"; readonly selectors: readonly SelectorSyntax[] }
  | { readonly kind: "properties" }
);

export interface OptionSyntax {
  readonly name: Name;
  readonly value: OptionValue;
}

export interface ColumnSyntax {
  readonly kind: "column";
  readonly name: Name;
  readonly type: TypeName;
  readonly required: boolean;
  readonly primary: boolean;
}

interface KeySyntax {
  readonly kind: "key";
  readonly names: readonly Name[];
  readonly at: Span;
}

interface Created {
  readonly name: Name;
  readonly options: readonly OptionSyntax[];
  readonly at: Span;
}

export interface SourceSyntax extends Created {
  readonly kind: "source";
  readonly elements: readonly (ColumnSyntax | KeySyntax)[];
}

export interface QuerySyntax extends Created {
  readonly kind: "view" | "sink";
  /** Several are joined by `union all`. */
  readonly selects: readonly [SelectSyntax, ...SelectSyntax[]];
}

export type StatementSyntax = SourceSyntax | QuerySyntax;

export function partsOf(term: Term): readonly Term[] {
  switch (term.kind) {
    case "operator":
    case "call":
      return term.operands;
    case "cast":
      return [term.operand];
    case "case":
      return [
        term.subject,
        ...term.branches.flatMap(({ when, then }) => [when, then]),
        term.otherwise,
      ].filter((part) => part !== null);
    default:
      return [];
  }
}
