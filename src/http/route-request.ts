import type { Socket } from "node:net";
import { closest } from "fastest-levenshtein";
import type { FastifyRequest } from "fastify";
import { z } from "zod";
import type { Caller } from "../actors/ports/store-port.js";
import type { Encoding } from "../model/wire/request-context.js";
import { Problem } from "./problem.js";
import { JSON_TYPE, type Route, type RouteRequest } from "./route.js";

export const BSON_TYPE = "application/bson";

export const MEDIA_TYPES = { json: JSON_TYPE, bson: BSON_TYPE };

/** curl labels every `-d` body a form, unless it is told otherwise. */
const READ_AS_JSON = /^application\/(json|[\w.-]+\+json|x-www-form-urlencoded) *(;|$)/i;

/** How the body is encoded, or why it cannot be read. */
export function bodyEncoding(route: Route, { headers }: FastifyRequest): Encoding | Problem {
  const { "content-type": type, "content-encoding": coding } = headers;
  if (coding !== undefined && coding !== "identity") {
    return new Problem(415, "Compressed bodies are not taken. Send it without Content-Encoding.");
  }
  if (type === "application/json" || type === undefined || READ_AS_JSON.test(type)) return "json";
  if (route.rawBody && /^application\/bson *(;|$)/i.test(type)) return "bson";
  return new Problem(415, `Content-Type must be application/json${route.rawBody ? ` or ${BSON_TYPE}` : ""}.`);
}

/** Looks at the connection when it is asked, which costs nothing for the callers that stay. */
class ConnectedCaller implements Caller {
  readonly #socket: Socket;

  constructor(socket: Socket) {
    this.#socket = socket;
  }

  get left(): boolean {
    return !this.#socket.writable;
  }
}

/** Checks a request against its route's schemas. */
export function routeRequest(
  route: Route,
  request: FastifyRequest,
  bytes: Buffer,
  encoding: Encoding,
): RouteRequest | Problem {
  const params = route.params && check(route.params, request.params, "path");
  if (params instanceof Problem) return params;
  const query = route.query && check(route.query, givenOnly(request.query as object), "query");
  if (query instanceof Problem) return query;
  const body = route.body && checkBody(route.body, bytes);
  if (body instanceof Problem) return body;
  const { accept, authorization } = request.headers;
  return {
    params,
    query,
    body,
    bytes,
    encoding,
    answerEncoding: accept?.includes(BSON_TYPE)
      ? "bson"
      : accept?.includes("application/json")
        ? "json"
        : encoding,
    url: request.url,
    authorization,
    caller: new ConnectedCaller(request.raw.socket),
  };
}

/** `?store=` says the same as leaving it out. */
function givenOnly(query: object): object {
  return Object.fromEntries(Object.entries(query).filter(([, value]) => value !== ""));
}

function checkBody(schema: z.ZodType, bytes: Buffer): unknown {
  let value: unknown;
  try {
    value = bytes.length === 0 ? {} : JSON.parse(bytes.toString());
  } catch (error) {
    return new Problem(400, `The body is not valid JSON: ${(error as Error).message}`);
  }
  return check(schema, value, "body");
}

function check(schema: z.ZodType, value: unknown, place: string): unknown {
  const parsed = schema.safeParse(value, { error: plainMessage });
  if (parsed.success) return parsed.data;
  const { issues } = parsed.error;
  // A misspelt name also leaves the right one missing, and is the better lead.
  const issue = issues.find(({ code }) => code === "unrecognized_keys") ?? issues[0];
  const field = issue?.path.join(".") || place;
  return new Problem(400, `${field}: ${issue?.message}`, { code: "INVALID_ARGUMENT", field });
}

const plainMessage: z.core.$ZodErrorMap = (issue) => {
  if (issue.code === "invalid_type" && issue.input === undefined)
    return `a value of type ${issue.expected} is required`;
  if (issue.code !== "unrecognized_keys" || !(issue.inst instanceof z.ZodObject)) return undefined;
  const key = issue.keys[0]?.slice(0, 100) ?? "";
  return `unknown name "${key}"; did you mean "${closest(key, Object.keys(issue.inst.shape))}"?`;
};
