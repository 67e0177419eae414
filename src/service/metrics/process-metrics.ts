import { bugTally } from "../../actors/supervision/supervised.js";
import type { Services } from "../services.js";

export function sampleProcess({ metrics, admission, role, version }: Services): void {
  metrics.sample(() => [{ version, role }], "version", "role").as([["info", "Always 1", () => 1]]);
  const usage = () => [process.cpuUsage()];
  const busyMs = () => performance.eventLoopUtilization().active;
  metrics.sample(usage).as([
    ["process_cpu_seconds_total", "CPU time, user and system", ({ user, system }) => (user + system) / 1e6],
    ["process_resident_bytes", "Resident memory, mapped files included", () => process.memoryUsage.rss()],
    ["event_loop_busy_seconds_total", "Time the event loop was not idle", () => busyMs() / 1000],
    ["memory_used_bytes", "Heap and buffers, as the watermarks count them", () => admission.memory.usedBytes],
    ["memory_budget_bytes", "The limit of the memory budget", () => admission.budget.limitBytes],
    [
      "memory_waiting",
      "Documents and feeds that wait for room in the budget",
      () => admission.budget.waiting,
    ],
    ["http_requests_in_flight", "Writes and reads admitted and not yet answered", () => admission.admitted],
  ]);
  metrics
    .sample(() => admission.budget.uses, "use")
    .as([["memory_reserved_bytes", "What each use holds of the memory budget", (r) => r.bytes]]);
  const kinds = () => Array.from(bugTally, ([kind, tally]) => ({ kind, ...tally }));
  metrics.sample(kinds, "kind").as([
    ["actor_bugs_total", "Bugs that ended an actor's life", (r) => r.bugs],
    ["actors_failed", "Actors that are not restarted after repeated bugs", (r) => r.failed],
  ]);
  const refusals = () => Object.entries(admission.refused).map(([reason, count]) => ({ reason, count }));
  metrics
    .sample(refusals, "reason")
    .as([["http_refused_total", "Requests turned away before their body was parsed", (r) => r.count]]);
}
