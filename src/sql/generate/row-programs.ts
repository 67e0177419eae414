// The programs of a document that is one row of a table or a view.

import type { Source } from "../check/statements.js";
import type { Plan, Planned } from "../plan.js";
import { conditionCode, doing, loadedCode, storedCode, unpacked } from "./expression-code.js";
import { entry, type Lines, luaString, member } from "./lua-text.js";
import { readersCode } from "./reader-code.js";
import { keepsUnsent } from "./routes.js";

/** Replaces the row with `incoming.row`, or deletes it if there is none, and tells its readers. */
export function rowProgram(plan: Plan, planned: Planned): Lines {
  const { statement } = planned;
  const { columns } = statement;
  const isTable = statement.kind === "source";
  const retentionMs = statement.kind === "sink" ? undefined : statement.retentionMs;
  return [
    ...readersCode(plan, planned),
    "",
    "return function(current, incoming, ctx)",
    [
      isTable && "if ctx.overtaken then return sluice.KEEP end",
      isTable && "if incoming.fault then error(incoming.fault, 0) end",
      !isTable && retentionMs !== undefined && "if incoming.expired then return sluice.DELETE end",
      "local state, given = current and current.__sql or {}, incoming.row",
      "local row = given and {",
      columns.map(({ name, type }) => entry(name, unpacked(type, member("given", name)))),
      "}",
      ...(isTable && keepsUnsent(statement) ? unsentCode(statement) : []),
      "hand_on(ctx, readers, state, row)",
      "if not row then return current and sluice.DELETE or sluice.KEEP end",
      isTable && retentionMs !== undefined && `ctx.expire(ctx.time + ${retentionMs})`,
      "return {",
      [
        ...columns.map(({ name, type }) => entry(name, storedCode(type, member("row", name)))),
        "__sql = state.gave and state,",
      ],
      "}",
    ],
    "end",
  ];
}

function unsentCode({ name, columns, key, filter }: Source): Lines {
  const kept = columns.filter((column) => !key.includes(column.name));
  return [
    "local unsent = incoming.unsent or NOTHING",
    `doing = ${luaString(`source ${name}`)}`,
    'if not current and next(unsent) then fail("the change leaves out %s, and there is no row that has it", (next(unsent))) end',
    ...kept.map(
      ({ name, type }) =>
        `if ${member("unsent", name)} then ${member("row", name)} = ${loadedCode(type, member("current", name))} end`,
    ),
    filter && doing(`source ${name}`, filter),
    filter && `if next(unsent) and not ${conditionCode(filter.expression)} then return sluice.KEEP end`,
  ];
}

/** Sent to each stored row, for a view that was added later. */
export function fillProgram(plan: Plan, planned: Planned): Lines {
  const { name, columns } = planned.statement;
  return [
    ...readersCode(plan, planned),
    "",
    "local function load(document)",
    [
      `doing = ${luaString(`a stored row of ${name}`)}`,
      "return {",
      columns.map((column) => entry(column.name, loadedCode(column.type, member("document", column.name)))),
      "}",
    ],
    "end",
    "",
    "return function(current, _, ctx)",
    ["return current and fill(ctx, readers, current, load) or sluice.KEEP"],
    "end",
  ];
}

/** Fails, and so makes the dead letter of an expression. A replay fails only while the row still gives nothing. */
export const REPORT_PROGRAM: Lines = [
  "return function(current, incoming, ctx)",
  [
    "local gave = current and current.__sql and current.__sql.gave",
    'if ctx.replayed and type(gave and gave[incoming.reader]) ~= "string" then return sluice.KEEP end',
    "error(incoming.fault, 0)",
  ],
  "end",
];
