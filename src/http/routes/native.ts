import { z } from "zod";
import { documentFromJson } from "../../model/codec/json-reader.js";
import { documentToJson } from "../../model/codec/json-writer.js";
import type { Dialect } from "../../model/document.js";
import { Failure } from "../../model/failure.js";
import { pacedPage } from "../../service/paced-coding.js";
import { cursorBytes } from "../../service/cursor.js";
import {
  type Command,
  DEFAULT_PAGE_SIZE,
  MAX_PAGE_SIZE,
  NATIVE_EXECUTE,
  NATIVE_READ,
  nativeCount,
  nativeExecute,
  nativeQuery,
  nativeScan,
  parseCommandUri,
} from "../../service/native.js";
import { type Services, storeOf } from "../../service/services.js";
import { documentShape } from "../../service/shapes.js";
import { toEngineOfPath } from "../gateway/by-path.js";
import type { Gateway } from "../gateway/gateway.js";
import { type Answer, Encoded, MEDIA_TYPES, type RouteRequest } from "../message.js";
import { fieldsOf, payloadOf, withVerb } from "../native-body.js";
import { problemOf } from "../problem.js";
import { defineRoute, type Route } from "../route.js";

const pathShape = z.string().describe("sink://<store>, and as much of a path as the command needs");

const queryShape = z
  .strictObject({
    path: pathShape,
    command: documentShape.optional().describe("A find or an aggregate, or the body of a _search"),
    mode: z.enum(["page", "count", "scan"]).default("page"),
    page: z
      .int()
      .min(1)
      .max(2 ** 32 - 1)
      .optional(),
    page_size: z.int().min(1).max(MAX_PAGE_SIZE).default(DEFAULT_PAGE_SIZE),
    sort: z.array(z.strictObject({ field: z.string(), descending: z.boolean().default(false) })).optional(),
    projection: z
      .strictObject({ fields: z.array(z.string()), exclude: z.boolean().default(false) })
      .optional(),
    cursor: z.string().nullish(),
  })
  .refine(
    ({ mode, page, sort }) => mode === "page" || (page ?? sort) === undefined,
    'only the mode "page" has a page and a sort',
  )
  .refine(({ mode, cursor }) => mode === "scan" || !cursor, 'only the mode "scan" has a cursor');

const executeShape = z.strictObject({
  path: pathShape,
  command: z
    .union([documentShape, z.string()])
    .optional()
    .describe("MongoDB's command, or the body for a search cluster"),
  method: z.string().default(""),
  endpoint: z
    .string()
    .default("")
    .describe("For a search cluster: the path after the index, and any query string"),
});

export const nativeRoutes: Route[] = [
  defineRoute({
    ...NATIVE_READ,
    method: "POST",
    path: "/v1/query",
    summary: "A query in the backend's own language: one page of it, its count, or a scan of it",
    rawBody: queryShape,
    answer: z.object({
      documents: z.array(documentShape).optional(),
      has_more: z.boolean().optional(),
      next_cursor: z.string().nullable().optional(),
      count: z.int().optional(),
      estimated: z.boolean().optional(),
    }),
    handle: query,
    handleAtGateway: forwarding(queryShape, "reads"),
  }),
  defineRoute({
    ...NATIVE_EXECUTE,
    method: "POST",
    path: "/v1/execute",
    summary: "A command in the backend's own language, from a list of those that are allowed",
    rawBody: executeShape,
    answer: z.object({ success: z.boolean(), status: z.int().optional(), reply: z.unknown() }),
    handle: execute,
    handleAtGateway: forwarding(executeShape, "writes"),
  }),
];

async function query(request: RouteRequest, services: Services): Promise<Answer> {
  const fields = fieldsOf(request, queryShape);
  if (fields instanceof Failure) return fields;
  const given = commandOf(request, services, fields.path);
  if (given instanceof Failure) return given;
  const { dialect } = given;
  const command = { ...given, payload: dialect === "bson" ? withVerb(given.payload) : given.payload };
  const { mode, page = 1, page_size: size, sort = [], projection } = fields;
  if (mode === "count") return nativeCount(services, command);
  const cursor = cursorBytes(fields.cursor ?? "");
  if (cursor instanceof Failure) return cursor;
  const found = await (mode === "page"
    ? nativeQuery(services, { command, page, pageSize: size, sort, projection }, request.caller)
    : nativeScan(services, { command, batchSize: size, cursor, projection }, request.caller));
  if (found instanceof Failure) return found;
  const items = [];
  for (const payload of found.documents) {
    const document = dialect === "bson" ? payload : documentFromJson(payload, dialect);
    if (document instanceof Failure) return document;
    items.push({ document });
  }
  const rest: Record<string, boolean | string | null> =
    "hasMore" in found
      ? { has_more: found.hasMore }
      : { next_cursor: found.nextCursor.toString("base64url") || null };
  const bytes = await pacedPage(services, items, rest, request.answerEncoding, dialect);
  return bytes instanceof Failure
    ? problemOf(bytes, 406)
    : new Encoded(bytes, MEDIA_TYPES[request.answerEncoding]);
}

async function execute(request: RouteRequest, services: Services): Promise<Answer> {
  const fields = fieldsOf(request, executeShape);
  if (fields instanceof Failure) return fields;
  const given = commandOf(request, services, fields.path);
  if (given instanceof Failure) return given;
  const [path = "", ...parameters] = fields.endpoint.split("?");
  const command = { ...given, method: fields.method, path, query: parameters.join("?") };
  const reply = await nativeExecute(services, command, request.caller);
  if (reply instanceof Failure) return reply;
  const { success, statusCode, contentType, payload } = reply;
  if (given.dialect === "bson")
    return new Encoded(`{"success":${success},"reply":${documentToJson(payload, "bson")}}`);
  const text =
    contentType.includes("json") && payload.length > 0
      ? payload.toString()
      : JSON.stringify(payload.toString());
  return new Encoded(`{"success":${success},"status":${statusCode},"reply":${text}}`);
}

function commandOf(
  request: RouteRequest,
  services: Services,
  uri: string,
): (Command & { dialect: Dialect }) | Failure {
  const place = parseCommandUri(uri);
  const store = place instanceof Failure ? place : storeOf(services, place.store);
  if (store instanceof Failure) return store;
  const { dialect } = store.actor.rules;
  const payload = payloadOf(request, dialect);
  return payload instanceof Failure
    ? payload
    : { uri, method: "", path: "", query: "", headers: [], ...payload, dialect };
}

function forwarding(shape: z.ZodType<{ path: string }>, effect: "reads" | "writes") {
  return (request: RouteRequest, gateway: Gateway): Answer | Promise<Answer> => {
    const fields = fieldsOf(request, shape);
    return fields instanceof Failure ? fields : toEngineOfPath(request, gateway, fields.path, effect);
  };
}
