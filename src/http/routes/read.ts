import { z } from "zod";
import { encodeAnswer } from "../../model/wire/answers.js";
import type { Failure } from "../../model/failure.js";
import type { ReadResult } from "../../model/operation.js";
import { parseReadRequest } from "../../model/wire/read-request.js";
import { RequestProblem } from "../../model/wire/request-context.js";
import { dialectAt, gather, partsByStore } from "../../service/by-store.js";
import { readAtGateway } from "../gateway/scatter.js";
import { defineRoute, Encoded, type Route } from "../route.js";
import { MEDIA_TYPES } from "../route-request.js";
import { documentShape, failureShape, uriShape } from "../../service/shapes.js";

export const readRoutes: Route[] = [
  defineRoute({
    method: "POST",
    path: "/v1/read",
    summary: "Read documents from their Stores",
    scope: "read",
    bringsWork: true,
    rawBody: z.strictObject({ uris: z.array(uriShape).min(1) }),
    answer: z.object({
      results: z.array(
        z.object({
          status: z.enum(["FOUND", "NOT_FOUND", "FAILED"]),
          document: documentShape.optional(),
          failure: failureShape.optional(),
        }),
      ),
    }),
    async handle({ bytes, encoding, answerEncoding }, services) {
      const parsed = parseReadRequest(bytes, encoding, services.requestContext);
      if (parsed instanceof RequestProblem) return parsed;
      const parts = partsByStore(services, parsed.addresses, (address) => address);
      const results = await gather(parsed.addresses, parts, failedRead, ({ store, items }) =>
        store.actor.read(items),
      );
      const [first] = results;
      if (first?.status === "FAILED" && results.every(isOverloaded)) return first.failure;
      services.metrics.reads.countParts(parts, results);
      const body = encodeAnswer(
        results,
        answerEncoding,
        (place) => dialectAt(parts, place),
        services.maxAnswerDocumentBytes,
      );
      return new Encoded(body, MEDIA_TYPES[answerEncoding]);
    },
    handleAtGateway: readAtGateway,
  }),
];

function failedRead(failure: Failure): ReadResult {
  return { status: "FAILED", failure };
}

function isOverloaded(result: ReadResult): boolean {
  return (
    result.status === "FAILED" && result.failure.code === "RESOURCE_EXHAUSTED" && result.failure.retryable
  );
}
