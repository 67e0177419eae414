import { z } from "zod";
import type { Blocker, PartitionReport } from "../actors/consumer/partition-report.js";
import type { StoreLog } from "../actors/log/store-log.js";
import { Failure } from "../model/failure.js";
import type { Gateway } from "../http/gateway/gateway.js";
import { joinAnswers } from "../http/gateway/inspection.js";
import { Problem } from "../http/problem.js";
import { type Answer, defineRoute, type Route, type RouteRequest } from "../http/route.js";
import { logOf, type Services, storesOf } from "./services.js";
import type { ActorEntry } from "./actor-list.js";
import { failureOrNull, failureShape } from "./shapes.js";

const offsetShape = z.int().nullable();

const blockerShape = z.object({
  waits_for: z.string().describe("store, dead_letter, marker, decoder, feed, window, commit or start"),
  offset: offsetShape,
  uri: z.string().nullable(),
  waited_ms: z.int().nullable(),
  failure: failureShape.nullable().describe("Null while the wait is an ordinary one"),
});

const partitionShape = z.object({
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

const listShape = z.object({ partitions: z.array(partitionShape) });

export const partitionRoutes: Route[] = [
  defineRoute({
    method: "GET",
    path: "/v1/actors/partitions",
    summary: "Every partition of every Log and source: its offsets, its lag and what holds it back",
    scope: "read",
    query: z.strictObject({ store: z.string().optional() }),
    answer: listShape,
    handle: ({ query }, services) => list(services, query.store),
    handleAtGateway: (request, gateway) => listAtGateway(request, gateway, request.query.store),
  }),
  defineRoute({
    method: "GET",
    path: "/v1/actors/stores/:store/partitions",
    summary: "The partitions of one Store's Log and sources",
    scope: "read",
    params: z.object({ store: z.string() }),
    answer: listShape,
    handle: ({ params }, services) => list(services, params.store),
    handleAtGateway: (request, gateway) => listAtGateway(request, gateway, request.params.store),
  }),
  defineRoute({
    method: "POST",
    path: "/v1/partitions/resume",
    summary: "Restart a partition that has stopped. 409 when it has not",
    scope: "admin",
    body: z.strictObject({
      store: z.string(),
      topic: z.string().optional().describe("By default the Store's Log"),
      source: z.string().optional().describe("Instead of the topic, the source that reads it"),
      partition: z.int().min(0),
      offset: z.int().min(0).optional().describe("By default the first unread offset that the topic holds"),
      new_generation: z.boolean().default(false).describe("The topic was made again, so its offsets are new"),
    }),
    answer: z.object({
      status: z.enum(["RESUMED", "REQUESTED"]).describe("REQUESTED until a worker has taken the order up"),
      offset: z.int(),
      generation: z.int(),
    }),
    forward: { store: ({ body }) => body.store },
    async handle({ body }, services) {
      const { store, new_generation: newGeneration, ...order } = body;
      const log = logOf(services, store);
      if (log instanceof Problem) return log;
      const outcome = await log.resume({ ...order, newGeneration });
      if (outcome instanceof Failure) return outcome;
      const { resumed, offset, generation } = outcome;
      return { status: resumed ? "RESUMED" : "REQUESTED", offset, generation };
    },
  }),
];

async function list(services: Services, name: string | undefined): Promise<Answer> {
  const stores = storesOf(services, name);
  if (stores instanceof Problem) return stores;
  const logs = stores.flatMap(({ log }) => log ?? []);
  const reports = await Promise.all(logs.map((log) => log.inspect()));
  return { partitions: reports.flat().map(partitionJson) };
}

/** Every process lists every partition, and the one that holds it knows the most. */
async function listAtGateway(
  request: RouteRequest,
  gateway: Gateway,
  name: string | undefined,
): Promise<Answer> {
  const stores = gateway.storesOf(name);
  if (stores instanceof Problem) return stores;
  const joined = await joinAnswers(stores, gateway.callOf("GET", request));
  if (!("partitions" in joined)) return joined;
  const best = new Map<string, PartitionJson & { process?: undefined }>();
  for (const entry of joined.partitions as PartitionJson[]) {
    const key = JSON.stringify([entry.store, entry.source, entry.partition]);
    if (entry.state !== "elsewhere") best.set(key, entry);
    else if (!best.has(key)) best.set(key, { ...entry, process: undefined });
  }
  return { ...joined, partitions: [...best.values()].filter(({ store }) => gateway.stores.has(store)) };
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

export function blockerJson({
  waitsFor,
  offset,
  uri,
  waitedMs,
  failure,
}: Blocker): z.output<typeof blockerShape> {
  return {
    waits_for: waitsFor,
    offset: offset ?? null,
    uri: uri ?? null,
    waited_ms: waitedMs ?? null,
    failure: failureOrNull(failure),
  };
}

function partitionJson(report: PartitionReport): PartitionJson {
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
