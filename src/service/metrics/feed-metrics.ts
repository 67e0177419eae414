import type { Feed, FeedReport } from "../../actors/feeds/feed.js";
import type { Sampled } from "./sampled.js";

const BY_FEED: readonly [name: string, help: string, value: (report: FeedReport) => number][] = [
  ["feed_backlog", "Changes that wait to be published, from all processes", (r) => r.backlog],
  ["feed_max_outstanding", "The backlog at which writes are held back", (r) => r.maxOutstanding],
  ["feed_blocked", "1 while the feed cannot publish some or all of its keys", (r) => (r.blockedBy ? 1 : 0)],
  ["feed_events_total", "Events published, or documents copied", (r) => r.events],
  ["feed_dead_letters_total", "Documents that gave a dead letter instead", (r) => r.deadLetters],
  [
    "feed_stale_events_total",
    "Events that landed after a newer one, and were made good",
    (r) => r.staleEvents,
  ],
];

export function feedMetrics(feeds: readonly Feed[]): Sampled[] {
  return BY_FEED.map(([name, help, value]) => ({
    name,
    help,
    labels: ["store", "feed"],
    sample: (emit) =>
      feeds.forEach((feed) => emit(value(feed.report()), { store: feed.store, feed: feed.name })),
  }));
}
