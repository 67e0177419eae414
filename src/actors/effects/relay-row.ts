import { z } from "zod";
import { RowTable } from "../../storage/row-table.js";
import type { Rows } from "../../storage/store.js";

const PREFIX = "relay/";

/** What a batch has for one topic, fixed before its first append so that every try sends the same. */
const legSchema = z.object({
  partitions: z.int().positive(),
  /** For each partition that gets records, an offset that none of them lies before. */
  from: z.array(z.tuple([z.int(), z.int()])),
});

const relaySchema = z.object({
  /** Of the latest batch. */
  sequence: z.int(),
  /** Its journal rows. Once one of them is gone, all of it has been passed on. */
  rows: z.array(z.string()),
  /** By `store:NAME` or `output:NAME`. */
  legs: z.record(z.string(), legSchema),
  /** Pairs of a depth and the latest batch whose deepest message had that many hops. Depths fall along the list. */
  depths: z.array(z.tuple([z.int(), z.int()])),
  /** The Stores that it has ever sent to. */
  stores: z.array(z.string()),
});

export type RelayState = z.infer<typeof relaySchema>;
export type Leg = z.infer<typeof legSchema>;

export const NEW_RELAY: RelayState = { sequence: 0, rows: [], legs: {}, depths: [], stores: [] };

export function relayTable(rows: Rows): RowTable<RelayState> {
  return new RowTable(rows, { table: "effects", name: "The relay's row", schemas: { 1: relaySchema } });
}

export function relayKey(relay: number | ""): string {
  return `${PREFIX}${relay}`;
}

export function withDepth(
  depths: RelayState["depths"],
  hops: number,
  sequence: number,
): RelayState["depths"] {
  return hops === 0 ? depths : [...depths.filter(([depth]) => depth > hops), [hops, sequence]];
}

/** The most hops of any message in the batches after that one. */
export function deepestSince({ depths }: RelayState, sequence: number): number {
  return depths.find(([, latest]) => latest > sequence)?.[0] ?? 0;
}
