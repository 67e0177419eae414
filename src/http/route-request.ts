import type { Socket } from "node:net";
import type { FastifyRequest, FastifySchemaCompiler } from "fastify";
import { z } from "zod";
import type { Caller } from "../actors/ports/store-port.js";
import { IDEMPOTENCY_HEADER } from "../model/idempotency-key.js";
import type { Lease } from "../model/memory-budget.js";
import { nearestChoice } from "../model/spelling.js";
import type { Encoding } from "../model/wire/request-context.js";
import { BSON_TYPE, TUNNEL_TYPE, type RouteRequest } from "./message.js";
import { Problem } from "./problem.js";
import type { Route } from "./route.js";

declare module "fastify" {
  interface FastifyRequest {
    /** Undefined where none matches. */
    route: Route | undefined;
    startedMs: number;
    bytes: Buffer;
    encoding: Encoding;
  }
}

/** Carries a problem to Fastify's error handler. */
export class BadRequest extends Error {
  constructor(readonly problem: Problem) {
    super(problem.detail);
  }
}

/** curl labels every `-d` body a form, unless it is told otherwise. */
const READ_AS_JSON = /^application\/(json|[\w.-]+\+json|x-www-form-urlencoded) *(;|$)/i;

/** How the body is encoded, or why it cannot be read. */
export function bodyEncoding(route: Route, { headers }: FastifyRequest): Encoding | Problem {
  const { "content-type": type, "content-encoding": coding } = headers;
  if (coding !== undefined && coding !== "identity") {
    return new Problem(415, "Compressed bodies are not taken. Send it without Content-Encoding.");
  }
  if (route.tunnelled)
    return type === TUNNEL_TYPE ? "bson" : new Problem(415, `Content-Type must be ${TUNNEL_TYPE}.`);
  if (type === "application/json" || type === undefined || READ_AS_JSON.test(type)) return "json";
  if (route.rawBody && /^application\/bson *(;|$)/i.test(type)) return "bson";
  return new Problem(415, `Content-Type must be application/json${route.rawBody ? ` or ${BSON_TYPE}` : ""}.`);
}

/** Looks at the connection when it is asked, which costs nothing for the callers that stay. */
class ConnectedCaller implements Caller {
  readonly memory: Lease | undefined;
  readonly #socket: Socket;

  constructor(socket: Socket, memory: Lease | undefined) {
    this.memory = memory;
    this.#socket = socket;
  }

  get left(): boolean {
    return !this.#socket.writable;
  }
}

export function routeRequest({ method }: Route, request: FastifyRequest, memory?: Lease): RouteRequest {
  const { params, query, body, bytes, encoding, url } = request;
  const { accept, authorization } = request.headers;
  const asks = (type: string): boolean => accept?.includes(type) === true;
  const answerEncoding = asks(BSON_TYPE) ? "bson" : asks("application/json") ? "json" : encoding;
  // Node joins repeated headers of this name into one string.
  const idempotencyKey = request.headers[IDEMPOTENCY_HEADER] as string | undefined;
  const caller = new ConnectedCaller(request.raw.socket, memory);
  return {
    params,
    query,
    body,
    bytes,
    encoding,
    answerEncoding,
    method,
    url,
    authorization,
    idempotencyKey,
    caller,
  };
}

/** Has Fastify check a request's path, query and small body against its route's schemas. */
export const zodValidator: FastifySchemaCompiler<z.ZodType> = ({ schema, httpPart }) => {
  const place = httpPart === "params" ? "path" : httpPart === "body" ? "body" : "query";
  return (value: object) => {
    const parsed = schema.safeParse(place === "query" ? givenOnly(value) : value, { error: plainMessage });
    if (parsed.success) return { value: parsed.data };
    const { issues } = parsed.error;
    // A misspelt name also leaves the right one missing, and is the better lead.
    const issue = issues.find(({ code }) => code === "unrecognized_keys") ?? issues[0];
    const field = issue?.path.join(".") || place;
    const problem = new Problem(400, `${field}: ${issue?.message}`, { code: "INVALID_ARGUMENT", field });
    return { error: new BadRequest(problem) };
  };
};

/** `?store=` says the same as leaving it out. */
const givenOnly = (query: object) => Object.fromEntries(Object.entries(query).filter(([, v]) => v !== ""));

const plainMessage: z.core.$ZodErrorMap = (issue) => {
  if (issue.code === "invalid_type" && issue.input === undefined)
    return `a value of type ${issue.expected} is required`;
  if (issue.code !== "unrecognized_keys" || !(issue.inst instanceof z.ZodObject)) return undefined;
  const key = issue.keys[0]?.slice(0, 100) ?? "";
  const nearest = nearestChoice(key, Object.keys(issue.inst.shape));
  return `unknown name "${key}"${nearest === undefined ? "" : `; did you mean "${nearest}"?`}`;
};
