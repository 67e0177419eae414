import { z } from "zod";
import { parseWriterBatch } from "../../model/wire/write-request.js";
import { whenParsed } from "../../service/paced-coding.js";
import { operationShape, programsShape } from "../../service/shapes.js";
import { closeWriter, openWriter, publish } from "../../service/writers.js";
import { storeOfBatch } from "../gateway/writer-batch-store.js";
import { defineRoute, type Route } from "../route.js";

const epochShape = z.int().min(0);
const idParams = z.object({ id: z.string() });
const storeQuery = z.strictObject({
  store: z.string().optional().describe("The writer's Store. Without it, the operations or the epoch tell"),
});

export const writerRoutes: Route[] = [
  defineRoute({
    method: "POST",
    path: "/v1/writers",
    summary: "Open a writer, and fence its earlier epoch",
    scope: "write",
    bringsWork: true,
    body: z.strictObject({ writer_id: z.string(), store: z.string() }),
    answer: z.object({
      epoch: epochShape,
      next_sequence: z.int(),
      unfinished: z
        .literal(true)
        .optional()
        .describe("That batch was begun: send it again, or send the next"),
    }),
    forward: { store: ({ body }) => body.store },
    handle: ({ body }, services) => openWriter(services, body.store, body.writer_id),
  }),
  defineRoute({
    method: "POST",
    path: "/v1/writers/:id/records",
    summary:
      "Publish a batch to the Log, once however often it is sent. 409 when fenced, closed or out of sequence",
    scope: "write",
    bringsWork: true,
    params: idParams,
    query: storeQuery,
    rawBody: z.strictObject({
      epoch: epochShape,
      sequence: z.int().min(0),
      programs: programsShape.optional(),
      operations: z.array(operationShape.omit({ return_document: true })),
    }),
    answer: z.object({
      offsets: z.array(z.object({ partition: z.int(), first_offset: z.int(), last_offset: z.int() })),
      duplicate: z.literal(true).optional().describe("It was finished before, and nothing was appended"),
    }),
    forward: {
      store: ({ query, bytes, encoding }) => query.store ?? storeOfBatch(bytes, encoding),
    },
    handle(request, services) {
      const { params, query, bytes, encoding } = request;
      return whenParsed(
        services,
        request,
        (unread) => parseWriterBatch(bytes, encoding, services.requestContext, unread),
        (batch) => publish(services, query.store, params.id, batch),
      );
    },
  }),
  defineRoute({
    method: "POST",
    path: "/v1/writers/:id/close",
    summary: "Close a writer",
    scope: "write",
    bringsWork: true,
    params: idParams,
    query: storeQuery,
    body: z.strictObject({ epoch: epochShape }),
    answer: z.object({}),
    forward: { store: ({ query }) => query.store },
    handle: ({ params, query, body }, services) => closeWriter(services, query.store, params.id, body.epoch),
  }),
];
