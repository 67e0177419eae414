import { quote } from "../../model/quote.js";
import { suggestion } from "../../model/spelling.js";
import { type Span, SqlFault } from "../fault.js";
import type { Name, SelectSyntax, Term } from "../parse/syntax.js";
import { bare, type Operand } from "./conversions.js";
import { Grouper, hasAggregate } from "./grouper.js";
import { isStream, type Labelled, type Select, type Statement } from "./statements.js";
import { checkCondition, checkTerm, refuseDeepTerm, rowScope, type Scope, WINDOWS } from "./terms.js";

/** What a statement is checked against. */
export interface Surroundings {
  readonly text: string;
  /** The names of sql.brokers, where there is a configuration. */
  readonly brokers: readonly string[] | undefined;
  /** An earlier source or view. */
  relation(name: Name): Statement;
}

interface Item {
  readonly name: string;
  readonly nameAt: Span;
  readonly term: Term;
}

export interface CheckedSelect extends Omit<Select, "outputs"> {
  readonly items: readonly (Item & { readonly value: Operand; readonly label: string })[];
}

export function checkSelect(syntax: SelectSyntax, surroundings: Surroundings): CheckedSelect {
  const { where, having, groupBy, distinct } = syntax;
  for (const term of [...syntax.items.map((item) => item.term), where, having, ...groupBy])
    if (term) refuseDeepTerm(term);
  const input = surroundings.relation(syntax.from);
  const relation = syntax.alias?.text ?? input.name;
  const rows = rowScope(relation, input.columns);
  const written = ({ at }: Term): string => surroundings.text.slice(at.start, at.end).replace(/\s+/g, " ");
  const condition = (clause: string, term: Term | null, scope: Scope): Labelled | undefined =>
    term ? { expression: checkCondition(term, scope), label: `${clause} ${written(term)}` } : undefined;
  const items = itemsOf(syntax, relation, input, written);

  const aggregates =
    items.some(({ term }) => hasAggregate(term)) || (having !== null && hasAggregate(having));
  const isGrouped = aggregates || groupBy.length > 0;
  if (distinct && isGrouped)
    throw new SqlFault(
      syntax.at,
      "`select distinct` does not go with grouping. Select it from a view that groups.",
    );
  if (having && !isGrouped)
    throw new SqlFault(having.at, "`having` needs `group by` or an aggregate. Use `where`.");
  const grouper = isGrouped || distinct ? new Grouper(rows, !isStream(input), written) : undefined;
  for (const term of distinct ? items.map((item) => item.term) : groupBy) {
    if (term.kind === "call" && WINDOWS.includes(term.name.text)) grouper?.addWindow(term);
    else grouper?.addKey(distinct ? term : groupedBy(term, items, input));
  }
  return {
    from: input.name,
    where: condition("where", where, rows),
    items: items.map((item) => {
      const value = checkTerm(item.term, grouper?.scope ?? rows);
      const own = written(item.term);
      const label = `column ${quote(item.name)}${own.toLowerCase() === item.name || own === "*" ? "" : ` (${own})`}`;
      return { ...item, value, label };
    }),
    grouping: grouper?.grouping(condition("having", having, havingScope(grouper, items))),
  };
}

function itemsOf(
  syntax: SelectSyntax,
  relation: string,
  input: Statement,
  written: (term: Term) => string,
): Item[] {
  return syntax.items.flatMap(({ term, alias }): Item[] => {
    const { at } = term;
    if (alias) return [{ name: alias.text, nameAt: alias.at, term }];
    if (term.kind === "column") return [{ name: term.name.text, nameAt: at, term }];
    if (term.kind !== "star") return [{ name: nameOf(written(term)), nameAt: at, term }];
    if (term.of && term.of.text !== relation)
      throw new SqlFault(
        at,
        `The query reads no ${quote(term.of.written)}.${suggestion(term.of.text, [relation])}`,
      );
    return input.columns.map(({ name }) => ({
      name,
      nameAt: at,
      term: { kind: "column", of: term.of, name: { text: name, written: name, at }, at },
    }));
  });
}

/** A column with no alias is named by its expression, in a form that its layout does not change. */
function nameOf(written: string): string {
  return written
    .toLowerCase()
    .replace(/ ?([^\p{L}\d_ ]) ?/gu, "$1")
    .replaceAll(".", "_");
}

/** As in MySQL, a number is a selected column's position, and a name is the input's column before it is an alias. */
function groupedBy(term: Term, items: readonly Item[], input: Statement): Term {
  if (term.kind === "number") {
    const item = items[Number(term.digits) - 1];
    if (item) return item.term;
    throw new SqlFault(
      term.at,
      `A number in \`group by\` is a column's position, from 1 to ${items.length}.`,
    );
  }
  if (term.kind !== "column" || term.of || input.columns.some(({ name }) => name === term.name.text))
    return term;
  return items.find(({ name }) => name === term.name.text)?.term ?? term;
}

/** There a name is a group key before it is an alias. */
function havingScope(grouper: Grouper, items: readonly Item[]): Scope {
  return (term) => {
    const isName = term.kind === "column" && !term.of && !grouper.keyFor(term);
    const item = isName ? items.find(({ name }) => name === term.name.text) : undefined;
    return item ? bare(checkTerm(item.term, grouper.scope)) : grouper.scope(term);
  };
}
