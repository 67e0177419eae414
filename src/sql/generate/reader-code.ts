// The readers of library/rows.ts, as Lua tables.

import { boundType, WINDOW_START } from "../check/grouper.js";
import type { Grouping, Labelled, Sink, Slot, View } from "../check/statements.js";
import type { SqlType } from "../check/types.js";
import { type Branch, type Plan, plannedOf, programName, type Planned, receiverOf } from "../plan.js";
import { arrayCode, conditionCode, doing, keyCode, packed, unpacked, valueCode } from "./expression-code.js";
import { entry, type Lines, luaString, member } from "./lua-text.js";

type Argument = Grouping["arguments"][number];

/** `local readers = …`, for the rows of a table or a view. */
export function readersCode(
  plan: Plan,
  planned: Planned,
  readers = planned.readers.map((one) => readerCode(plan, one)),
): Lines {
  return [
    "local readers = {",
    [
      `edition = ${plan.placement.edition},`,
      `report = ${luaString(programName(planned, "report"))},`,
      planned.statement.kind === "source" && "reports_each = true,",
      ...readers.flatMap((reader) => ["{", reader, "},"]),
    ],
    "}",
  ];
}

/** The fields of a reader. */
export function readerCode(plan: Plan, branch: Branch): Lines {
  const { view, select, number } = branch;
  const head = headOf(plan, view, number, receiverOf(plan, branch));
  if (select.grouping) return [...head, ...groupReader(branch, select.grouping)];
  // A stream's row has no key, so its route passes the record's place.
  const isKeyed = plannedOf(plan, select.from).path !== undefined;
  const key =
    isKeyed && number === undefined ? "own" : arrayCode([isKeyed ? "key_within(own)" : "own"], number);
  return [...head, ...rowReader(view, select.where, select.outputs, key)];
}

/** By this one a group in the state collection keeps its row in the view, under the same key. */
export function outputReaderCode(plan: Plan, { view, select, number }: Branch): Lines {
  const planned = plannedOf(plan, view.name);
  const receiver = { path: planned.path ?? "", program: programName(planned, "row") };
  return [
    ...headOf(plan, view, number, receiver),
    ...rowReader(view, select.grouping?.having, select.outputs, "own"),
  ];
}

function headOf(
  plan: Plan,
  view: View,
  number: number | undefined,
  to: { path: string; program: string },
): Lines {
  const id = `${view.name}#${plannedOf(plan, view.name).id}${number === undefined ? "" : `/${number}`}`;
  return [
    `view = ${luaString(view.name)}, id = ${luaString(id)}, key_bytes = ${plan.placement.maxKeyBytes},`,
    `path = ${luaString(to.path)}, program = ${luaString(to.program)},`,
  ];
}

function giveCode(owner: string, condition: Labelled | undefined, body: Lines): Lines {
  const guard = condition && [
    doing(owner, condition),
    `if not ${conditionCode(condition.expression)} then return nil end`,
  ];
  return ["give = function(row)", [...(guard ?? []), "local gives = {}", ...body, "return gives"], "end,"];
}

function rowReader(
  view: View,
  condition: Labelled | undefined,
  outputs: readonly Labelled[],
  key: string,
): Lines {
  return [
    ...giveRowCode(view, condition, outputs),
    `key = function(own) return ${key} end,`,
    "send = send_row,",
  ];
}

export function giveRowCode(
  view: View | Sink,
  condition: Labelled | undefined,
  outputs: readonly Labelled[],
): Lines {
  const owner = `${view.kind} ${view.name}`;
  const body = outputs.flatMap((output, index) => {
    const { type } = output.expression;
    const isDecimal = type.kind === "decimal";
    const value = isDecimal
      ? `pack(storable(${valueCode(output.expression)}))`
      : valueCode(output.expression);
    return [
      doing(owner, output, isDecimal),
      `${member("gives", view.columns[index]?.name ?? "")} = ${value}`,
    ];
  });
  return giveCode(owner, condition, body);
}

export function keyTypeOf({ window }: Grouping, { name, expression }: Slot): SqlType {
  return window && name === WINDOW_START ? boundType(window) : expression.type;
}

function groupReader({ view, select, number }: Branch, grouping: Grouping): Lines {
  const owner = `view ${view.name}`;
  const { window } = grouping;
  const hops = window !== undefined && window.size > window.slide;
  const keys = grouping.keys.flatMap((key) => {
    const { name, expression } = key;
    const isDecimal = expression.type.kind === "decimal";
    const value = isDecimal ? `pack(storable(${valueCode(expression)}))` : valueCode(expression);
    if (!window || name !== WINDOW_START)
      return [doing(owner, key, isDecimal), `gives.by_${name} = ${value}`];
    const targets = `gives.by_${name}${hops ? ", gives.windows" : ""}`;
    return [doing(owner, key, true), `${targets} = windows_of(${value}, ${window.slide}, ${window.size})`];
  });
  const values = grouping.arguments.flatMap((argument) => [
    doing(owner, argument, ["double", "decimal"].includes(argument.expression.type.kind)),
    `gives.of_${argument.name} = ${argumentCode(argument)}`,
  ]);
  const parts = grouping.keys.map((key) => ({
    type: keyTypeOf(grouping, key),
    value: `given.by_${key.name}`,
  }));
  const unchanged = [
    "rows == 0",
    ...grouping.arguments.map(({ name }) => `gave.of_${name} == gives.of_${name}`),
  ];
  return [
    ...giveCode(owner, select.where, [...keys, ...values]),
    `key = function(given) return ${keyCode(parts, number)} end,`,
    "delta = function(group, rows, gave, gives)",
    [
      `if ${unchanged.join(" and ")} then return nil end`,
      "return {",
      [
        ...grouping.keys.map(({ name }) => entry(`by_${name}`, `group.by_${name}`)),
        "rows = rows,",
        ...grouping.arguments.flatMap(deltaFields),
      ],
      "}",
    ],
    "end,",
    hops ? `send = send_to_windows, slide = ${window.slide},` : "send = send_delta,",
  ];
}

/** What is only counted need not be remembered. What a group could never store or sum fails here, at its row. */
function argumentCode({ expression, tallies }: Argument): string {
  const value = valueCode(expression);
  if (tallies.every((tally) => tally === "count")) return `${value} ~= nil or nil`;
  if (expression.type.kind === "decimal") return `pack(storable(${value}))`;
  return expression.type.kind === "double" && tallies.includes("sum") ? `summable(${value})` : value;
}

/** Counts and exact sums travel as differences, which add up. All else needs the values themselves. */
export function needsValues({ expression, tallies }: Argument): boolean {
  return tallies.some((tally) => tally !== "count" && (tally !== "sum" || expression.type.kind === "double"));
}

function deltaFields(argument: Argument): Lines {
  const { name, expression, tallies } = argument;
  const { type } = expression;
  const [gave, gives] = [`gave.of_${name}`, `gives.of_${name}`];
  const difference = `subtract_exact(${unpacked(type, `${gives} or 0`)}, ${unpacked(type, `${gave} or 0`)})`;
  return [
    tallies.includes("count") && entry(`count_${name}`, `counted(${gives}) - counted(${gave})`),
    tallies.includes("sum") &&
      type.kind !== "double" &&
      entry(`sum_${name}`, packed({ kind: "decimal", scale: 0 }, difference)),
    needsValues(argument) && `${entry(`take_${name}`, gave)} ${entry(`give_${name}`, gives)}`,
  ];
}
