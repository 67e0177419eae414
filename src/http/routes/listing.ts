import { z } from "zod";
import { Failure } from "../../model/failure.js";
import { pacedPage } from "../../service/paced-coding.js";
import {
  countDocuments,
  listPaths,
  pathShape,
  pathsQuery,
  scanDocuments,
  scanShape,
} from "../../service/listing.js";
import { documentShape, uriShape } from "../../service/shapes.js";
import { toEngineOfPath } from "../gateway/by-path.js";
import { Encoded, MEDIA_TYPES } from "../message.js";
import { problemOf } from "../problem.js";
import { defineRoute, type Route } from "../route.js";

const nextCursor = z.string().nullable().describe("Null on the last page, and only there");

export const listingRoutes: Route[] = [
  defineRoute({
    method: "POST",
    path: "/v1/scan",
    summary: "A page of the documents under a path",
    scope: "read",
    bringsWork: true,
    body: scanShape,
    answer: z.object({
      documents: z.array(z.object({ uri: uriShape, document: documentShape })),
      skipped: z.int().optional().describe("Documents that have no address, or cannot be read"),
      next_cursor: nextCursor,
    }),
    async handle({ body, answerEncoding, caller }, services) {
      const page = await scanDocuments(services, body, caller);
      if (page instanceof Failure) return page;
      const { documents, skipped, cursor = null, dialect } = page;
      const rest = { ...(skipped > 0 && { skipped }), next_cursor: cursor };
      const bytes = await pacedPage(services, documents, rest, answerEncoding, dialect);
      return bytes instanceof Failure
        ? problemOf(bytes, 406)
        : new Encoded(bytes, MEDIA_TYPES[answerEncoding]);
    },
    handleAtGateway: (request, gateway) => toEngineOfPath(request, gateway, request.body.path, "reads"),
  }),
  defineRoute({
    method: "POST",
    path: "/v1/count",
    summary: "How many documents a path holds",
    scope: "read",
    bringsWork: true,
    body: z.strictObject({ path: pathShape }),
    answer: z.object({ count: z.int() }),
    handle: ({ body }, services) => countDocuments(services, body.path),
    handleAtGateway: (request, gateway) => toEngineOfPath(request, gateway, request.body.path, "reads"),
  }),
  defineRoute({
    method: "GET",
    path: "/v1/stores",
    summary: "The names of the Stores that are served here",
    scope: "read",
    answer: z.object({ stores: z.array(z.string()) }),
    handle: (_, { stores }) => ({ stores: [...stores.keys()] }),
    handleAtGateway: (_, { stores }) => ({ stores: [...stores.keys()] }),
  }),
  defineRoute({
    method: "GET",
    path: "/v1/stores/:store/paths",
    summary: "A page of a Store's paths",
    scope: "read",
    bringsWork: true,
    params: z.object({ store: z.string() }),
    query: pathsQuery,
    answer: z.object({ paths: z.array(pathShape), next_cursor: nextCursor }),
    forward: { store: ({ params }) => params.store },
    handle: ({ params, query }, services) => listPaths(services, params.store, query),
  }),
];
