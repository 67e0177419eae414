import { validateBson } from "../../../model/codec/bson-validator.js";
import { Failure, invalid } from "../../../model/failure.js";
import { quote } from "../../../model/quote.js";
import type { NativeCommand } from "../../native.js";
import { bytesOfTree, type Tree, treeOf } from "../bson-tree.js";
import type { Namespace } from "../mongo-call.js";
import type { Reach } from "../mongo-listing.js";
import { MAX_DOCUMENT_BYTES } from "../stored-form.js";

export const BSON_TYPE = "application/bson";

const MAX_DEPTH = 100;

/** The driver and Sluice set these, and all that start with `$`, for the connection that every caller shares. */
const CONNECTION_FIELDS = new Set([
  ...["lsid", "txnNumber", "startTransaction", "autocommit", "maxTimeMS", "speculativeAuthenticate"],
  ...["apiVersion", "apiStrict", "apiDeprecationErrors"],
]);

/** Their first value is no collection. */
export const DATABASE_COMMANDS = [
  "dbStats",
  "ping",
  "hello",
  "isMaster",
  "ismaster",
  "buildInfo",
  "serverStatus",
];

/** What one command may touch, and what it must keep clear of. */
export interface Bounds {
  readonly database: string;
  readonly metadataField: string;
  readonly reach: Reach;
}

/** `body` is the caller's own copy, and is changed in place on its way to the server. */
export interface ReadCommand extends Namespace {
  readonly name: string;
  readonly body: Tree;
}

/** Decodes a command, and settles its collection. With no payload it is a find of everything. */
export function readCommand(command: NativeCommand, reach: Reach): ReadCommand | Failure {
  const { segments, method, path, query, headers, contentType, payload } = command;
  if (method || path || query || headers.length > 0)
    return invalid("A MongoDB command has no method, path, query or headers");
  if (contentType !== "" && !/^application\/bson *(;|$)/i.test(contentType))
    return invalid(`A MongoDB command is ${BSON_TYPE}, not ${quote(contentType)}`);
  const [database, named] = segments;
  if (database === undefined)
    return invalid("A MongoDB command's URI is sink://<store>/<database>[/<collection>]");
  const place = reach(named === undefined ? [database, "any"] : segments);
  if (place instanceof Failure) return place;
  const body = payload.length === 0 ? new Map<string, unknown>() : decode(payload);
  if (body instanceof Failure) return body;
  if (body.size === 0) body.set("find", "");
  return settle(body, database, named, reach);
}

/** The same for a command that is already decoded. `named` is the URI's collection. */
export function settle(
  body: Tree,
  database: string,
  named: string | undefined,
  reach: Reach,
): ReadCommand | Failure {
  const refused = [...body.keys()].find((field) => field.startsWith("$") || CONNECTION_FIELDS.has(field));
  if (refused !== undefined) return invalid(`A command cannot have the field ${quote(refused)}`);
  const [name = ""] = body.keys();
  if (DATABASE_COMMANDS.includes(name) || name === "explain")
    return { name, body, database, collection: named ?? "" };
  const given = body.get(name);
  const collection = given === "" ? named : given;
  if (typeof collection !== "string")
    return invalid(`The command ${quote(name)} needs the name of a collection`);
  if (named !== undefined && collection !== named)
    return invalid(`The command names the collection ${quote(collection)}, and its URI ${quote(named)}`);
  const namespace = reach([database, collection]);
  return namespace instanceof Failure ? namespace : { ...namespace, name, body: body.set(name, collection) };
}

function decode(payload: Buffer): Tree | Failure {
  if (payload.length > MAX_DOCUMENT_BYTES)
    return invalid(`A MongoDB command is at most ${MAX_DOCUMENT_BYTES} bytes`);
  const malformed = validateBson(payload, "bson", MAX_DEPTH);
  if (malformed) return invalid(`The command cannot be read: ${malformed.message}`);
  try {
    const body = treeOf(payload);
    if (bytesOfTree(body).equals(payload)) return body;
  } catch {
    // The driver's codec refuses some values that are valid BSON, such as a regular expression with an unknown option.
  }
  return invalid(
    "The command holds a value that the driver would change, such as an undefined or a DBPointer",
  );
}
