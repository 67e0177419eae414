// Rewrites a user's write so that it leaves the metadata field as it is, whatever that holds. Operators only have to
// keep clear of it. What replaces a whole document becomes a pipeline that carries the stored field over, on the server
// and in the same step, so no commit of Sluice's can come between.

import { Failure, invalid } from "../../../model/failure.js";
import { quote } from "../../../model/quote.js";
import { isOwnPath, namesOwnField } from "../../own-field.js";
import { bytesOfTree, isTree, mentions, type Tree, tree } from "../bson-tree.js";
import { checkServerFields } from "../server-fields.js";
import { nameOf } from "./read-guard.js";

const OPERATORS = new Set([
  ...["$set", "$setOnInsert", "$unset", "$rename", "$inc", "$mul", "$min", "$max", "$currentDate", "$bit"],
  ...["$addToSet", "$push", "$pop", "$pull", "$pullAll"],
]);
const ROOTS = ["$$ROOT", "$$CURRENT"];

export function checkDocument(document: unknown, field: string): Failure | undefined {
  if (!isTree(document)) return invalid("A document to write must be an object");
  if ([...document.keys()].some((name) => isOwnPath(name, field))) return namesOwnField(field);
  const dollars = [...document.keys()].filter((name) => name.startsWith("$"));
  if (dollars.length === 0) return undefined;
  return checkServerFields(bytesOfTree(new Map(dollars.map((name) => [name, null]))), "The document");
}

export function isReplacement(update: unknown): update is Tree {
  return isTree(update) && !nameOf(update).startsWith("$");
}

/** Takes operators, a replacement or a pipeline. */
export function guardUpdate(update: unknown, field: string): Tree | Tree[] | Failure {
  if (Array.isArray(update)) {
    const stages = update.map((stage) => guardStage(stage, field));
    return stages.find((stage) => stage instanceof Failure) ?? (stages as Tree[]);
  }
  if (!isTree(update)) return invalid("An update must be a document or a pipeline");
  if (!isReplacement(update)) return checkOperators(update, field) ?? update;
  const newRoot = { $mergeObjects: [{ _id: "$_id" }, { $literal: update }, { [field]: `$${field}` }] };
  return checkDocument(update, field) ?? [tree({ $replaceWith: newRoot })];
}

function checkOperators(update: Tree, field: string): Failure | undefined {
  for (const [operator, changes] of update) {
    if (!OPERATORS.has(operator)) return invalid(`${quote(operator)} is not an update operator`);
    if (!isTree(changes)) return invalid(`${operator} takes a document`);
    const paths = [...changes.keys(), ...(operator === "$rename" ? changes.values() : [])];
    if (paths.some((path) => isOwnPath(String(path), field))) return namesOwnField(field);
  }
  return undefined;
}

function guardStage(stage: unknown, field: string): Tree | Failure {
  if (!isTree(stage) || stage.size !== 1) return invalid("A stage must be a document with one field");
  const name = nameOf(stage);
  const given = stage.get(name);
  const targets = isTree(given) ? [...given.keys()] : name === "$unset" ? [given].flat() : [];
  const paths = [`$${field}`, ...ROOTS.map((root) => `${root}.${field}`)];
  if (
    targets.some((path) => isOwnPath(String(path), field)) ||
    mentions(given, (text) => paths.some((path) => isOwnPath(text, path)))
  )
    return namesOwnField(field);
  const spec = withCleanRoots(given, field);
  switch (name) {
    case "$set":
    case "$addFields":
    case "$unset":
      return stage.set(name, spec);
    case "$project":
      if (isTree(spec) && spec.size > 0 && !excludes(spec)) spec.set(field, true);
      return stage.set(name, spec);
    case "$replaceWith":
      return replacing(spec, field);
    case "$replaceRoot":
      return isTree(spec) && spec.has("newRoot")
        ? replacing(spec.get("newRoot"), field)
        : invalid("$replaceRoot needs newRoot");
    default:
      return invalid(`The stage ${quote(name)} is not allowed in an update`);
  }
}

/** A copy of the whole document would otherwise put the metadata among the user's fields. */
function withCleanRoots(expression: unknown, field: string): unknown {
  if (ROOTS.includes(expression as string)) return tree({ $unsetField: { field, input: expression } });
  if (Array.isArray(expression)) return expression.map((item) => withCleanRoots(item, field));
  if (!isTree(expression) || expression.has("$literal")) return expression;
  return new Map(Array.from(expression, ([name, value]) => [name, withCleanRoots(value, field)]));
}

/** `$mergeObjects` takes a null for an empty document, so what is no document is left for the server to refuse. */
function replacing(newRoot: unknown, field: string): Tree {
  const kept = { $mergeObjects: [{ $unsetField: { field, input: "$$root" } }, { [field]: `$${field}` }] };
  const checked = { $cond: [{ $eq: [{ $type: "$$root" }, "object"] }, kept, "$$root"] };
  return tree({ $replaceWith: { $let: { vars: { root: newRoot }, in: checked } } });
}

/** Whether a projection lists what to drop. `_id` may stand in either kind, and decides only when it is alone. */
function excludes(projection: Tree): boolean {
  const [, first] = [...projection].find(([name]) => name !== "_id") ?? ["_id", projection.get("_id")];
  return isTree(first) ? !nameOf(first).startsWith("$") && excludes(first) : isOff(first);
}

/** Of a value in a projection: `false`, or a zero of any type. */
export function isOff(value: unknown): boolean {
  return flagOf(value) === 0;
}

/** The number that a boolean or a number of any BSON type stands for. */
export function flagOf(value: unknown): number | undefined {
  if (typeof value === "boolean" || typeof value === "number") return Number(value);
  const type = (value as { _bsontype?: string } | null | undefined)?._bsontype ?? "";
  return ["Int32", "Long", "Double", "Decimal128"].includes(type) ? Number(String(value)) : undefined;
}
