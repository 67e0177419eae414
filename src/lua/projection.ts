import type { Key } from "../model/address.js";
import type { Document, DocumentRules } from "../model/document.js";
import type { Failure } from "../model/failure.js";

/** What a feed takes from a document. Expressions are Lua, over `doc` and `key`. */
export interface Projection {
  /** Without it, every document matches. */
  readonly where?: string | undefined;
  /** Without it, the whole document. */
  readonly select?: readonly { readonly name: string; readonly expression: string }[] | undefined;
}

export interface ProjectionBatch {
  readonly projection: Projection;
  /** Of the Store that the documents come from. */
  readonly rules: DocumentRules;
  readonly documents: readonly { readonly key: Key; readonly document: Document }[];
  /** What `sink.v1.time.now()` answers. */
  readonly observedAtMs: number;
}

export type Projected =
  | { readonly kind: "unmatched" }
  /** The selected values in the order of `select`, in the Store's dialect. One that is nil is left out. */
  | { readonly kind: "selected"; readonly document: Document }
  /** Certain to happen again on the same document. */
  | { readonly kind: "failed"; readonly failure: Failure }
  /** When `starved`, the process was short of CPU, so the stop says nothing about the document. */
  | { readonly kind: "timeout"; readonly failure: Failure; readonly starved: boolean };

/** Lua, as feeds see it. */
export interface Projector {
  /** Why the text is not one Lua expression. */
  checkExpression(expression: string): Failure | undefined;
  /** One result for each document, in order. Never rejects. It takes turns with Merges. */
  project(batch: ProjectionBatch): Promise<Projected[]>;
}

/** The expression for a top-level field of any name. */
export function fieldExpression(name: string): string {
  return `doc["${name.replace(/["\\\p{Cc}]/gu, (character) => `\\u{${character.charCodeAt(0).toString(16)}}`)}"]`;
}
