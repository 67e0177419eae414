import { z } from "zod";
import { KEY_PATTERN } from "../model/idempotency-key.js";
import { BSON_TYPE } from "./message.js";
import { PROBLEM_TYPE } from "./problem.js";
import type { Route } from "./route.js";

const problemSchema = z.looseObject({
  type: z.string(),
  title: z.string(),
  status: z.int(),
  detail: z.string(),
  field: z.string().optional(),
  code: z.string().optional(),
  retryable: z.boolean().optional(),
  outcome_unknown: z.literal(true).optional(),
});

const KEY_PARAMETER = {
  name: "Idempotency-Key",
  in: "header",
  required: false,
  description: "The same request with the same key takes effect once, and gives the first answer",
  schema: { type: "string", pattern: KEY_PATTERN.source },
};

/** An OpenAPI 3.1 document, made from the schemas that the routes carry. */
export function openApiDocument(routes: readonly Route[], version: string): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const route of routes) {
    const path = route.path.replace(/:(\w+)/g, "{$1}").replace(/\*$/, "{path}");
    (paths[path] ??= {})[route.method.toLowerCase()] = operationOf(route, path);
  }
  return {
    openapi: "3.1.0",
    info: { title: "Sluice", version },
    paths,
    components: {
      schemas: { Problem: jsonSchema(problemSchema) },
      securitySchemes: { token: { type: "http", scheme: "bearer" } },
    },
  };
}

function operationOf(route: Route, path: string): object {
  const body = route.body ?? route.rawBody;
  const query = route.query && jsonSchema(route.query);
  const binary = route.rawBody && { [BSON_TYPE]: {} };
  return {
    summary: route.summary,
    security: route.scope === "public" ? [] : [{ token: [route.scope] }],
    parameters: [
      ...[...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => ({
        name,
        in: "path",
        required: true,
        schema: { type: "string" },
      })),
      ...Object.entries(query?.properties ?? {}).map(([name, schema]) => ({
        name,
        in: "query",
        required: query?.required?.includes(name) ?? false,
        schema,
      })),
      ...(route.takesKey ? [KEY_PARAMETER] : []),
    ],
    ...(body && {
      requestBody: {
        required: true,
        content: { "application/json": { schema: jsonSchema(body) }, ...binary },
      },
    }),
    responses: {
      200: {
        description: "The answer",
        ...(route.answer && { content: { "application/json": { schema: jsonSchema(route.answer) } } }),
      },
      default: {
        description: "Why the request was refused",
        content: { [PROBLEM_TYPE]: { schema: { $ref: "#/components/schemas/Problem" } } },
      },
    },
  };
}

function jsonSchema(schema: z.ZodType): z.core.JSONSchema.BaseSchema {
  return { ...z.toJSONSchema(schema, { io: "input", unrepresentable: "any" }), $schema: undefined };
}
