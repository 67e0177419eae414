import { createHash } from "node:crypto";
import type { Action } from "../model/operation.js";
import type { Encoding } from "../model/wire/request-context.js";

/** The name of a configured program, or Lua to send along. Its `name` shows in error messages. */
export type ProgramInput = string | { readonly source: string; readonly name?: string };

export interface NamedProgram {
  readonly name: string;
  /** Undefined for a configured program. */
  readonly source: string | undefined;
}

/** An operation that is encoded already, so later changes to its document do not reach it. */
export interface PreparedOperation {
  readonly uri: string;
  readonly action: Action;
  readonly encoding: Encoding;
  readonly document: Buffer | undefined;
  readonly program: NamedProgram | undefined;
}

let lastInline: (NamedProgram & { readonly label: string }) | undefined;

/** The hash keeps two sources apart within a request, and keeps one from hiding a configured program. */
export function nameProgram(program: ProgramInput): NamedProgram {
  if (typeof program === "string") return { name: program, source: undefined };
  const { source, name: label = "inline" } = program;
  if (lastInline?.source !== source || lastInline.label !== label) {
    lastInline = {
      label,
      source,
      name: `${label}#${createHash("sha256").update(source).digest("base64url").slice(0, 11)}`,
    };
  }
  return lastInline;
}
