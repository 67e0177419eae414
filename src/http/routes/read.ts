import { z } from "zod";
import { Failure } from "../../model/failure.js";
import { encodeAnswer } from "../../model/wire/answers.js";
import { parseReadRequest } from "../../model/wire/read-request.js";
import { RequestProblem } from "../../model/wire/request-context.js";
import { dialectOf } from "../../service/by-store.js";
import { encodeIfLarge } from "../../service/paced-coding.js";
import { read } from "../../service/read.js";
import { documentShape, failureShape, uriShape } from "../../service/shapes.js";
import { readAtGateway } from "../gateway/scatter.js";
import { Encoded, MEDIA_TYPES } from "../message.js";
import { defineRoute, type Route } from "../route.js";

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
    async handle({ bytes, encoding, answerEncoding, caller }, services) {
      const parsed = parseReadRequest(bytes, encoding, services.requestContext);
      if (parsed instanceof RequestProblem) return parsed;
      const results = await read(services, parsed.addresses, caller);
      if (results instanceof Failure) return results;
      const dialectAt = (place: number) => dialectOf(services, parsed.addresses[place]);
      const body =
        (await encodeIfLarge(services, results, answerEncoding, dialectAt)) ??
        encodeAnswer(results, answerEncoding, dialectAt, services.maxAnswerDocumentBytes);
      return new Encoded(body, MEDIA_TYPES[answerEncoding]);
    },
    handleAtGateway: readAtGateway,
  }),
];
