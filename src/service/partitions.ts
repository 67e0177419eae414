import { z } from "zod";
import type { Blocker, PartitionReport } from "../actors/consumer/partition-report.js";
import type { StoreLog } from "../actors/log/store-log.js";
import { Failure } from "../model/failure.js";
import { logOf, type Services, storesOf } from "./services.js";
import type { ActorEntry } from "./actor-list.js";
import { failureOrNull, failureShape } from "./shapes.js";

const offsetShape = z.int().nullable();

const blockerShape = z.object({
  waits_for: z.string().describe("store, dead_letter, marker, decoder, feed, relay, window, commit or start"),
  offset: offsetShape,
  uri: z.string().nullable(),
  waited_ms: z.int().nullable(),
  failure: failureShape.nullable().describe("Null while the wait is an ordinary one"),
});

export const partitionShape = z.object({
  store: z.string(),
  source: z.string().nullable().describe("Null for the Store's own Log"),
  topic: z.string(),
  group: z.string(),
  partition: z.int(),
  state: z
    .string()
    .describe("A state of the partition chart, or `elsewhere` when no process that answered holds it"),
  epoch: z.int().nullable(),
  generation: z.int().nullable(),
  committed_offset: offsetShape,
  resolved_offset: offsetShape.describe("Every record below it is applied or dead-lettered"),
  end_offset: offsetShape,
  lag: offsetShape,
  in_flight: z.int(),
  in_flight_bytes: z.int(),
  read_ahead_bytes: z.int(),
  blocked_by: blockerShape.nullable().describe("What keeps the committed offset from moving on"),
  stopped: z.object({ cause: z.string(), message: z.string() }).nullable(),
});

export type PartitionJson = z.output<typeof partitionShape>;

export const resumeOrderShape = z.strictObject({
  store: z.string(),
  topic: z.string().optional().describe("By default the Store's Log"),
  source: z.string().optional().describe("Instead of the topic, the source that reads it"),
  partition: z.int().min(0),
  offset: z.int().min(0).optional().describe("By default the first unread offset that the topic holds"),
  new_generation: z.boolean().default(false).describe("The topic was made again, so its offsets are new"),
  continue_from: z
    .string()
    .optional()
    .describe("The former group, whose offset and marks this one takes over"),
});

/** Of the named Store, or of all. */
export async function listPartitions(
  services: Services,
  name: string | undefined,
): Promise<{ partitions: PartitionJson[] } | Failure> {
  const stores = storesOf(services, name);
  if (stores instanceof Failure) return stores;
  const logs = stores.flatMap(({ log }) => log ?? []);
  const reports = await Promise.all(logs.map((log) => log.inspect()));
  return { partitions: reports.flat().map(partitionJson) };
}

export async function resumePartition(services: Services, given: z.output<typeof resumeOrderShape>) {
  const { store, new_generation: newGeneration, continue_from: continueFrom, ...order } = given;
  const log = logOf(services, store);
  if (log instanceof Failure) return log;
  const outcome = await log.resume({ ...order, newGeneration, continueFrom });
  if (outcome instanceof Failure) return outcome;
  const { resumed, offset, generation } = outcome;
  return { status: resumed ? "RESUMED" : "REQUESTED", offset, generation };
}

/** The partition consumers of this process, for the list of actors. */
export function partitionEntries(log: StoreLog): ActorEntry[] {
  return log.report().partitions.map((report) => ({
    kind: "partition",
    name: `${report.topic}/${report.partition}`,
    ...partitionJson(report),
    mailbox: report.inFlight,
    operations: report.taken,
    last_failure: failureOrNull(report.blocker?.failure),
  }));
}

export function blockerJson(blocker: Blocker): z.output<typeof blockerShape> {
  return {
    waits_for: blocker.waitsFor,
    offset: blocker.offset ?? null,
    uri: blocker.uri ?? null,
    waited_ms: blocker.waitedMs ?? null,
    failure: failureOrNull(blocker.failure),
  };
}

export function partitionJson(report: PartitionReport): PartitionJson {
  const { store, topic, group, partition, state } = report;
  return {
    store,
    source: report.origin === "source" ? report.name : null,
    topic,
    group,
    partition,
    state,
    epoch: report.epoch ?? null,
    generation: report.generation ?? null,
    committed_offset: report.committedOffset ?? null,
    resolved_offset: report.resolvedOffset ?? null,
    end_offset: report.endOffset ?? null,
    lag: report.lag ?? null,
    in_flight: report.inFlight,
    in_flight_bytes: report.inFlightBytes,
    read_ahead_bytes: report.readAheadBytes,
    blocked_by: report.blocker ? blockerJson(report.blocker) : null,
    stopped: report.stop ?? null,
  };
}
