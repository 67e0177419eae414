import type { AddressOrder } from "../actors/ports/store-report.js";

// What a process that lists its own actors shares with a gateway that joins the lists of several.

export const ACTOR_KINDS = ["address", "store", "partition", "writer", "feed", "relay", "timers"] as const;
export const ACTOR_ORDERS = [
  "operations",
  "rate",
  "mailbox",
  "commits",
  "conflicts",
] as const satisfies AddressOrder[];

export type ActorEntry = { readonly [Order in AddressOrder]?: number } & Readonly<Record<string, unknown>>;

export interface ActorQuery {
  readonly store?: string | undefined;
  readonly sort: AddressOrder;
  readonly limit: number;
  readonly join?: boolean;
}

export function busiestFirst(entries: ActorEntry[], { sort, limit }: ActorQuery): ActorEntry[] {
  return entries.sort((a, b) => (b[sort] ?? 0) - (a[sort] ?? 0)).slice(0, limit);
}

export function batchSizes(counters: Readonly<Record<string, number>>): Record<string, number> {
  const mean = (total: string, count: string): number =>
    Math.round(((counters[total] ?? 0) / (counters[count] || 1)) * 100) / 100;
  return {
    documents_per_load: mean("loaded_documents", "load_calls"),
    documents_per_commit_call: mean("committed_documents", "commit_calls"),
    operations_per_commit: mean("operations", "commits"),
  };
}
