import type { StoreActor } from "../../actors/store/store-actor.js";
import type { StoreReport } from "../../actors/ports/store-report.js";
import type { Sampled } from "./sampled.js";

const TABLE: readonly [name: string, help: string, value: (report: StoreReport) => number][] = [
  ["operations_total", "Operations folded, synchronous and logged", (r) => r.counters.operations],
  ["commits_total", "Commits acknowledged", (r) => r.counters.commits],
  ["conflicts_total", "Commits whose condition failed", (r) => r.counters.conflicts],
  ["verifications_total", "Commits checked by a read after a lost answer", (r) => r.counters.verifications],
  ["duplicates_total", "Operations that a mark showed to be applied already", (r) => r.counters.duplicates],
  ["ghosts_total", "Documents removed because they were created behind a Delete", (r) => r.counters.ghosts],
  ["store_load_calls_total", "Bulk reads sent to the backend", (r) => r.counters.loadCalls],
  ["store_loaded_documents_total", "Documents asked for in bulk reads", (r) => r.counters.loadedDocuments],
  ["store_commit_calls_total", "Bulk commits sent to the backend", (r) => r.counters.commitCalls],
  ["store_committed_documents_total", "Documents sent in bulk commits", (r) => r.counters.committedDocuments],
  [
    "store_degraded",
    "1 from a backend call that failed whole until one that works",
    (r) => Number(r.state === "degraded"),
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
];

export function storeMetrics(actors: readonly StoreActor[]): Sampled[] {
  return TABLE.map(([name, help, value]) => ({
    name,
    help,
    labels: ["store"],
    sample(emit) {
      for (const actor of actors) emit(value(actor.report()), { store: actor.name });
    },
  }));
}
