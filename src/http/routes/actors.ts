import { z } from "zod";
import { Failure } from "../../model/failure.js";
import { ACTOR_KINDS } from "../../service/actor-list.js";
import { listRelays, relaysShape } from "../../service/effects.js";
import { feedShape, listFeeds } from "../../service/feeds.js";
import { listStatements, statementShape } from "../../service/sql.js";
import {
  addressShape,
  inspectAddress,
  inspectedShape,
  inspectStore,
  listActors,
  listQuery,
  storeShape,
} from "../../service/inspection.js";
import { listPartitions, partitionShape } from "../../service/partitions.js";
import { describePipeline, pipelineShape } from "../../service/pipeline.js";
import { documentShape, uriShape } from "../../service/shapes.js";
import {
  actorsAtGateway,
  addressAtGateway,
  feedsAtGateway,
  statementsAtGateway,
  partitionsAtGateway,
  relaysAtGateway,
  storeAtGateway,
} from "../gateway/inspection.js";
import { pipelineAtGateway } from "../gateway/pipeline.js";
import { Encoded } from "../message.js";
import { defineRoute, type Route } from "../route.js";

const listShape = z.object({ partitions: z.array(partitionShape) });

export const actorRoutes: Route[] = [
  defineRoute({
    method: "GET",
    path: "/v1/actors",
    summary: "Live actors, busiest first",
    scope: "read",
    query: listQuery,
    answer: z.object({
      actors: z.array(
        addressShape
          .partial()
          .extend({ kind: z.enum(ACTOR_KINDS), store: z.string() })
          .loose(),
      ),
    }),
    handle: ({ query }, services) => listActors(services, query),
    handleAtGateway: actorsAtGateway,
  }),
  defineRoute({
    method: "GET",
    path: "/v1/actors/address",
    summary: "One address's actor. Asking does not wake it",
    scope: "read",
    query: z.strictObject({
      uri: uriShape,
      document: z.stringbool().default(false).describe("`true` adds the working document"),
    }),
    answer: inspectedShape.extend({ document: documentShape.nullable().optional() }),
    async handle({ query }, services) {
      const found = await inspectAddress(services, query.uri, query.document);
      if (found instanceof Failure) return found;
      const { actor, document = "null" } = found;
      return query.document
        ? new Encoded(`${JSON.stringify(actor).slice(0, -1)},"document":${document}}`)
        : actor;
    },
    handleAtGateway: addressAtGateway,
  }),
  defineRoute({
    method: "GET",
    path: "/v1/actors/stores/:store",
    summary: "A Store's batching actor: its queue, window and batch sizes",
    scope: "read",
    params: z.object({ store: z.string() }),
    answer: storeShape,
    handle: ({ params }, services) => inspectStore(services, params.store),
    handleAtGateway: storeAtGateway,
  }),
  defineRoute({
    method: "GET",
    path: "/v1/actors/partitions",
    summary: "Every partition of every Log and source: its offsets, its lag and what holds it back",
    scope: "read",
    query: z.strictObject({ store: z.string().optional() }),
    answer: listShape,
    handle: ({ query }, services) => listPartitions(services, query.store),
    handleAtGateway: (request, gateway) => partitionsAtGateway(request, gateway, request.query.store),
  }),
  defineRoute({
    method: "GET",
    path: "/v1/actors/stores/:store/partitions",
    summary: "The partitions of one Store's Log and sources",
    scope: "read",
    params: z.object({ store: z.string() }),
    answer: listShape,
    handle: ({ params }, services) => listPartitions(services, params.store),
    handleAtGateway: (request, gateway) => partitionsAtGateway(request, gateway, request.params.store),
  }),
  defineRoute({
    method: "GET",
    path: "/v1/actors/feeds",
    summary: "Every feed: its backlog, its last publish and what blocks it",
    scope: "read",
    answer: z.object({ feeds: z.array(feedShape) }),
    handle: (_, services) => listFeeds(services),
    handleAtGateway: feedsAtGateway,
  }),
  defineRoute({
    method: "GET",
    path: "/v1/sql",
    summary: "Every SQL statement, and how far each that was added later is filled",
    scope: "read",
    answer: z.object({ statements: z.array(statementShape) }),
    handle: (_, services) => listStatements(services),
    handleAtGateway: statementsAtGateway,
  }),
  defineRoute({
    method: "GET",
    path: "/v1/pipeline",
    summary:
      "Topics, sources, programs, collections, views, feeds and outputs as a graph, with how each stands",
    scope: "read",
    answer: pipelineShape,
    handle: (_, services) => describePipeline(services),
    handleAtGateway: pipelineAtGateway,
  }),
  defineRoute({
    method: "GET",
    path: "/v1/actors/relays",
    summary: "The relays, the keepers of timers, and each stream time with what holds it back",
    scope: "read",
    query: z.strictObject({ store: z.string().optional() }),
    answer: relaysShape,
    handle: ({ query }, services) => listRelays(services, query.store),
    handleAtGateway: (request, gateway) => relaysAtGateway(request, gateway, request.query.store),
  }),
];
