import { z } from "zod";
import {
  countLetters,
  dismiss,
  dismissalShape,
  letterAt,
  letterCountsShape,
  listLetters,
  pageQuery,
  pageShape,
  positionShape,
  replay,
  replayShape,
  selectionShape,
  wholeLetterShape,
} from "../../service/dead-letters.js";
import { defineRoute, type Route } from "../route.js";

/** How long a gateway waits for a replay or a dismissal, which takes as long as reading the topic does. */
const REPLAY_WAIT_MS = 3_600_000;

const storeParams = z.object({ store: z.string() });

export const deadLetterRoutes: Route[] = [
  defineRoute({
    method: "GET",
    path: "/v1/dead-letters/:store",
    summary: "A page of dead letters, with the copies of each merged",
    scope: "read",
    bringsWork: true,
    params: storeParams,
    query: pageQuery,
    answer: pageShape,
    forward: { store: ({ params }) => params.store },
    handle: ({ params, query, caller }, services) => listLetters(services, params.store, query, caller),
  }),
  defineRoute({
    method: "GET",
    path: "/v1/dead-letters/:store/counts",
    summary: "How many dead letters have each status, as last counted. It is cheap to ask often",
    scope: "read",
    params: storeParams,
    answer: letterCountsShape,
    forward: { store: ({ params }) => params.store },
    handle: ({ params }, services) => countLetters(services, params.store),
  }),
  defineRoute({
    method: "GET",
    path: "/v1/dead-letters/:store/:position",
    summary: "One dead letter, with the record's original bytes",
    scope: "read",
    bringsWork: true,
    params: storeParams.extend({ position: positionShape }),
    answer: wholeLetterShape,
    forward: { store: ({ params }) => params.store },
    handle: ({ params }, services) => letterAt(services, params.store, params.position),
  }),
  defineRoute({
    method: "POST",
    path: "/v1/dead-letters/:store/replay",
    summary: "Put dead letters on the Store's Log again",
    scope: "admin",
    bringsWork: true,
    params: storeParams,
    body: selectionShape,
    answer: replayShape,
    forward: { store: ({ params }) => params.store, waitsMs: () => REPLAY_WAIT_MS },
    handle: ({ params, body, caller }, services) => replay(services, params.store, body, caller),
  }),
  defineRoute({
    method: "POST",
    path: "/v1/dead-letters/:store/dismiss",
    summary: "Give dead letters up, so that they no longer count as open",
    scope: "admin",
    bringsWork: true,
    params: storeParams,
    body: selectionShape,
    answer: dismissalShape,
    forward: { store: ({ params }) => params.store, waitsMs: () => REPLAY_WAIT_MS },
    handle: ({ params, body, caller }, services) => dismiss(services, params.store, body, caller),
  }),
];
