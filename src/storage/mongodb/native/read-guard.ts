// Keeps a user's read to the collections that an address can name, and hides the metadata field and flagged documents
// from it. A pipeline can move a field anywhere, so each collection is cleaned where it enters one, and not at the end.

import { Failure, invalid } from "../../../model/failure.js";
import { quote } from "../../../model/quote.js";
import { isOwnPath, namesOwnField } from "../../own-field.js";
import { isTree, mentions, type Tree, tree } from "../bson-tree.js";
import { notFlagged } from "../stored-form.js";
import type { Bounds } from "./command-reader.js";

/** These only pick and order documents. Left before the field's removal, they can use an index. */
const PICKING = ["$match", "$sort", "$skip", "$limit", "$sample"];
/** The server takes these only as the first stage, as it does a `$match` with `$text`. */
const OPENING = [
  "$match",
  "$geoNear",
  "$search",
  "$searchMeta",
  "$vectorSearch",
  "$documents",
  "$collStats",
  "$indexStats",
];
const RESHAPING = [
  ...[
    "$addFields",
    "$set",
    "$unset",
    "$project",
    "$replaceRoot",
    "$replaceWith",
    "$redact",
    "$unwind",
    "$count",
  ],
  ...["$group", "$bucket", "$bucketAuto", "$sortByCount", "$densify", "$fill", "$setWindowFields"],
];
/** A list of what is allowed, since each release of the server brings stages that write, or read other places. */
const PLAIN_STAGES = new Set([...PICKING, ...OPENING, ...RESHAPING]);

/** A filter that also passes over flagged documents. */
export function guardFilter(filter: unknown, field: string): Tree | Failure {
  if (filter !== undefined && filter !== null && !isTree(filter))
    return invalid("A filter must be a document");
  if (filtersBy(filter, field)) return namesOwnField(field);
  return new Map([...(filter ?? []), ...Object.entries(notFlagged(field))]);
}

/** An upsert copies what its filter asks for into the new document, and so could make up marks. */
function filtersBy(filter: unknown, field: string): boolean {
  if (Array.isArray(filter)) return filter.some((clause) => filtersBy(clause, field));
  const names = ([name, value]: [string, unknown]): boolean =>
    isOwnPath(name, field) || (["$and", "$or", "$nor"].includes(name) && filtersBy(value, field));
  return isTree(filter) && [...filter].some(names);
}

/** The projection of a find comes before the field is removed, so it may not compute anything from it. */
export function checkProjection(projection: unknown, field: string): Failure | undefined {
  if (!isTree(projection)) return undefined;
  const values = [...projection.values()];
  if (mentions(values, (text) => text === field || isOwnPath(text, `$${field}`))) return namesOwnField(field);
  if (!mentions(values, (text) => /^\$\$(ROOT|CURRENT)\b/.test(text))) return undefined;
  return invalid("A projection cannot use $$ROOT or $$CURRENT; use an aggregate");
}

/** For a pipeline that starts at a collection. */
export function guardPipeline(pipeline: unknown, bounds: Bounds): Tree[] | Failure {
  const stages = guardStages(pipeline, bounds);
  if (stages instanceof Failure) return stages;
  const { metadataField: field } = bounds;
  const opening = stages[0] && OPENING.includes(nameOf(stages[0])) ? 1 : 0;
  const rest = stages.slice(opening);
  const reshaping = rest.findIndex((stage) => !PICKING.includes(nameOf(stage)));
  const picking = rest.splice(0, reshaping < 0 ? rest.length : reshaping);
  return [
    ...stages.slice(0, opening),
    tree({ $match: notFlagged(field) }),
    ...picking,
    tree({ $unset: field }),
    ...rest,
  ];
}

function guardStages(pipeline: unknown, bounds: Bounds): Tree[] | Failure {
  if (!Array.isArray(pipeline)) return invalid("A pipeline must be an array of stages");
  const stages: Tree[] = [];
  for (const stage of pipeline) {
    if (!isTree(stage) || stage.size !== 1) return invalid("A stage must be a document with one field");
    const guarded = guardStage(stage, bounds);
    if (guarded instanceof Failure) return guarded;
    stages.push(...guarded);
  }
  return stages;
}

function guardStage(stage: Tree, bounds: Bounds): Tree[] | Failure {
  const name = nameOf(stage);
  if (PLAIN_STAGES.has(name)) return [stage];
  const given = stage.get(name);
  const spec = name === "$unionWith" && typeof given === "string" ? tree({ coll: given }) : given;
  const guard = NESTING.get(name);
  if (!guard) return invalid(`The stage ${quote(name)} is not allowed in a query`);
  if (!isTree(spec)) return invalid(`The stage ${name} takes a document`);
  const after = guard(spec, bounds);
  return after instanceof Failure ? after : [tree({ [name]: spec }), ...after];
}

/** Each changes its stage in place, and gives the stages that must follow it. */
const NESTING = new Map<string, (spec: Tree, bounds: Bounds) => Tree[] | Failure>([
  ["$lookup", (spec, bounds) => guardJoin(spec, "from", bounds)],
  ["$unionWith", (spec, bounds) => guardJoin(spec, "coll", bounds)],
  ["$graphLookup", guardGraph],
  ["$facet", guardFacets],
]);

function guardJoin(spec: Tree, member: string, bounds: Bounds): [] | Failure {
  const pipeline = checkSource(spec, member, bounds) ?? guardPipeline(spec.get("pipeline") ?? [], bounds);
  if (pipeline instanceof Failure) return pipeline;
  spec.set("pipeline", pipeline);
  return [];
}

function guardGraph(spec: Tree, bounds: Bounds): Tree[] | Failure {
  const { metadataField: field } = bounds;
  const filter = checkSource(spec, "from", bounds) ?? guardFilter(spec.get("restrictSearchWithMatch"), field);
  if (filter instanceof Failure) return filter;
  spec.set("restrictSearchWithMatch", filter);
  return [tree({ $unset: `${String(spec.get("as"))}.${field}` })];
}

function guardFacets(spec: Tree, bounds: Bounds): [] | Failure {
  for (const [name, pipeline] of spec) {
    const stages = guardStages(pipeline, bounds);
    if (stages instanceof Failure) return stages;
    spec.set(name, stages);
  }
  return [];
}

/** A join without a collection starts from `$documents`. */
function checkSource(spec: Tree, member: string, { database, reach }: Bounds): Failure | undefined {
  const collection = spec.get(member) ?? "any";
  if (typeof collection !== "string" || spec.has("db"))
    return invalid("A stage can read only a collection of the same database, given by its name");
  const namespace = reach([database, collection]);
  return namespace instanceof Failure ? namespace : undefined;
}

export function nameOf(stage: Tree): string {
  return stage.keys().next().value ?? "";
}
