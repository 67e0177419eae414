import { MongoServerError } from "mongodb";
import { copyOf } from "../../../model/codec/byte-writer.js";
import { withoutField } from "../../../model/codec/document-rewrite.js";
import { Failure, invalid } from "../../../model/failure.js";
import { quote } from "../../../model/quote.js";
import { type Oversized, PageFill } from "../../listing.js";
import type { NativeCount, Projection, QueryOptions, SeekOptions } from "../../native.js";
import { isTree, type Tree, tree } from "../bson-tree.js";
import { beyond, positionOf } from "../id-seek.js";
import { MongoCall, SIMPLE_COLLATION } from "../mongo-call.js";
import { countOf } from "../mongo-listing.js";
import type { Bounds, ReadCommand } from "./command-reader.js";
import { checkProjection, guardFilter, guardPipeline } from "./read-guard.js";
import { flagOf, isOff } from "./write-guard.js";

/** These would keep a cursor open, give part of an answer, or give no documents. */
const REFUSED = [
  "tailable",
  "awaitData",
  "noCursorTimeout",
  "allowPartialResults",
  "explain",
  "writeConcern",
];
const PAGING = ["skip", "limit", "batchSize", "singleBatch", "cursor"];
/** What a count takes over from its find or aggregate. With any of them it is exact. */
const COUNT_OPTIONS = ["hint", "collation", "readConcern", "let", "allowDiskUse"];

const MAX_TIME_EXPIRED = 50;
/** Errors that lie in the server's state. Any other that a user's query meets lies in the query. */
const PASSING = new Set([
  ...[6, 7, 89, 9001], // the network
  ...[91, 189, 10107, 11600, 11601, 11602, 13435, 13436], // a shutdown or a change of primary
  ...[24, 43, 63, 133, 134, 150, 175, 237, 262, 13388], // a lock, a lost cursor, a shard that moves or is away
  ...[146, 365, 462], // load
]);

/** A call that carries a user's query. */
export class QueryCall extends MongoCall {
  override failureOf(error: unknown): Failure {
    const code = error instanceof MongoServerError ? Number(error.code) : undefined;
    const text = this.connection.describe(error);
    if (code === MAX_TIME_EXPIRED || this.remainingMs === 0)
      return new Failure("DEADLINE_EXCEEDED", `The query outlasted the Store's timeout: ${text}`);
    return code === undefined || PASSING.has(code)
      ? super.failureOf(error)
      : invalid(`MongoDB refused the query: ${text}`);
  }
}

/** Guards a find or an aggregate in place. `more` are stages to follow the pipeline. */
export function guardRead(
  { name, body }: ReadCommand,
  bounds: Bounds,
  more: Tree[] = [],
): Failure | undefined {
  if (name !== "find" && name !== "aggregate")
    return invalid(`A query is a find or an aggregate, not ${quote(name)}`);
  const refused = REFUSED.find((field) => body.has(field) && body.get(field) !== false);
  if (refused) return invalid(`A query cannot have the field ${refused}`);
  const pipeline = body.get("pipeline");
  const guarded =
    name === "find"
      ? (checkProjection(body.get("projection"), bounds.metadataField) ??
        guardFilter(body.get("filter"), bounds.metadataField))
      : guardPipeline(Array.isArray(pipeline) ? [...(pipeline as unknown[]), ...more] : pipeline, bounds);
  if (guarded instanceof Failure) return guarded;
  body.set(name === "find" ? "filter" : "pipeline", guarded);
  return undefined;
}

export async function queryPage(
  call: QueryCall,
  command: ReadCommand,
  bounds: Bounds,
  { offset, size, sort, projection, maxBytes }: QueryOptions,
): Promise<{ documents: Buffer[]; hasMore: boolean } | Oversized | Failure> {
  const { name, body } = command;
  const order = new Map(sort.map(({ field, descending }) => [field, descending ? -1 : 1]));
  const kept = projection && treeOfProjection(projection);
  // One more than the page tells whether there is another.
  const limit = size + 1;
  for (const field of PAGING) body.delete(field);
  const stages: Tree[] = [];
  if (name === "find") {
    if (order.size > 0) body.set("sort", order);
    if (kept) body.set("projection", kept);
    body
      .set("skip", offset)
      .set("limit", limit)
      .set("batchSize", limit + 1);
  } else {
    if (order.size > 0) stages.push(tree({ $sort: order }));
    stages.push(tree({ $skip: offset }), tree({ $limit: limit }));
    if (kept?.size) stages.push(tree({ $project: kept }));
    body.set("cursor", { batchSize: limit + 1 });
  }
  const page = guardRead(command, bounds, stages) ?? (await fetchPage(call, body, size, maxBytes, bounds));
  if (page instanceof Failure) return page;
  return page.fill.full ? { kind: "oversized" } : { documents: page.fill.items, hasMore: page.more };
}

export async function countMatches(
  call: QueryCall,
  command: ReadCommand,
  bounds: Bounds,
): Promise<NativeCount | Failure> {
  const { name, body } = command;
  const filter = body.get("filter");
  const everything = name === "find" && (!isTree(filter) || filter.size === 0);
  const refusal = guardRead(command, bounds);
  if (refusal) return refusal;
  if (body.has("min") || body.has("max"))
    return invalid("A count cannot have min or max; put the range in its filter");
  const options = Object.fromEntries([...body].filter(([field]) => COUNT_OPTIONS.includes(field)));
  if (everything && Object.keys(options).length === 0) {
    return call.command<{ n: unknown }>({ count: call.collection }).then(
      ({ n }) => ({ count: Number(n), estimated: true }),
      (error: unknown) => call.failureOf(error),
    );
  }
  const stages = name === "find" ? [{ $match: body.get("filter") }] : (body.get("pipeline") as Tree[]);
  const count = await countOf(call, stages, options);
  return count instanceof Failure ? count : { count, estimated: false };
}

export async function seekPage(
  call: QueryCall,
  command: ReadCommand,
  bounds: Bounds,
  { after, size, projection, maxBytes }: SeekOptions,
): Promise<{ documents: Buffer[]; position: Buffer | undefined } | Oversized | Failure> {
  const { body } = command;
  if (projection) body.set("projection", treeOfProjection(projection));
  const direction = checkSeekable(command) ?? guardRead(command, bounds) ?? directionOf(body.get("sort"));
  if (direction instanceof Failure) return direction;
  const rest = beyond(after, direction < 0);
  if (rest instanceof Failure) return rest;
  // The next page starts from an `_id`, so it is fetched even where it is not wanted.
  const kept = body.get("projection");
  const hidesId = isTree(kept) && isOff(kept.get("_id")) && kept.delete("_id");
  for (const field of PAGING) body.delete(field);
  body.set("filter", { $and: [body.get("filter"), rest] }).set("sort", { _id: direction });
  body
    .set("collation", SIMPLE_COLLATION)
    .set("limit", size + 1)
    .set("batchSize", size + 2);
  const page = await fetchPage(call, body, size, maxBytes, bounds);
  if (page instanceof Failure) return page;
  const { items, oversized } = page.fill;
  const last = page.more ? items.at(-1) : undefined;
  const position = last && positionOf(last);
  if (last && !position) return invalid("A scan needs documents that have an _id");
  return (
    oversized ?? { documents: hidesId ? items.map((item) => withoutField(item, "_id")) : items, position }
  );
}

function checkSeekable({ name, body }: ReadCommand): Failure | undefined {
  if (name !== "find") return invalid(`A scan is a find, not ${quote(name)}`);
  const refused = ["skip", "limit", "returnKey"].find((field) => body.has(field));
  if (refused) return invalid(`A scan cannot have the field ${refused}`);
  const collation = body.get("collation");
  if (isTree(collation) && collation.get("locale") !== "simple")
    return invalid("A scan takes only the simple collation");
  const projection = body.get("projection");
  const changesId = ([path, value]: [string, unknown]): boolean =>
    path.startsWith("_id.") || (path === "_id" && flagOf(value) === undefined);
  return isTree(projection) && [...projection].some(changesId)
    ? invalid("A scan's projection may leave _id out, but not change it")
    : undefined;
}

function directionOf(sort: unknown): number | Failure {
  if (sort === undefined || (isTree(sort) && sort.size === 0)) return 1;
  const direction = isTree(sort) && sort.size === 1 ? flagOf(sort.get("_id")) : undefined;
  return direction === 1 || direction === -1 ? direction : invalid("A scan sorts only by _id, as 1 or -1");
}

function treeOfProjection({ fields, exclude }: Projection): Tree {
  return new Map(fields.map((field) => [field, !exclude]));
}

async function fetchPage(
  call: QueryCall,
  body: Tree,
  size: number,
  maxBytes: number,
  { metadataField }: Bounds,
): Promise<{ fill: PageFill<Buffer>; more: boolean } | Failure> {
  const fill = new PageFill<Buffer>(maxBytes);
  let more = false;
  const take = (raw: Buffer): boolean => {
    more = fill.items.length === size || !fill.admits(raw.length);
    if (!more)
      fill.items.push(
        raw.includes(metadataField) ? withoutField(raw, metadataField) : copyOf(raw, 0, raw.length),
      );
    return !more;
  };
  return (await call.read(Object.fromEntries(body), (batch) => batch.every(take))) ?? { fill, more };
}
