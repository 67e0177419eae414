import { z } from "zod";
import type { AddressReport, StoreReport } from "../actors/ports/store-report.js";
import { parseAddress } from "../model/address.js";
import { Failure } from "../model/failure.js";
import { documentToJson } from "../model/codec/json-writer.js";
import { type ServedStore, type Services, storeOf, storesOf } from "./services.js";
import { ACTOR_KINDS, ACTOR_ORDERS, type ActorEntry, batchSizes, busiestFirst } from "./actor-list.js";
import { effectEntries, outlookJson, outlookShape } from "./effects.js";
import { feedEntry } from "./feeds.js";
import { partitionEntries } from "./partitions.js";
import { failureOrNull, failureShape, uriShape } from "./shapes.js";
import { writerEntries } from "./writers.js";

export const addressShape = z.object({
  uri: uriShape,
  state: z.string().describe("A state of the address chart, or `passive` when no actor is live"),
  mailbox: z.int(),
  operations: z.int(),
  commits: z.int(),
  conflicts: z.int(),
  rate: z.number().describe("Operations a second, averaged over about the last 5 s"),
  active_at: z.string().nullable().describe("When it last ended a run"),
  revision: z.string().nullable().describe("Of the actor's copy. Null while it holds none"),
  marks: z.array(z.object({ source: z.string(), sequence: z.union([z.int(), z.string()]) }).loose()),
  last_failure: failureShape.nullable(),
});

export type AddressJson = z.output<typeof addressShape>;

export const inspectedShape = addressShape.extend(outlookShape.shape);

export type InspectedJson = z.output<typeof inspectedShape>;

const counts = z.record(z.string(), z.number());

export const storeShape = z.object({
  store: z.string(),
  state: z.string(),
  queue: counts,
  window: counts,
  actors: counts,
  batches: counts.describe("Means since the process started"),
  counters: counts.describe("Totals since the process started"),
  last_failure: failureShape.nullable(),
});

export const listQuery = z.strictObject({
  kind: z.enum(ACTOR_KINDS).optional(),
  store: z.string().optional(),
  sort: z.enum(ACTOR_ORDERS).default("operations"),
  limit: z.coerce.number().int().min(1).max(10_000).default(100),
  join: z
    .stringbool()
    .default(false)
    .describe("`true` sums an address's actors in several processes into one entry"),
});

export function listActors(
  services: Services,
  query: z.output<typeof listQuery>,
): { actors: ActorEntry[] } | Failure {
  const stores = storesOf(services, query.store);
  if (stores instanceof Failure) return stores;
  const entries = stores.flatMap((store) => entriesOf(store, query));
  return { actors: busiestFirst(entries, query) };
}

/** The working document is JSON text, since an object would lose its 64-bit integers. */
export async function inspectAddress(
  services: Services,
  uri: string,
  withDocument: boolean,
): Promise<{ actor: InspectedJson; document: string | undefined } | Failure> {
  const address = parseAddress(uri);
  if (address instanceof Failure) return address;
  const store = storeOf(services, address.store);
  if (store instanceof Failure) return store;
  const report = store.actor.addressReport(address.uri);
  const document = withDocument ? report.document : undefined;
  return {
    actor: { ...addressJson(report), ...(await outlookJson(services, store, address, report.timers)) },
    document: document && documentToJson(document, store.actor.rules.dialect),
  };
}

export function inspectStore(services: Services, name: string): z.output<typeof storeShape> | Failure {
  const store = storeOf(services, name);
  return store instanceof Failure ? store : storeJson(store.actor.report());
}

function entriesOf(
  served: ServedStore,
  { kind = "address", sort, limit }: z.output<typeof listQuery>,
): ActorEntry[] {
  const { actor, log, feeds } = served;
  const store = actor.name;
  switch (kind) {
    case "address":
      return actor.busiest(sort, limit).map((report) => ({ kind, store, ...addressJson(report) }));
    case "partition":
      return log ? partitionEntries(log) : [];
    case "writer":
      return log ? writerEntries(log) : [];
    case "feed":
      return feeds.map(feedEntry);
    case "relay":
    case "timers":
      return effectEntries(served, kind);
    case "store":
      return [{ ...storeEntry(actor.report()), dialect: actor.rules.dialect }];
  }
}

function storeEntry({ store, state, queue, counters, lastFailure }: StoreReport): ActorEntry {
  const { operations, commits, conflicts } = counters;
  const mailbox = queue.operations + queue.logged;
  return {
    kind: "store",
    store,
    state,
    mailbox,
    operations,
    commits,
    conflicts,
    last_failure: failureOrNull(lastFailure),
  };
}

function addressJson(report: AddressReport): AddressJson {
  const { uri, state, mailbox, operations, commits, conflicts, revision, lastFailure } = report;
  return {
    uri,
    state,
    mailbox,
    operations,
    commits,
    conflicts,
    rate: Math.round(report.rate * 100) / 100,
    active_at: report.activeAtMs === undefined ? null : new Date(report.activeAtMs).toISOString(),
    revision: revision ?? null,
    marks: report.marks.map(({ source, sequence, atMs, failed }) => ({
      source,
      sequence: typeof sequence === "bigint" ? String(sequence) : sequence,
      at: new Date(atMs).toISOString(),
      failed,
    })),
    last_failure: failureOrNull(lastFailure),
  };
}

function storeJson(report: StoreReport): z.output<typeof storeShape> {
  const counters = snakeCased(report.counters);
  return {
    store: report.store,
    state: report.state,
    queue: snakeCased(report.queue),
    window: snakeCased(report.window),
    actors: snakeCased(report.actors),
    batches: batchSizes(counters),
    counters,
    last_failure: failureOrNull(report.lastFailure),
  };
}

function snakeCased(numbers: Readonly<Record<string, number>>): Record<string, number> {
  const rename = (name: string): string => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return Object.fromEntries(Object.entries(numbers).map(([name, value]) => [rename(name), value]));
}
