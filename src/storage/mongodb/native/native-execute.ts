import { type Document as Reply, MongoServerError, MongoWriteConcernError } from "mongodb";
import { Failure, invalid, tooLarge, withUnknownOutcome } from "../../../model/failure.js";
import { quote } from "../../../model/quote.js";
import type { NativeReply } from "../../native.js";
import { isOwnPath, namesOwnField } from "../../own-field.js";
import { bytesOfTree, isTree, mentions, type Tree, treeOf } from "../bson-tree.js";
import { DURABLE, type MongoCall } from "../mongo-call.js";
import { withTimeLimit } from "../time-limit.js";
import { type Bounds, BSON_TYPE, DATABASE_COMMANDS, type ReadCommand, settle } from "./command-reader.js";
import { guardRead } from "./native-reads.js";
import { checkProjection, guardFilter } from "./read-guard.js";
import { checkDocument, flagOf, guardUpdate, isReplacement } from "./write-guard.js";

/** Changes a command in place, so that it is safe to send. */
type Guard = (body: Tree, field: string) => Failure | undefined;

const unchanged: Guard = () => undefined;

const modify: Guard = (body, field) =>
  checkProjection(body.get("fields"), field) ??
  rewrite(body, "query", guardFilter, field) ??
  (body.has("update") ? rewrite(body, "update", guardUpdate, field) : undefined);

const updateStatement: Guard = (statement, field) =>
  flagOf(statement.get("multi")) && isReplacement(statement.get("u"))
    ? invalid("A replacement cannot have multi")
    : (statementFilter(statement, field) ?? rewrite(statement, "u", guardUpdate, field));

/** Left out, the filter would become one that matches every document. */
const statementFilter: Guard = (statement, field) =>
  isTree(statement.get("q"))
    ? rewrite(statement, "q", guardFilter, field)
    : invalid("A statement needs its filter, q");

const WRITES = new Map<string, Guard>([
  ["insert", each("documents", checkDocument)],
  ["update", each("updates", updateStatement)],
  ["delete", each("deletes", statementFilter)],
  ["findAndModify", modify],
  ["findandmodify", modify],
  ["createIndexes", (body, field) => refuseMention(body.get("indexes"), field)],
  ["dropIndexes", unchanged],
]);

const READS = new Map<string, Guard>([
  ["count", (body, field) => rewrite(body, "query", guardFilter, field)],
  [
    "distinct",
    (body, field) => refuseMention(body.get("key"), field) ?? rewrite(body, "query", guardFilter, field),
  ],
  ...["collStats", ...DATABASE_COMMANDS].map((name) => [name, unchanged] as const),
]);

/** Nested documents stay bytes and numbers keep their types, so that the reply can be encoded again as it came. */
const REPLY_OPTIONS = {
  raw: true,
  promoteValues: false,
  promoteLongs: false,
  bsonRegExp: true,
  enableUtf8Validation: false,
  readPreference: "primary",
} as const;

export async function execute(
  call: MongoCall,
  command: ReadCommand,
  bounds: Bounds,
  maxBytes: number,
): Promise<NativeReply | Failure> {
  const refusal = command.name === "explain" ? guardExplain(command, bounds) : guardCommand(command, bounds);
  if (refusal) return refusal;
  const writes = WRITES.has(command.name);
  const doubted = (failure: Failure): Failure => (writes ? withUnknownOutcome(failure) : failure);
  const maxTimeMS = Math.max(1, call.remainingMs);
  const sent = { ...Object.fromEntries(command.body), maxTimeMS } as Reply;
  if (writes) sent.writeConcern ??= DURABLE;
  let reply: Reply;
  try {
    const database = call.connection.client.db(call.database);
    reply = await withTimeLimit(maxTimeMS, (signal) => database.command(sent, { ...REPLY_OPTIONS, signal }));
  } catch (error) {
    if (error instanceof MongoWriteConcernError) reply = error.result;
    else if (error instanceof MongoServerError) reply = error.errorResponse;
    else return doubted(call.failureOf(error));
  }
  const members = new Map(Object.entries(reply).map(([name, value]) => [name, opened(value)]));
  const found = members.get("value");
  if (isTree(found)) found.delete(bounds.metadataField);
  const payload = bytesOfTree(members);
  if (payload.length > maxBytes) return doubted(tooLarge(`The reply is larger than ${maxBytes} bytes`));
  const success = flagOf(reply.ok) === 1 && !members.has("writeErrors") && !members.has("writeConcernError");
  return { success, contentType: BSON_TYPE, payload, statusCode: 0, headers: [] };
}

function guardCommand({ name, body }: ReadCommand, { metadataField }: Bounds): Failure | undefined {
  const guard = WRITES.get(name) ?? READS.get(name);
  if (guard) return guard(body, metadataField);
  const allowed = [...WRITES.keys(), ...READS.keys(), "explain"].join(", ");
  return invalid(`The command ${quote(name)} is not allowed. These are: ${allowed}`);
}

function guardExplain({ body, collection }: ReadCommand, bounds: Bounds): Failure | undefined {
  const inner = body.get("explain");
  if (!isTree(inner)) return invalid("An explain takes a command");
  const explained = settle(inner, bounds.database, collection || undefined, bounds.reach);
  if (explained instanceof Failure) return explained;
  return ["find", "aggregate"].includes(explained.name)
    ? guardRead(explained, bounds)
    : guardCommand(explained, bounds);
}

function each(member: string, guard: Guard): Guard {
  return (body, field) => {
    const items = body.get(member);
    if (!Array.isArray(items) || !items.every(isTree))
      return invalid(`The command needs an array of documents in ${member}`);
    for (const item of items) {
      const refusal = guard(item, field);
      if (refusal) return refusal;
    }
    return undefined;
  };
}

function rewrite(
  holder: Tree,
  member: string,
  guard: (value: unknown, field: string) => object | Failure,
  field: string,
): Failure | undefined {
  const guarded = guard(holder.get(member), field);
  return guarded instanceof Failure ? guarded : void holder.set(member, guarded);
}

function refuseMention(value: unknown, field: string): Failure | undefined {
  return mentions(value, (text) => isOwnPath(text, field)) ? namesOwnField(field) : undefined;
}

function opened(value: unknown): unknown {
  if (value instanceof Uint8Array) return treeOf(Buffer.from(value.buffer, value.byteOffset, value.length));
  return Array.isArray(value) ? value.map(opened) : value;
}
