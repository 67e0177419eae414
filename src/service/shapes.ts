import { z } from "zod";
import { type WireFailure, wireFailure } from "../model/wire/answers.js";
import { type Failure, FAILURE_CODES } from "../model/failure.js";
import { ACTIONS } from "../model/operation.js";

// What several requests and answers have in common. Bodies with documents are parsed by the codecs; these only describe them.

export const uriShape = z.string().describe("sink://<store>/<path>/<typed key>");

export const documentShape = z.record(z.string(), z.unknown());

export const programsShape = z.record(z.string(), z.string()).describe("Lua source by name");

export const operationShape = z.strictObject({
  uri: uriShape,
  action: z.enum(ACTIONS),
  document: documentShape.optional(),
  program: z
    .string()
    .optional()
    .describe("For a Merge: one of the request's programs, else a configured one"),
  return_document: z.boolean().optional(),
});

export const failureShape = z.object({
  code: z.enum(FAILURE_CODES),
  message: z.string(),
  retryable: z.boolean(),
  outcome_unknown: z.literal(true).optional(),
  reason: z.string().optional().describe("What the program gave to ctx.refuse"),
  details: z.unknown().optional(),
});

export function failureOrNull(failure: Failure | undefined): WireFailure | null {
  return failure ? wireFailure(failure) : null;
}

export function timeOrNull(ms: number | undefined): string | null {
  return ms === undefined ? null : new Date(ms).toISOString();
}
