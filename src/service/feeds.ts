import { z } from "zod";
import type { Feed, FeedReport } from "../actors/feeds/feed.js";
import { SCHEME } from "../model/address.js";
import { wireFailure } from "../model/wire/answers.js";
import { quote } from "../model/quote.js";
import type { Gateway } from "../http/gateway/gateway.js";
import { joinAnswers } from "../http/gateway/inspection.js";
import { Problem } from "../http/problem.js";
import { type Answer, defineRoute, type Route, type RouteRequest } from "../http/route.js";
import type { Services } from "./services.js";
import type { ActorEntry } from "./actor-list.js";
import { failureOrNull, failureShape, uriShape } from "./shapes.js";

const feedShape = z.object({
  name: z.string(),
  store: z.string(),
  from: z.string(),
  to: z.string().nullable(),
  topic: z.string().nullable(),
  state: z
    .string()
    .describe("A state of the feed chart. It is `passive` in a process that holds no partition"),
  partitions: z.array(z.int()).describe("The Log's partitions whose keys are published here"),
  delay_ms: z.int(),
  backlog: z.int().describe("Changes that wait in the Store, from all processes"),
  max_outstanding: z.int(),
  events: z.int().describe("Since the process started"),
  dead_letters: z.int(),
  stale_events: z.int().describe("Events that landed after a newer one, and were made good"),
  last_published_at: z.string().nullable(),
  blocked_by: failureShape.nullable(),
  last_refused: z.object({ uri: uriShape, failure: failureShape }).nullable(),
});

export type FeedJson = z.output<typeof feedShape>;

/** Of several processes' states, the feed's is the last in this list. */
const STATES = ["stopped", "passive", "waiting", "publishing", "blocked", "restarting", "failed"];

export const feedRoutes: Route[] = [
  defineRoute({
    method: "GET",
    path: "/v1/actors/feeds",
    summary: "Every feed: its backlog, its last publish and what blocks it",
    scope: "read",
    answer: z.object({ feeds: z.array(feedShape) }),
    handle: (_, services) => ({ feeds: feedsOf(services).map((feed) => feedJson(feed.report())) }),
    handleAtGateway: feedsAtGateway,
  }),
  defineRoute({
    method: "POST",
    path: "/v1/feeds/:name/backfill",
    summary:
      "Have the feed emit the next documents of its path. Call it until it is done; 429 while the backlog is full",
    scope: "admin",
    bringsWork: true,
    params: z.object({ name: z.string() }),
    query: z.strictObject({ restart: z.stringbool().default(false).describe("`true` begins again") }),
    answer: z.object({
      listed: z.int().describe("Documents so far, over all calls"),
      skipped: z.int().describe("Those whose key no address can spell"),
      done: z.boolean(),
    }),
    forward: { store: () => undefined },
    handle({ params, query }, services) {
      const feeds = feedsOf(services);
      const feed = feeds.find(({ name }) => name === params.name);
      if (feed) return feed.backfill(query.restart);
      const known = feeds.map(({ name }) => name).join(", ") || "none";
      const detail = `There is no feed ${quote(params.name)} here. This process has: ${known}.`;
      return new Problem(404, detail, { code: "NOT_FOUND", field: "name" });
    },
  }),
];

/** For the list of actors. */
export function feedEntry(feed: Feed): ActorEntry {
  const json = feedJson(feed.report());
  const last_failure = json.blocked_by ?? json.last_refused?.failure ?? null;
  return { kind: "feed", ...json, mailbox: json.backlog, operations: json.events, last_failure };
}

function feedsOf({ stores }: Services): Feed[] {
  return [...stores.values()].flatMap(({ feeds }) => feeds);
}

/** One entry for each feed, with each process's own under `processes`. */
async function feedsAtGateway(request: RouteRequest, gateway: Gateway): Promise<Answer> {
  const joined = await joinAnswers([...gateway.stores.values()], gateway.callOf("GET", request));
  if (!("feeds" in joined)) return joined;
  const entries = (joined.feeds as FeedJson[]).filter(({ store }) => gateway.stores.has(store));
  const feeds = [...new Set(entries.map(({ name }) => name))].map((name) => {
    const processes = entries.filter((entry) => entry.name === name);
    return { ...processes.reduce(together), process: undefined, processes };
  });
  return { ...joined, feeds };
}

function together(a: FeedJson, b: FeedJson): FeedJson {
  return {
    ...a,
    state: STATES.indexOf(b.state) > STATES.indexOf(a.state) ? b.state : a.state,
    partitions: [...a.partitions, ...b.partitions].sort((x, y) => x - y),
    backlog: Math.max(a.backlog, b.backlog),
    events: a.events + b.events,
    dead_letters: a.dead_letters + b.dead_letters,
    stale_events: a.stale_events + b.stale_events,
    last_published_at: ((b.last_published_at ?? "") > (a.last_published_at ?? "") ? b : a).last_published_at,
    blocked_by: a.blocked_by ?? b.blocked_by,
    last_refused: a.last_refused ?? b.last_refused,
  };
}

function feedJson(report: FeedReport): FeedJson {
  const { name, store, state, backlog, events, lastPublishedAtMs, blockedBy, lastRefused } = report;
  return {
    name,
    store,
    from: `${SCHEME}${store}/${report.path}`,
    to: report.to ?? null,
    topic: report.topic ?? null,
    state,
    partitions: [...report.partitions],
    delay_ms: report.delayMs,
    backlog,
    max_outstanding: report.maxOutstanding,
    events,
    dead_letters: report.deadLetters,
    stale_events: report.staleEvents,
    last_published_at: lastPublishedAtMs === undefined ? null : new Date(lastPublishedAtMs).toISOString(),
    blocked_by: failureOrNull(blockedBy),
    last_refused: lastRefused ? { uri: lastRefused.uri, failure: wireFailure(lastRefused.failure) } : null,
  };
}
