import type { PartitionReport } from "../../actors/consumer/partition-report.js";
import type { StoreLog, StoreLogReport } from "../../actors/log/store-log.js";
import type { Sampled } from "./sampled.js";

const BY_STORE: readonly [name: string, help: string, value: (report: StoreLogReport) => number][] = [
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
];

const BY_PARTITION: readonly [
  name: string,
  help: string,
  value: (report: PartitionReport) => number | undefined,
][] = [
  ["partition_lag", "Offsets from the committed one to the partition's end", (r) => r.lag],
  ["partition_committed_offset", "The group's committed offset", (r) => r.committedOffset],
  ["partition_in_flight", "Records taken and not yet resolved", (r) => r.inFlight],
  [
    "partition_blocked_seconds",
    "How long the oldest unresolved record has waited",
    (r) => (r.blocker?.waitedMs ?? 0) / 1000,
  ],
  ["partition_stopped", "1 while the partition waits for `sluice partition resume`", (r) => (r.stop ? 1 : 0)],
];

/** A partition shows only in the process that holds it. */
export function logMetrics(logs: readonly StoreLog[]): Sampled[] {
  return [
    {
      name: "log_degraded",
      help: "1 while the Log cannot be reached, or this process is out of its group",
      labels: ["store"],
      sample: (emit) => logs.forEach((log) => emit(log.failure ? 1 : 0, { store: log.name })),
    },
    ...BY_STORE.map(([name, help, value]): Sampled => ({
      name,
      help,
      labels: ["store"],
      sample: (emit) => logs.forEach((log) => emit(value(log.report()), { store: log.name })),
    })),
    ...BY_PARTITION.map(([name, help, value]): Sampled => ({
      name,
      help,
      labels: ["store", "group", "topic", "partition"],
      sample(emit) {
        for (const report of logs.flatMap((log) => log.report().partitions)) {
          const { store, group, topic, partition } = report;
          const sampled = value(report);
          if (sampled !== undefined) emit(sampled, { store, group, topic, partition });
        }
      },
    })),
  ];
}
