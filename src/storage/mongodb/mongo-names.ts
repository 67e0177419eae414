import { type Failure, invalid } from "../../model/failure.js";
import { quote } from "../../model/quote.js";
import type { Namespace } from "./mongo-call.js";

export const DEFAULT_INTERNAL_DATABASE = "sluice_internal";

const SERVER_DATABASES = new Set(["admin", "local", "config"]);
const MAX_DATABASE_BYTES = 63;
const MAX_NAMESPACE_BYTES = 255;

/** The collection that a path names, if an address may reach it. */
export function namespaceOf(
  segments: readonly string[],
  internalDatabases: readonly string[],
): Namespace | Failure {
  const [database, collection] = segments;
  if (database === undefined || collection === undefined || segments.length > 2) {
    return invalid(`A MongoDB path is database/collection, not ${quote(segments.join("/"))}`);
  }
  // Names that differ only in case cannot both exist, so another spelling could shut Sluice out of its own.
  const reserved = [...internalDatabases, DEFAULT_INTERNAL_DATABASE].some(
    (name) => name.toLowerCase() === database.toLowerCase(),
  );
  const problem = reserved ? "is where Sluice keeps its own records" : databaseProblem(database);
  if (problem) return invalid(`The database ${quote(database)} ${problem}`);
  if (/^system\.|^\.|[$\0]/.test(collection)) {
    return invalid(
      `The collection ${quote(collection)} cannot start with "system." or ".", or hold "$" or U+0000`,
    );
  }
  if (Buffer.byteLength(`${database}.${collection}`) > MAX_NAMESPACE_BYTES) {
    return invalid(`A database and collection name together are at most ${MAX_NAMESPACE_BYTES} bytes`);
  }
  return { database, collection };
}

export function databaseProblem(name: string): string | undefined {
  if (SERVER_DATABASES.has(name.toLowerCase())) return "belongs to MongoDB itself";
  if (name === "" || /[/\\. "$\0]/.test(name))
    return 'cannot be empty, or hold a space, U+0000 or any of / \\ . " $';
  return Buffer.byteLength(name) > MAX_DATABASE_BYTES
    ? `is longer than ${MAX_DATABASE_BYTES} bytes`
    : undefined;
}
