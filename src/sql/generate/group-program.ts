// The program of a group: it adds a delta to the group's state, and makes the view's row of that.

import { nodesOf } from "../check/expression.js";
import { WINDOW_START } from "../check/grouper.js";
import type { Grouping } from "../check/statements.js";
import { type Branch, type Plan, plannedOf, programName, receiverOf } from "../plan.js";
import { doing, packed, storedCode, unpacked, valueCode } from "./expression-code.js";
import { entry, type Lines, luaString, member } from "./lua-text.js";
import { keyTypeOf, needsValues, outputReaderCode, readersCode } from "./reader-code.js";

type Argument = Grouping["arguments"][number];

/** No timer is later. */
const LAST_MS = Date.UTC(9999, 11, 31);

export function groupProgram(plan: Plan, branch: Branch, grouping: Grouping): Lines {
  const { view, target } = branch;
  const planned = plannedOf(plan, view.name);
  const isApart = target === "state";
  const hasReaders = isApart || planned.readers.length > 0;
  const handOn = (row: string): string => `hand_on(ctx, readers, state, ${row})`;
  const expires = view.retentionMs !== undefined;
  return [
    ...(hasReaders
      ? [...readersCode(plan, planned, isApart ? [outputReaderCode(plan, branch)] : undefined), ""]
      : []),
    "return function(current, delta, ctx)",
    [
      ...expiryCode(plan, branch, grouping),
      "local document = current or { __sql = {} }",
      "local state = document.__sql",
      !hasReaders && `if state.edition then forget(ctx, state, ${plan.placement.edition}) end`,
      "local rows = (state.rows or 0) + delta.rows",
      !expires && `if rows < 0 then error(${luaString(lostRows(view.name))}, 0) end`,
      // With no `group by` there is one row, even of nothing.
      ...(grouping.keys.length > 0
        ? ["if rows <= 0 then", [hasReaders && handOn("nil"), "return sluice.DELETE"], "end"]
        : []),
      "state.rows = rows",
      ...grouping.arguments.flatMap((argument) => tallyCode(plan, view.name, argument)),
      "local row = {",
      [
        ...grouping.keys.map((key) =>
          entry(`by_${key.name}`, unpacked(keyTypeOf(grouping, key), `delta.by_${key.name}`)),
        ),
        "rows = rows,",
        ...grouping.arguments.flatMap(resultFields),
      ].filter((line) => line && isUsed(branch, line.slice(0, line.indexOf(" ")))),
      "}",
      ...(isApart ? [handOn("row")] : ownRowCode(branch, hasReaders)),
      "return document",
    ],
    "end",
  ];
}

/** The fields by which deltas may be added up before they reach Lua, if they are all that differs. */
export function summedFields({ view }: Branch, { arguments: all }: Grouping): string[] | undefined {
  // Whether a window has expired is asked of each delta.
  if (view.retentionMs !== undefined || all.some(needsValues)) return undefined;
  return ["rows", ...all.flatMap(({ name, tallies }) => tallies.map((tally) => `${tally}_${name}`))];
}

function lostRows(view: string): string {
  return `view ${view}: a row is taken from a group that lacks it, so its collection was changed from outside. Run: sluice sql rebuild ${view}`;
}

function isUsed({ select }: Branch, name: string): boolean {
  const all = [...select.outputs, ...(select.grouping?.having ? [select.grouping.having] : [])];
  return all.some(({ expression }) =>
    [...nodesOf(expression)].some((node) => node.op === "column" && node.name === name),
  );
}

/** An expired window goes without taking back what it gave. Where it has two documents, the state removes the other. */
function expiryCode(plan: Plan, branch: Branch, { window }: Grouping): Lines {
  const { view, target } = branch;
  if (view.retentionMs === undefined || !window) return [];
  const planned = plannedOf(plan, view.name);
  const start = `delta.by_${WINDOW_START}`;
  const viewRow = `uri = sluice.uri(${luaString(planned.path ?? "")}, ctx.key), program = ${luaString(programName(planned, "row"))}`;
  const setTimer =
    target === "state"
      ? `ctx.set_timer("expiry", ends, ${luaString(receiverOf(plan, branch).program)}, { expired = true })`
      : "ctx.expire(ends)";
  return [
    ...(target === "state"
      ? ["if delta.expired then", [`ctx.send{ ${viewRow}, document = delta }`, "return sluice.DELETE"], "end"]
      : []),
    `local ends = ${start} and math.min((${start} + ${window.size}) // 1000 + ${view.retentionMs}, ${LAST_MS})`,
    "if ends and not current then",
    ["if delta.rows <= 0 or ends <= math.max(0, ctx.stream_time or 0) then return sluice.KEEP end", setTimer],
    "end",
  ];
}

function tallyCode(plan: Plan, view: string, { name, label, expression, tallies }: Argument): Lines {
  const { type } = expression;
  const [take, give] = [unpacked(type, `delta.take_${name}`), unpacked(type, `delta.give_${name}`)];
  return tallies.flatMap((tally): Lines => {
    const [kept, change] = [`state.${tally}_${name}`, `delta.${tally}_${name}`];
    switch (tally) {
      case "count":
        return [`${kept} = (${kept} or 0) + (${change} or 0)`];
      case "sum":
        return type.kind === "double"
          ? [`${kept} = add_parts(add_parts(${kept}, ${take} and -${take}), ${give})`]
          : [`${kept} = pack(add_exact(unpack(${kept} or 0), unpack(${change} or 0)))`];
      case "min":
      case "max":
        return [
          `${kept} = ${packed(type, `${tally === "min" ? "lesser" : "greater"}(${unpacked(type, kept)}, ${give})`)}`,
        ];
      case "values":
        return [
          "do",
          [
            `local bag, size = bag_change(${kept}, state.distinct_${name}, ${take}, -1)`,
            `bag, size = bag_change(bag, size, ${give}, 1)`,
            `doing = ${luaString(`view ${view}, ${label.slice(0, 200)} of the group `)} .. key_within(ctx.key)`,
            `if size > (state.distinct_${name} or 0) then fit_bag(bag, size, ${plan.placement.maxGroupBytes}) end`,
            `${kept}, state.distinct_${name} = bag, size`,
          ],
          "end",
        ];
    }
  });
}

function resultFields({ name, expression: { type }, tallies }: Argument): string[] {
  return tallies.flatMap((tally) => {
    const kept = `state.${tally}_${name}`;
    switch (tally) {
      case "count":
        return entry(`count_${name}`, kept);
      case "sum":
        return entry(
          `sum_${name}`,
          `state.count_${name} > 0 and ${type.kind === "double" ? "sum_of_parts" : "unpack"}(${kept}) or nil`,
        );
      case "min":
      case "max":
        return entry(`${tally}_${name}`, unpacked(type, kept));
      case "values":
        return [
          entry(`min_${name}`, `bag_least(${kept})`),
          entry(`max_${name}`, `bag_greatest(${kept})`),
          entry(`distinct_${name}`, `state.distinct_${name}`),
        ];
    }
  });
}

/** Columns of the key are written once. So a change of sums and counts is one of numbers alone, which is the cheapest. */
function ownRowCode({ view, select }: Branch, hasReaders: boolean): Lines {
  const columns = view.columns.flatMap(({ name, type }, index) => {
    const output = select.outputs[index];
    if (!output) return [];
    const isFixed = [...nodesOf(output.expression)].every(
      (node) => node.op !== "column" || node.name.startsWith("by_"),
    );
    const value = valueCode(output.expression);
    const store = (from: string): Lines => [
      doing(`view ${view.name}`, output, type.kind === "decimal"),
      `${member("document", name)} = ${storedCode(type, from)}`,
    ];
    return { name, isFixed, value, lines: store(hasReaders ? member("own", name) : value) };
  });
  const fixed = columns.filter(({ isFixed }) => isFixed).flatMap(({ lines }) => lines);
  return [
    ...(hasReaders ? ["local own = {", columns.map(({ name, value }) => entry(name, value)), "}"] : []),
    ...(fixed.length > 0 ? ["if not current then", fixed, "end"] : []),
    ...columns.filter(({ isFixed }) => !isFixed).flatMap(({ lines }) => lines),
    hasReaders && "hand_on(ctx, readers, state, own)",
  ];
}
