import { z } from "zod";
import type { Feed, FeedReport } from "../actors/feeds/feed.js";
import { SCHEME } from "../model/address.js";
import { wireFailure } from "../model/wire/answers.js";
import { Failure } from "../model/failure.js";
import { named } from "./refusal.js";
import type { Services } from "./services.js";
import type { ActorEntry } from "./actor-list.js";
import { failureOrNull, failureShape, timeOrNull, uriShape } from "./shapes.js";
import type { SwitchedJson } from "./sources.js";

export const feedShape = z.object({
  name: z.string(),
  store: z.string(),
  from: z.string(),
  to: z.string().nullable(),
  topic: z.string().nullable(),
  state: z
    .string()
    .describe("A state of the feed chart, or `paused`. It is `passive` in a process that holds no partition"),
  paused_at: z.string().nullable(),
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

export function listFeeds(services: Services): { feeds: FeedJson[] } {
  return { feeds: feedsOf(services).map((feed) => feedJson(feed.report())) };
}

/** Has the feed emit the next documents of its path. */
export async function backfill(services: Services, name: string, restart: boolean) {
  const feed = named("feed", name, feedsOf(services));
  return feed instanceof Failure ? feed : feed.backfill(restart);
}

/** Every process learns of it within a second, and finishes the page that it is publishing. */
export async function switchFeed(
  services: Services,
  name: string,
  state: "paused" | "running",
): Promise<SwitchedJson | Failure> {
  const { clock, logger } = services.environment;
  const feed = named("feed", name, feedsOf(services));
  if (feed instanceof Failure) return feed;
  const setting = await (state === "paused" ? feed.switch.pause(clock.nowMs()) : feed.switch.resume());
  if (setting instanceof Failure) return setting;
  logger.info({ feed: name }, state === "paused" ? "A feed was paused" : "A feed was resumed");
  return { name, state, paused_at: timeOrNull(setting.paused_at_ms) };
}

/** For the list of actors. */
export function feedEntry(feed: Feed): ActorEntry {
  const json = feedJson(feed.report());
  const last_failure = json.blocked_by ?? json.last_refused?.failure ?? null;
  return { kind: "feed", ...json, mailbox: json.backlog, operations: json.events, last_failure };
}

function feedsOf({ stores }: Services): Feed[] {
  return [...stores.values()].flatMap(({ feeds }) => feeds);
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
    paused_at: timeOrNull(report.pausedAtMs),
    partitions: [...report.partitions],
    delay_ms: report.delayMs,
    backlog,
    max_outstanding: report.maxOutstanding,
    events,
    dead_letters: report.deadLetters,
    stale_events: report.staleEvents,
    last_published_at: timeOrNull(lastPublishedAtMs),
    blocked_by: failureOrNull(blockedBy),
    last_refused: lastRefused ? { uri: lastRefused.uri, failure: wireFailure(lastRefused.failure) } : null,
  };
}
