import { z } from "zod";
import { Failure } from "../../model/failure.js";
import { COMPLETION_MODES } from "../../model/operation.js";
import { encodeWriteAnswer } from "../../model/wire/answers.js";
import { parseWriteRequest, type WriteRequest } from "../../model/wire/write-request.js";
import { dialectOf } from "../../service/by-store.js";
import { encodeIfLarge, whenParsed } from "../../service/paced-coding.js";
import type { Services } from "../../service/services.js";
import { documentShape, failureShape, operationShape, programsShape } from "../../service/shapes.js";
import { write } from "../../service/write.js";
import { writeAtGateway } from "../gateway/scatter.js";
import { type Answer, Encoded, MEDIA_TYPES, type RouteRequest } from "../message.js";
import { defineRoute, type Route } from "../route.js";

const SHORT_ANSWER_BYTES = 256;

export const writeRoutes: Route[] = [
  defineRoute({
    method: "POST",
    path: "/v1/write",
    summary: "Put, merge and delete documents. Each operation has its own result",
    scope: "write",
    bringsWork: true,
    takesKey: true,
    rawBody: z.strictObject({
      completion_mode: z.enum(COMPLETION_MODES),
      programs: programsShape.optional(),
      transaction: z
        .strictObject({
          source: z.string(),
          txid: z.union([z.int().min(0), z.string().regex(/^\d+$/)]),
          mode: z.enum(["strict", "opaque"]),
        })
        .optional(),
      operations: z.array(operationShape).min(1),
    }),
    answer: z.object({
      results: z.array(
        z.object({
          status: z.enum(["APPLIED", "ACCEPTED", "PRECONDITION_FAILED", "FAILED"]),
          failure: failureShape.optional(),
          duplicate: z.literal(true).optional(),
          receipt: z.string().optional(),
          document: documentShape.optional(),
          document_failure: failureShape.optional().describe("It was applied, and its document is left out"),
        }),
      ),
    }),
    handle(request, services) {
      const { bytes, encoding } = request;
      return whenParsed(
        services,
        request,
        (unread) => parseWriteRequest(bytes, encoding, services.requestContext, unread),
        (parsed) => answerWrite(request, services, parsed),
      );
    },
    handleAtGateway: writeAtGateway,
  }),
];

function answerWrite(
  request: RouteRequest,
  services: Services,
  parsed: WriteRequest,
): Answer | Promise<Answer> {
  const { answerEncoding } = request;
  const written = write(services, parsed, request);
  if (written instanceof Failure) return written;
  const dialectAt = (place: number) => {
    const operation = parsed.operations[place];
    return dialectOf(services, operation instanceof Failure ? operation : operation?.address);
  };
  return written.then((results) => {
    if (results instanceof Failure) return results;
    const large = encodeIfLarge(services, results, answerEncoding, dialectAt);
    if (large) return large.then((body) => new Encoded(body, MEDIA_TYPES[answerEncoding]));
    const body = encodeWriteAnswer(results, answerEncoding, dialectAt, services.maxAnswerDocumentBytes);
    // Node sends text in one write with its headers, and bytes in a costlier gathered one.
    const short = answerEncoding === "json" && body.length <= SHORT_ANSWER_BYTES;
    return new Encoded(short ? body.toString() : body, MEDIA_TYPES[answerEncoding]);
  });
}
