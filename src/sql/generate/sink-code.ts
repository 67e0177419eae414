// A sink over a table or a view is a feed. A stream has no documents to follow, so there a route sends each event to one
// document for its partition, which emits it and stays absent.

import { parseInjectors, type Slot } from "../../actors/feeds/injectors.js";
import { fieldExpression } from "../../lua/projection.js";
import { Failure } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import { nodesOf } from "../check/expression.js";
import type { Labelled, Sink, Source } from "../check/statements.js";
import { type Planned, programName } from "../plan.js";
import { conditionCode, doing, loadedCode, storedCode, unpacked, valueCode } from "./expression-code.js";
import { link } from "./link.js";
import { entry, type Lines, luaString, member, spell } from "./lua-text.js";
import { giveRowCode } from "./reader-code.js";
import { eventRoute } from "./routes.js";

/** A feed's expression over `doc`. It is one expression, so it brings what it needs inside a function. */
export interface FeedExpression {
  readonly lua: string;
  /** Without the library. */
  readonly shown: string;
}

export interface SinkProjection {
  readonly where: FeedExpression | undefined;
  readonly select: ReadonlyMap<string, FeedExpression>;
}

export function sinkProjection({ name, select, columns }: Sink): SinkProjection {
  const wrapped = (labelled: Labelled, result: string): FeedExpression => {
    const read = [...nodesOf(labelled.expression)].filter((node) => node.op === "column");
    const fields = read.map((node) => entry(node.name, loadedCode(node.type, member("doc", node.name))));
    const code = spell([
      doing(`sink ${name}`, labelled, true),
      `local row = { ${[...new Set(fields)].join(" ")} }`,
      `return ${result}`,
    ]);
    return { lua: `(function()\n${link(code)}\nend)()`, shown: code };
  };
  const selected = select.outputs.map((output, index): [string, FeedExpression] => {
    const { expression } = output;
    const copied = expression.op === "column" && fieldExpression(expression.name);
    return [
      columns[index]?.name ?? "",
      copied
        ? { lua: copied, shown: copied }
        : wrapped(output, storedCode(expression.type, valueCode(expression))),
    ];
  });
  return {
    where: select.where && wrapped(select.where, conditionCode(select.where.expression)),
    select: new Map(selected),
  };
}

export function sinkRoute(planned: Planned, sink: Sink, stream: Source): Lines {
  const to = `uri = sluice.uri(${luaString(planned.statePath ?? "")}, record.partition)`;
  return [
    "local reader = {",
    giveRowCode(sink, sink.select.where, sink.select.outputs),
    "}",
    "",
    ...eventRoute(stream, [
      "local gives = reader.give(row)",
      `if gives then out.send{ ${to}, program = ${luaString(programName(planned, "emit"))}, document = gives } end`,
    ]),
  ];
}

export function emitProgram({ name, columns, inject, keyEncoding }: Sink): Lines {
  const names = columns.map((column) => column.name);
  const injectors = inject ? parseInjectors(inject, names, keyEncoding) : undefined;
  invariant(!(injectors instanceof Failure), "a sink's injectors have been checked");
  const typeOf = (column: string) => columns[names.indexOf(column)]?.type ?? { kind: "text" as const };
  const slotCode = (slot: Slot): string =>
    typeof slot === "string"
      ? storedCode(typeOf(slot), unpacked(typeOf(slot), member("row", slot)))
      : `{ ${[...slot].map(([field, inner]) => entry(field, slotCode(inner))).join(" ")} }`;
  const { key, value = new Map(names.map((column) => [column, column])), headers, time } = injectors ?? {};
  const timeCode = (column: string): string =>
    typeOf(column).kind === "timestamp"
      ? `${member("row", column)} and ${member("row", column)} // 1000`
      : member("row", column);
  return [
    "return function(_, row, ctx)",
    [
      `doing = ${luaString(`sink ${name}`)}`,
      `ctx.emit(${luaString(name)}, {`,
      [
        key !== undefined && entry("key", `loaded(${slotCode(key)})`),
        entry("value", slotCode(value)),
        headers !== undefined && headers.size > 0 && entry("headers", slotCode(headers)),
        time !== undefined && entry("time", timeCode(time)),
      ],
      "})",
      "return sluice.KEEP",
    ],
    "end",
  ];
}
