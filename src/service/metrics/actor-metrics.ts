import type { Feed } from "../../actors/feeds/feed.js";
import type { StoreLog } from "../../actors/log/store-log.js";
import type { StoreActor } from "../../actors/store/store-actor.js";
import type { LuaRuntime } from "../../lua/lua-runtime.js";
import type { Metrics } from "./metrics.js";

export function sampleStores(metrics: Metrics, actors: readonly StoreActor[]): void {
  const reports = () => actors.map((actor) => actor.report());
  metrics.sample(reports, "store").as([
    ["operations_total", "Operations folded, synchronous and logged", (r) => r.counters.operations],
    ["commits_total", "Commits acknowledged", (r) => r.counters.commits],
    ["conflicts_total", "Commits whose condition failed", (r) => r.counters.conflicts],
    ["verifications_total", "Commits checked by a read after a lost answer", (r) => r.counters.verifications],
    ["duplicates_total", "Operations that a mark showed to be applied already", (r) => r.counters.duplicates],
    ["ghosts_total", "Documents removed because they were created behind a Delete", (r) => r.counters.ghosts],
    ["store_load_calls_total", "Bulk reads sent to the backend", (r) => r.counters.loadCalls],
    ["store_loaded_documents_total", "Documents asked for in bulk reads", (r) => r.counters.loadedDocuments],
    ["store_commit_calls_total", "Bulk commits sent to the backend", (r) => r.counters.commitCalls],
    [
      "store_committed_documents_total",
      "Documents sent in bulk commits",
      (r) => r.counters.committedDocuments,
    ],
    [
      "store_degraded",
      "1 from a backend call that failed whole until one that works",
      (r) => r.state === "degraded",
    ],
    [
      "queue_operations",
      "Synchronous operations and reads admitted and not yet final",
      (r) => r.queue.operations,
    ],
    ["queue_max_operations", "The limit of sluice_queue_operations", (r) => r.queue.maxOperations],
    ["queue_bytes", "The size of the queued operations", (r) => r.queue.bytes],
    ["queue_max_bytes", "The limit of sluice_queue_bytes", (r) => r.queue.maxBytes],
    ["queue_logged_records", "Logged records in the actors' hands", (r) => r.queue.logged],
    ["window_size", "Backend calls that may be in flight now", (r) => r.window.size],
    ["window_in_flight", "Backend calls in flight", (r) => r.window.inFlight],
    ["window_waiting", "Backend calls that wait for the window", (r) => r.window.waiting],
    ["actors_live", "Address actors in memory", (r) => r.actors.live],
    ["actors_busy", "Address actors with work in hand", (r) => r.actors.busy],
    ["actors_cached_bytes", "What idle actors hold", (r) => r.actors.cachedBytes],
    ["actors_retired_total", "Address actors retired", (r) => r.counters.retiredActors],
  ]);
}

export function sampleLogs(metrics: Metrics, logs: readonly StoreLog[]): void {
  const reports = () => logs.map((log) => ({ ...log.report(), down: log.failure !== undefined }));
  metrics.sample(reports, "store").as([
    ["log_degraded", "1 while the Log cannot be reached, or this process is out of its group", (r) => r.down],
    ["log_accepted_total", "Operations that the Log acknowledged", (r) => r.counters.accepted],
    ["log_applied_total", "Logged records applied, or skipped by a mark", (r) => r.counters.applied],
    ["log_markers_total", "Flush markers consumed", (r) => r.counters.markers],
    [
      "log_misplaced_total",
      "Records on another partition than their address hashes to",
      (r) => r.counters.misplaced,
    ],
    [
      "log_accepting_operations",
      "Operations that wait for the Log's acknowledgement",
      (r) => r.accepting.operations,
    ],
    ["log_accepting_bytes", "The size of the operations that wait for it", (r) => r.accepting.bytes],
    ["dead_letters_total", "Dead letters sent", (r) => r.counters.deadLetters],
    ["dead_letters_replayed_total", "Dead letters replayed", (r) => r.counters.replayed],
  ]);
  const counts = () =>
    logs.flatMap(({ name: store, census }) =>
      Object.entries(census.latest() ?? {}).map(([status, letters]) => ({ store, status, letters })),
    );
  metrics
    .sample(counts, "store", "status")
    .as([["dead_letters", "Dead letters in the topic, as last counted", (r) => r.letters]]);
  // A partition shows only in the process that holds it.
  const partitions = () => reports().flatMap((report) => report.partitions);
  metrics.sample(partitions, "store", "group", "topic", "partition").as([
    ["partition_lag", "Offsets from the committed one to the partition's end", (r) => r.lag],
    ["partition_committed_offset", "The group's committed offset", (r) => r.committedOffset],
    ["partition_in_flight", "Records taken and not yet resolved", (r) => r.inFlight],
    [
      "partition_blocked_seconds",
      "How long the partition has waited for what holds it up",
      (r) => (r.blocker?.waitedMs ?? 0) / 1000,
    ],
    [
      "partition_stopped",
      "1 while the partition waits for `sluice partition resume`",
      (r) => (r.stop ? 1 : 0),
    ],
  ]);
}

export function sampleEffects(metrics: Metrics, logs: readonly StoreLog[]): void {
  const reports = () => logs.flatMap(({ effects }) => effects?.report() ?? []);
  metrics.sample(reports, "store").as([
    ["effects_pending", "Messages and events that wait for a relay, from all processes", (r) => r.pending],
    ["messages_total", "Messages relayed", (r) => r.counters.messages],
    ["events_total", "Events relayed to outputs", (r) => r.counters.events],
    ["timer_wakes_total", "Documents looked at for a due timer", (r) => r.counters.wakes],
    [
      "timers_blocked_seconds",
      "How long the present sweep of the timers has lasted",
      (r) => (r.timers?.blockedMs ?? 0) / 1000,
    ],
    [
      "relay_blocked_seconds",
      "The longest that a relay has been failing",
      (r) => Math.max(0, ...r.relays.map(({ blockedMs }) => blockedMs)) / 1000,
    ],
  ]);
}

export function sampleFeeds(metrics: Metrics, feeds: readonly Feed[]): void {
  const reports = () => feeds.map((feed) => ({ ...feed.report(), feed: feed.name }));
  metrics.sample(reports, "store", "feed").as([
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
  ]);
}

export function sampleLua(metrics: Metrics, lua: LuaRuntime): void {
  const reports = () => [lua.report()];
  metrics.sample(reports).as([
    ["lua_executions_total", "Programs and expressions run", (r) => r.executions],
    ["lua_busy_seconds_total", "Time that Lua had the thread", (r) => r.busyMs / 1000],
    ["lua_waiting", "Chains of Merges that wait to be run", (r) => r.waiting],
    ["lua_timeouts_total", "Executions that used up their time", (r) => r.timeouts],
    ["lua_starved_total", "Executions given up because the process was short of CPU", (r) => r.starved],
    ["lua_resets_total", "Lua states thrown away after a timeout or a full heap", (r) => r.resets],
    ["lua_cached_programs", "Compiled programs held", (r) => r.cache.programs],
    ["lua_cache_misses_total", "Programs that had to be compiled", (r) => r.cache.misses],
  ]);
}
