import { kindOf, type Statement } from "./check/statements.js";
import { spellType } from "./check/types.js";
import type { Generated } from "./generate/generate.js";
import type { Branch, Planned } from "./plan.js";

/** What a statement keeps and runs. Its programs are shown whole only `withLibrary`. */
export function explain({ planned, programs, sources, feed }: Generated, withLibrary: boolean): string {
  const { statement, path, statePath, branches, readers } = planned;
  const facts = [
    ["columns", statement.columns.map((column) => `${column.name} ${typeOf(column)}`).join(", ")],
    ...(path === undefined ? [] : [["collection", path]]),
    ...(statePath === undefined ? [] : [["state", statePath]]),
    ...sources.map(({ name, of }) => ["source", `${name}, a consumer for each partition of ${of.topic}`]),
    ...actorsOf(planned).map((actors) => ["actors", actors]),
    ...(statement.kind === "sink"
      ? [[feed ? "feed" : "output", `${statement.name}, to ${statement.topic}`]]
      : []),
    ...(readers.length > 0
      ? [["read by", [...new Set(readers.map(({ view }) => view.name))].join(", ")]]
      : []),
  ];
  const expressions = [
    ...(feed?.where ? [["where", feed.where] as const] : []),
    ...[...(feed?.select ?? [])].map(([name, expression]) => [`column ${name}`, expression] as const),
  ];
  const listings = [
    ...programs.map(
      ({ name, purpose, code, source }) => `-- ${name}: ${purpose}\n${withLibrary ? source : code}`,
    ),
    ...expressions.map(([name, { lua, shown }]) => `-- The feed's ${name}\n${withLibrary ? lua : shown}`),
  ];
  return [
    [
      `${kindOf(statement)} ${statement.name}`,
      ...facts.map(([name = "", fact]) => `  ${name.padEnd(12)}${fact}`),
    ].join("\n"),
    ...listings.map((listing) => listing.replace(/^(?=.)/gm, "  ")),
  ].join("\n\n");

  function actorsOf({ statement }: Planned): string[] {
    if (statement.kind === "view") return branches.map(describeBranch);
    if (statement.kind === "sink")
      return feed ? [`one feed actor, which follows ${feed.from}`] : ["one for each partition"];
    return statement.key.length === 0 ? [] : [`one for each row, by ${statement.key.join(", ")}`];
  }
}

function typeOf(column: Statement["columns"][number]): string {
  return "spelling" in column ? column.spelling : spellType(column.type);
}

function describeBranch({ select: { from, grouping }, target }: Branch): string {
  if (!grouping) return `one for each row that ${from} gives`;
  const keys = grouping.keys.map(({ label }) => label.replace("group by ", "")).join(", ");
  const groups = keys === "" ? `one for all of ${from}` : `one for each group of ${from}, by ${keys}`;
  return target === "state" ? `${groups}, in the state; and one for its row` : groups;
}
