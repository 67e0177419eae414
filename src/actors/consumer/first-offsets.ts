// `start: latest` must mean one moment. Were each partition to ask when its turn came, one that waited for a worker, or
// was added to the topic later, would pass over its first records. So whoever comes first stores the offsets of all
// partitions in one row, and a partition that the row lacks begins at its start.

import { z } from "zod";
import { Failure } from "../../model/failure.js";
import type { TopicPoint } from "../../model/topic-point.js";
import { RowTable } from "../../storage/row-table.js";
import type { Rows } from "../../storage/store.js";
import type { ConsumedTopic } from "../topics/consumed-topic.js";
import { digestOf } from "../topics/digest.js";
import { offsetsAt } from "../topics/offsets-at.js";

const firstSchema = z.object({ offsets: z.array(z.int().nonnegative()) });

/** By partition, where the group begins. Empty for a group that began before it had a `start`. */
export async function firstOffsets(
  rows: Rows,
  { log, topic, group }: Pick<ConsumedTopic, "log" | "topic" | "group">,
  start: TopicPoint,
): Promise<number[] | Failure> {
  const info = await log.describe(topic);
  if (info instanceof Failure) return info;
  // The row is written before any offset is committed, so it is read after them.
  const committed = await log.committed(group, topic);
  if (committed instanceof Failure) return committed;
  const table = new RowTable(rows, { table: "partitions", name: "The row", schemas: { 1: firstSchema } });
  const key = `#starts/${topic}/${digestOf([info.cluster, group], 16)}`;
  const row = await table.read(key);
  if (row) return row instanceof Failure ? row : row.state.offsets;
  if (committed.some((offset) => offset !== undefined)) return [];
  const offsets = await offsetsAt(log, topic, start);
  const saved = offsets instanceof Failure ? offsets : await table.save(key, { offsets }, undefined);
  return saved instanceof Failure ? saved : saved.state.offsets;
}
