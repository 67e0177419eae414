import { z } from "zod";
import { RowTable } from "../../storage/row-table.js";
import type { Rows } from "../../storage/store.js";

const progressSchema = z.object({
  /** The latest time of any record that is resolved, with all before it. */
  time_ms: z.number(),
  /** When the partition last had a record, by the wall clock. */
  record_at_ms: z.number(),
});

/** How far in time one partition of a source has got. Whoever holds the partition writes it. */
export type PartitionTime = z.infer<typeof progressSchema>;

export function progressTable(rows: Rows): RowTable<PartitionTime> {
  return new RowTable(rows, { table: "effects", name: "The row", schemas: { 1: progressSchema } });
}

export function progressKey(source: string, partition: number | ""): string {
  return `progress/${source}/${partition}`;
}
