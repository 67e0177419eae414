import { quote } from "../../model/quote.js";
import { suggestion } from "../../model/spelling.js";
import { SqlFault } from "../fault.js";
import { parseStatements } from "../parse/parse.js";
import type { Name, StatementSyntax } from "../parse/syntax.js";
import type { Surroundings } from "./check-select.js";
import { checkSink } from "./check-sink.js";
import { checkSource } from "./check-source.js";
import { checkView } from "./check-view.js";
import type { Statement } from "./statements.js";

export type Checked =
  | { readonly kind: "valid"; readonly statements: readonly Statement[] }
  | { readonly kind: "invalid"; readonly faults: readonly SqlFault[] };

/** It names a collection or an index, a consumer group and a feed. */
const NAME = /^[a-z][a-z0-9_]{0,47}$/;
const MAX_COLUMNS = 500;
export const STATE_SUFFIX = "__state";

/** Thrown for a statement that reads a faulty one, and so has no fault of its own to show. */
class ReadsFaulty extends Error {}

/** Finds the first fault of each statement. A statement reads only those before it, so there can be no cycle. */
export function checkSql(text: string, brokers?: readonly string[]): Checked {
  const parsed = parseStatements(text);
  if (parsed instanceof SqlFault) return { kind: "invalid", faults: [parsed] };
  const known = new Map<string, Statement | undefined>();
  const faults: SqlFault[] = [];
  const relation = (name: Name): Statement => {
    const found = known.get(name.text);
    if (found?.kind === "sink")
      throw new SqlFault(
        name.at,
        `${found.name} is a sink, and keeps no rows. Did you mean "${found.select.from}"?`,
      );
    if (found) return found;
    if (known.has(name.text)) throw new ReadsFaulty();
    const hint = parsed.some((other) => other.name.text === name.text)
      ? " A statement reads only those above it."
      : suggestion(
          name.text,
          [...known].flatMap(([other, made]) => (made?.kind === "sink" ? [] : other)),
        );
    throw new SqlFault(name.at, `There is no source or view ${quote(name.written)}.${hint}`);
  };
  for (const syntax of parsed) {
    try {
      checkName(syntax.name, known);
      known.set(syntax.name.text, checkStatement(syntax, { text, brokers, relation }));
    } catch (error) {
      if (error instanceof SqlFault) faults.push(error);
      else if (!(error instanceof ReadsFaulty)) throw error;
      if (!known.has(syntax.name.text)) known.set(syntax.name.text, undefined);
    }
  }
  if (faults.length > 0) return { kind: "invalid", faults };
  return { kind: "valid", statements: [...known.values()].filter((statement) => statement !== undefined) };
}

function checkName({ text, at }: Name, known: ReadonlyMap<string, unknown>): void {
  if (known.has(text)) throw new SqlFault(at, `An earlier statement is named ${quote(text)} too.`);
  if (!NAME.test(text) || text.endsWith(STATE_SUFFIX))
    throw new SqlFault(
      at,
      `A name is a letter and up to 47 letters, digits or underscores, and does not end in ${STATE_SUFFIX}.`,
    );
}

function checkStatement(syntax: StatementSyntax, surroundings: Surroundings): Statement {
  const checked =
    syntax.kind === "source"
      ? checkSource(syntax, surroundings.brokers)
      : (syntax.kind === "view" ? checkView : checkSink)(syntax, surroundings);
  if (checked.columns.length > MAX_COLUMNS)
    throw new SqlFault(syntax.name.at, `A statement has at most ${MAX_COLUMNS} columns.`);
  return { ...checked, text: surroundings.text.slice(syntax.at.start, syntax.at.end) };
}
