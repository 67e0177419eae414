import { z } from "zod";
import type { Address } from "../../model/address.js";
import { answerFull, encodeReadAnswer } from "../../model/answers.js";
import { Failure } from "../../model/failure.js";
import type { ReadResult } from "../../model/operation.js";
import { parseReadRequest } from "../../model/read-request.js";
import { RequestProblem } from "../../model/request-context.js";
import { dialectAt, type Part, partsByStore } from "../by-store.js";
import { readAtGateway } from "../gateway/scatter.js";
import { defineRoute, Encoded, type Route } from "../route.js";
import { MEDIA_TYPES } from "../route-request.js";
import { documentShape, failureShape, uriShape } from "./shapes.js";

/** Until the first documents show how large they are. */
const FIRST_SLICE = 8;
const SLICE_GROWTH = 16;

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
      const maxBytes = services.maxAnswerDocumentBytes;
      const found = new Map<string, ReadResult>();
      await Promise.all(parts.map((part) => readWithin(part, maxBytes, found)));
      const results = parsed.addresses.map((address): ReadResult => {
        if (address instanceof Failure) return { status: "FAILED", failure: address };
        return found.get(address.uri) ?? { status: "FAILED", failure: answerFull(maxBytes) };
      });
      services.metrics.reads.countParts(parts, results);
      const body = encodeReadAnswer(results, answerEncoding, (place) => dialectAt(parts, place), maxBytes);
      return new Encoded(body, MEDIA_TYPES[answerEncoding]);
    },
    handleAtGateway: readAtGateway,
  }),
];

/** Reads in slices and stops when the answer is full, so that a thousand large documents are never all in memory. */
async function readWithin(
  { store, items }: Part<Address>,
  maxBytes: number,
  found: Map<string, ReadResult>,
): Promise<void> {
  const waiting = [...new Map(items.map((address) => [address.uri, address])).values()];
  let roomBytes = maxBytes;
  let largestBytes = 1;
  for (let size = FIRST_SLICE; waiting.length > 0 && roomBytes > 0;) {
    const slice = waiting.splice(0, size);
    const results = await store.actor.read(slice);
    for (const [index, { uri }] of slice.entries()) {
      const result = results[index] as ReadResult;
      found.set(uri, result);
      if (result.status !== "FOUND") continue;
      roomBytes -= result.document.length;
      largestBytes = Math.max(largestBytes, result.document.length);
    }
    // Each further slice would wait out a whole deadline of its own.
    const last = results.at(-1);
    if (last?.status === "FAILED" && last.failure.code === "DEADLINE_EXCEEDED") {
      for (const { uri } of waiting.splice(0)) found.set(uri, last);
    }
    size = Math.min(size * SLICE_GROWTH, Math.ceil(roomBytes / largestBytes));
  }
}
