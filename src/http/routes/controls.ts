import { z } from "zod";
import { switchFeed } from "../../service/feeds.js";
import { programsAnswerShape, reloadedShape } from "../../service/reloader.js";
import {
  rebuildOrderShape,
  rebuildShape,
  rebuildSource,
  seekOrderShape,
  seekShape,
  seekSource,
} from "../../service/source-moves.js";
import { listSources, pauseSource, resumeSource, sourceShape, switchedShape } from "../../service/sources.js";
import { whyShape } from "../../service/why/findings.js";
import { why } from "../../service/why/why.js";
import { programsAtGateway, reloadAtGateway, sourcesAtGateway, whyAtGateway } from "../gateway/controls.js";
import { defineRoute, type Route } from "../route.js";

/** A gateway does not know which Store has the source or feed, and asks each in turn. */
const byName = {
  method: "POST",
  scope: "admin",
  params: z.object({ name: z.string() }),
  forward: { store: () => undefined },
} as const;

/** What an operator does to a Sluice that runs. */
export const controlRoutes: Route[] = [
  defineRoute({
    method: "POST",
    path: "/v1/reload",
    summary:
      "Load programs, routes, tokens and certificates again. 400 says why not, and nothing has changed",
    scope: "admin",
    answer: reloadedShape,
    handle: (_, { reloader }) => reloader.reload(),
    handleAtGateway: reloadAtGateway,
  }),
  defineRoute({
    method: "GET",
    path: "/v1/programs",
    summary: "The hash of each program, library and source that each process runs",
    scope: "read",
    answer: programsAnswerShape,
    handle: (_, { reloader }) => reloader.report(),
    handleAtGateway: programsAtGateway,
  }),
  defineRoute({
    method: "GET",
    path: "/v1/why",
    summary: "Where a write is, what holds it and what to do",
    scope: "read",
    query: z.strictObject({ about: z.string().describe("An address, or a receipt") }),
    answer: whyShape,
    handle: ({ query, caller }, services) => why(services, query.about, caller),
    handleAtGateway: whyAtGateway,
  }),
  defineRoute({
    method: "GET",
    path: "/v1/sources",
    summary: "Every source: its state, its lag and what holds it back",
    scope: "read",
    answer: z.object({ sources: z.array(sourceShape) }),
    handle: (_, services) => listSources(services),
    handleAtGateway: sourcesAtGateway,
  }),
  defineRoute({
    ...byName,
    path: "/v1/sources/:name/pause",
    summary: "Have every worker stop reading the source, until it is resumed",
    answer: switchedShape,
    handle: ({ params }, services) => pauseSource(services, params.name),
  }),
  defineRoute({
    ...byName,
    path: "/v1/sources/:name/resume",
    summary: "End a source's pause",
    answer: switchedShape,
    handle: ({ params }, services) => resumeSource(services, params.name),
  }),
  defineRoute({
    ...byName,
    path: "/v1/sources/:name/seek",
    summary: "Say what moving a source in its topic would skip or repeat, and with `confirm` move it",
    body: seekOrderShape,
    answer: seekShape,
    handle: ({ params, body }, services) => seekSource(services, params.name, body),
  }),
  defineRoute({
    ...byName,
    path: "/v1/sources/:name/rebuild",
    summary:
      "Have a source compute its results afresh from the start of its topic. 409 unless its path is empty",
    body: rebuildOrderShape,
    answer: rebuildShape,
    handle: ({ params, body, caller }, services) => rebuildSource(services, params.name, body, caller),
  }),
  defineRoute({
    ...byName,
    path: "/v1/feeds/:name/pause",
    summary: "Have every worker stop publishing the feed. Its changes wait in the Store",
    answer: switchedShape,
    handle: ({ params }, services) => switchFeed(services, params.name, "paused"),
  }),
  defineRoute({
    ...byName,
    path: "/v1/feeds/:name/resume",
    summary: "End a feed's pause",
    answer: switchedShape,
    handle: ({ params }, services) => switchFeed(services, params.name, "running"),
  }),
];
