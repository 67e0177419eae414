import { z } from "zod";
import { Failure } from "../../model/failure.js";
import { wireFailure } from "../../model/wire/answers.js";
import { readRecords, recordJson } from "../../model/wire/topic-records.js";
import { failureShape } from "../../service/shapes.js";
import { produce, readTopic, topicQuery } from "../../service/topics.js";
import { Encoded } from "../message.js";
import { Problem } from "../problem.js";
import { defineRoute, type Route } from "../route.js";

const params = z.object({ store: z.string(), topic: z.string() });

const recordShape = z.strictObject({
  key: z.unknown().optional().describe("Text stands for itself, and any other value for its JSON"),
  key_base64: z.string().optional(),
  value: z.unknown().optional().describe("Any JSON; null is a tombstone"),
  value_base64: z.string().optional(),
  headers: z.record(z.string(), z.string()).optional(),
  headers_base64: z.record(z.string(), z.string()).optional(),
  timestamp: z.union([z.int(), z.string()]).optional().describe("Milliseconds since 1970, or RFC 3339"),
});

/** The topics of an embedded Log, which no Kafka client can reach. */
export const topicRoutes: Route[] = [
  defineRoute({
    method: "POST",
    path: "/v1/topics/:store/:topic",
    summary: "Append records to a topic of an embedded Log, for the source that reads it",
    scope: "write",
    bringsWork: true,
    params,
    rawBody: z.strictObject({ records: z.array(recordShape) }),
    answer: z.object({
      results: z.array(
        z.object({
          status: z.enum(["ACCEPTED", "FAILED"]),
          partition: z.int().optional(),
          offset: z.int().optional(),
          failure: failureShape.optional(),
        }),
      ),
    }),
    forward: { store: ({ params }) => params.store },
    async handle({ params, bytes, encoding }, services) {
      if (encoding !== "json") return new Problem(415, "Content-Type must be application/json.");
      const records = readRecords(bytes, services.requestContext.limits.maxOperations);
      const places = records instanceof Failure ? records : await produce(services, params, records);
      if (places instanceof Failure) return places;
      return {
        results: places.map((place) =>
          place instanceof Failure
            ? { status: "FAILED", failure: wireFailure(place) }
            : { status: "ACCEPTED", ...place },
        ),
      };
    },
  }),
  defineRoute({
    method: "GET",
    path: "/v1/topics/:store/:topic",
    summary: "A page of a topic that a source, feed or output uses on an embedded Log",
    scope: "read",
    bringsWork: true,
    params,
    query: topicQuery,
    answer: z.object({
      records: z.array(recordShape.extend({ partition: z.int(), offset: z.int() })),
      missed: z.int().optional().describe("Records after the cursor that were removed before this read"),
      caught_up: z.boolean().describe("No record lay beyond this page"),
      next_cursor: z.string(),
    }),
    forward: { store: ({ params }) => params.store },
    async handle({ params, query }, services) {
      const page = await readTopic(services, params, query);
      if (page instanceof Failure) return page;
      const { records, missed, caughtUp, cursor } = page;
      // Each record has a line of its own, so that a reader can cut it out without parsing its value.
      const lines = records.map(({ partition, record }) => `\n${recordJson(partition, record)}`);
      const rest = JSON.stringify({
        ...(missed > 0 && { missed }),
        caught_up: caughtUp,
        next_cursor: cursor,
      });
      return new Encoded(`{"records":[${lines.join()}\n],${rest.slice(1)}`);
    },
  }),
];
