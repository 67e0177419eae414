// The routes of a source. A table has one, which sends each record to its row. A stream keeps no rows, so each select
// from it reads the topic for itself: one that is added or rebuilt starts at the earliest record, and one that fails on
// a record gives a dead letter of its own, whose replay reaches no other.

import { DEFAULT_PLACEHOLDER } from "../../actors/sources/unavailable-columns.js";
import { quote } from "../../model/quote.js";
import { reading } from "../check/conversions.js";
import { column, nodesOf } from "../check/expression.js";
import type { Selector, Source, SourceColumn } from "../check/statements.js";
import { type Branch, type Plan, type Planned, programName } from "../plan.js";
import { conditionCode, doing, keyCode, packed, valueCode } from "./expression-code.js";
import { entry, type Lines, luaString, member } from "./lua-text.js";
import { readerCode } from "./reader-code.js";

/** Debezium sends a placeholder for a long column that an update did not change. The row keeps what it has of it. */
export function keepsUnsent({ encodings: { value }, key }: Source): boolean {
  return key.length > 0 && (value?.format === "debezium" || value?.format === "connect");
}

export function tableRoute(plan: Plan, planned: Planned, source: Source): Lines {
  const keys = source.key.flatMap((name) => source.columns.filter((one) => one.name === name));
  const early = filteredColumns(source);
  const parts = keys.map(({ name, type }) => ({ type, value: packed(type, member("row", name)) }));
  const rest = source.columns.filter((one) => !keys.includes(one) && !early.includes(one));
  const keeps = keepsUnsent(source);
  const decimals = source.columns.filter(({ type }) => type.kind === "decimal");
  return [
    "local function send(out, row, document)",
    [
      `doing = ${luaString(`source ${source.name}`)}`,
      `local key = fit_key(${keyCode(parts, undefined)}, ${plan.placement.maxKeyBytes})`,
      ...decimals.map(({ name }) => `${member("row", name)} = pack(${member("row", name)})`),
      `out.send{ uri = sluice.uri(${luaString(planned.path ?? "")}, key), program = ${luaString(programName(planned, "row"))}, document = document }`,
    ],
    "end",
    "",
    `local function read_rest(record, value, row${keeps ? ", unsent" : ""})`,
    rest.flatMap((one) => sentCode(source, one)),
    "end",
    "",
    "return function(record, out)",
    [
      "local value, row = record.value, {}",
      "if value == nil or value == null then",
      [
        ...keys.flatMap((key) => readCode(source, key, deletedCode(source, key))),
        "return send(out, row, {})",
      ],
      "end",
      keeps && "local unsent = {}",
      ...filterCode(source),
      ...keys.filter((key) => !early.includes(key)).flatMap((key) => readCode(source, key)),
      `local is_read, fault = pcall(read_rest, record, value, row${keeps ? ", unsent" : ""})`,
      `if is_read then return send(out, row, { row = row${keeps ? ", unsent = unsent" : ""} }) end`,
      "-- The row makes the dead letter, since only it knows whether a later record has replaced this one.",
      "send(out, row, { fault = fault, record = {",
      source.columns.map((one) =>
        entry(one.name, `attempt(function() return ${selectorCode(source, one.selector)} end)`),
      ),
      "} })",
    ],
    "end",
  ];
}

export function streamRoute(plan: Plan, source: Source, branch: Branch): Lines {
  const place = branch.select.grouping ? "nil" : 'record.partition .. "," .. record.offset';
  return [
    "local reader = {",
    readerCode(plan, branch),
    "}",
    "",
    ...eventRoute(source, [
      `local place = ${place}`,
      "reader.send(out, reader, place, nil, offer(reader, row, place))",
    ]),
  ];
}

/** Runs `body` with each event of a stream as `row`. A null record is no event. */
export function eventRoute(source: Source, body: Lines): Lines {
  const early = filteredColumns(source);
  return [
    "return function(record, out)",
    [
      "local value, row = record.value, {}",
      "if value == nil or value == null then return end",
      ...filterCode(source),
      ...source.columns.filter((one) => !early.includes(one)).flatMap((one) => readCode(source, one)),
      ...body,
    ],
    "end",
  ];
}

function filteredColumns({ filter, columns }: Source): SourceColumn[] {
  const nodes = filter ? [...nodesOf(filter.expression)] : [];
  return columns.filter(({ name }) => nodes.some((node) => node.op === "column" && node.name === name));
}

/** It comes first, so that a record which it drops may be of any shape. If it lacks a column, the row applies it. */
function filterCode(source: Source): Lines {
  const { filter } = source;
  if (!filter) return [];
  const isWhole = keepsUnsent(source) ? "not next(unsent) and " : "";
  return [
    ...filteredColumns(source).flatMap((one) => sentCode(source, one)),
    doing(`source ${source.name}`, filter),
    `if ${isWhole}not ${conditionCode(filter.expression)} then return end`,
  ];
}

/** Reads the column, or notes in `unsent` that the record has only its placeholder. */
function sentCode(source: Source, one: SourceColumn): Lines {
  if (!keepsUnsent(source) || source.key.includes(one.name)) return readCode(source, one);
  const isUnsent = `${selectorCode(source, one.selector)} == ${luaString(DEFAULT_PLACEHOLDER)}`;
  return [`if ${isUnsent} then ${member("unsent", one.name)} = true else`, readCode(source, one), "end"];
}

function readCode(source: Source, one: SourceColumn, selected = selectorCode(source, one.selector)): Lines {
  const read = valueCode(reading(column("?", one.type), one)).replace(member("row", "?"), () => selected);
  const checked = one.type.kind === "decimal" && (one.limit ?? 0) > 34 ? `storable(${read})` : read;
  return [
    `doing = ${luaString(`source ${source.name}, column ${quote(one.name)}`)}`,
    `${member("row", one.name)} = ${one.required ? `required(${checked})` : checked}`,
  ];
}

function stepsCode(holder: string, path: Selector["path"]): string {
  return path.reduce<string>(
    (code, step) => `field(${code}, ${typeof step === "number" ? step + 1 : luaString(step)})`,
    holder,
  );
}

function selectorCode(source: Source, { part, path }: Selector, value = "object_of(value)"): string {
  const within = (holder: string, steps: Selector["path"]): string =>
    steps.length > 0 ? stepsCode(`decoded(${holder})`, steps) : holder;
  switch (part) {
    case "timestamp":
      return "record.time";
    case "key":
      return within("record.key", path);
    case "header":
      return within(member("record.headers", String(path[0])), path.slice(1));
    case "value":
      if (path.length === 0) return "value";
      return source.byName ? `field_named(${value}, ${luaString(String(path[0]))})` : stepsCode(value, path);
  }
}

/** A null record has no fields. So a key column of the value is sought in Debezium's row before, then in the record's key. */
function deletedCode(source: Source, { selector, name }: SourceColumn): string {
  if (selector.part !== "value") return selectorCode(source, selector);
  const last = selector.path.at(-1);
  const before =
    selector.path.length > 0 ? selectorCode(source, selector, "record.before or NOTHING") : "nil";
  return `deleted_key(${before}, record.key, ${luaString(typeof last === "string" ? last : name)}, ${source.key.length === 1})`;
}
