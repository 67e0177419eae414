// Decides which collections and actors the statements need, and who sends to whom.

import { invariant } from "../model/invariant.js";
import { STATE_SUFFIX } from "./check/check.js";
import { type Expression, nodesOf } from "./check/expression.js";
import { isStream, type Select, type Statement, type View } from "./check/statements.js";
import { spellProgramName } from "./program-names.js";

export interface Placement {
  /** The path of a collection, with `{name}` for its name. */
  readonly into: string;
  /** A statement's number. No other is ever given it, not even the same statement after a rebuild. */
  idOf(name: string): number;
  /** The highest number given so far. */
  readonly edition: number;
  readonly maxKeyBytes: number;
  readonly maxGroupBytes: number;
}

/** One select of a view. */
export interface Branch {
  readonly view: View;
  readonly select: Select;
  /** From 1, in a union. */
  readonly number: number | undefined;
  /**
   * What the input's rows send to. `rows`: the view's documents, a row each. `groups`: the view's documents, which hold
   * their own state. `state`: groups in a collection of their own, which send the view its rows.
   */
  readonly target: "rows" | "groups" | "state";
}

export interface Planned {
  readonly statement: Statement;
  readonly id: number;
  /** The collection of its rows. A stream and a sink have none. */
  readonly path: string | undefined;
  readonly statePath: string | undefined;
  readonly branches: readonly Branch[];
  /** The branches that select from it. */
  readonly readers: readonly Branch[];
}

export interface Plan {
  readonly placement: Placement;
  /** By name, each after those that it reads. */
  readonly statements: ReadonlyMap<string, Planned>;
}

/** Functions of the library that no value makes fail, short of the digits that a Store holds. */
const TOTAL = new RegExp(
  `^(${[
    "eq|ne|lt|le|gt|ge|same|between|is_\\w+|one_if|null_if|greatest|least|abs|rescale|divide_exact",
    "(add|subtract|modulo|floor|ceil)_exact|(floor|ceil|exact)_double|\\w+_text|concat|lower|upper|date",
  ].join("|")})$`,
);

export function planSql(statements: readonly Statement[], placement: Placement): Plan {
  const branches = statements.flatMap((view) => (view.kind === "view" ? branchesOf(view) : []));
  const pathOf = (name: string): string => placement.into.replace("{name}", name);
  const planned = statements.map((statement): [string, Planned] => {
    const { name, kind } = statement;
    const own = branches.filter(({ view }) => view === statement);
    const readsStream =
      kind === "sink" && statements.some((one) => one.name === statement.select.from && isStream(one));
    const hasState = readsStream || own.some(({ target }) => target === "state");
    return [
      name,
      {
        statement,
        id: placement.idOf(name),
        path: kind === "sink" || isStream(statement) ? undefined : pathOf(name),
        statePath: hasState ? pathOf(name + STATE_SUFFIX) : undefined,
        branches: own,
        readers: branches.filter(({ select }) => select.from === name),
      },
    ];
  });
  return { placement, statements: new Map(planned) };
}

function branchesOf(view: View): Branch[] {
  return view.selects.map((select, index) => ({
    view,
    select,
    number: view.selects.length > 1 ? index + 1 : undefined,
    target: targetOf(select),
  }));
}

/** A group's state may share its row's document if the row is there whenever the state is, and the state is small. */
function targetOf({ grouping, outputs }: Select): Branch["target"] {
  if (!grouping) return "rows";
  const keepsValues = grouping.arguments.some(({ tallies }) => tallies.includes("values"));
  const mayFail = outputs
    .flatMap(({ expression }) => [...nodesOf(expression)])
    .some((node) => node.op === "call" && !TOTAL.test(node.name) && !isAverage(node));
  return grouping.having || keepsValues || mayFail ? "state" : "groups";
}

/** A double that is divided by a count cannot overflow. */
function isAverage({ name, operands }: Expression & { op: "call" }): boolean {
  const [, divisor] = operands;
  const count = divisor?.op === "call" && divisor.name === "exact_double" ? divisor.operands[0] : undefined;
  return name === "divide_double" && count?.type.kind === "integer";
}

export function plannedOf({ statements }: Plan, name: string): Planned {
  const planned = statements.get(name);
  invariant(planned, "a checked statement reads one that exists");
  return planned;
}

export function programName({ statement, id }: Planned, role: string): string {
  return spellProgramName(statement.name, id, role);
}

/** Where a branch's input sends. */
export function receiverOf(plan: Plan, { view, number, target }: Branch): { path: string; program: string } {
  const planned = plannedOf(plan, view.name);
  const path = target === "state" ? planned.statePath : planned.path;
  invariant(path !== undefined, "a view has the collections that its branches need");
  return { path, program: programName(planned, target === "rows" ? "row" : `group${number ?? ""}`) };
}
