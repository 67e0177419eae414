import { bugTally } from "../../actors/supervision/supervised.js";
import type { Services } from "../services.js";
import type { Sampled } from "./sampled.js";

export function processMetrics({ admission, role, version }: Services): Sampled[] {
  const plain = (name: string, help: string, value: () => number): Sampled => ({
    name,
    help,
    sample: (emit) => emit(value()),
  });
  return [
    {
      name: "info",
      help: "Always 1",
      labels: ["version", "role"],
      sample: (emit) => emit(1, { version, role }),
    },
    plain("process_cpu_seconds_total", "CPU time, user and system", () => {
      const { user, system } = process.cpuUsage();
      return (user + system) / 1e6;
    }),
    plain("process_resident_bytes", "Resident memory, mapped files included", () =>
      process.memoryUsage.rss(),
    ),
    plain("event_loop_busy_seconds_total", "Time the event loop was not idle", () => {
      return performance.eventLoopUtilization().active / 1000;
    }),
    plain(
      "memory_used_bytes",
      "Heap and buffers, as the watermarks count them",
      () => admission.memory.usedBytes,
    ),
    plain(
      "http_requests_in_flight",
      "Writes and reads admitted and not yet answered",
      () => admission.admitted,
    ),
    {
      name: "actor_bugs_total",
      help: "Bugs that ended an actor's life",
      labels: ["kind"],
      sample: (emit) => bugTally.forEach(({ bugs }, kind) => emit(bugs, { kind })),
    },
    {
      name: "actors_failed",
      help: "Actors that are not restarted after repeated bugs",
      labels: ["kind"],
      sample: (emit) => bugTally.forEach(({ failed }, kind) => emit(failed, { kind })),
    },
    {
      name: "http_refused_total",
      help: "Requests turned away before their body was parsed",
      labels: ["reason"],
      sample(emit) {
        for (const [reason, count] of Object.entries(admission.refused)) emit(count, { reason });
      },
    },
  ];
}
