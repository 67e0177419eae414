import type { Log, Watermarks } from "../../mailboxes/log.js";
import { Failure } from "../../model/failure.js";
import type { TopicPoint } from "../../model/topic-point.js";
import { readRange } from "./read-range.js";

/** By partition. One that has no record so late gives its end. */
export async function offsetsAt(log: Log, topic: string, point: TopicPoint): Promise<number[] | Failure> {
  const watermarks = await log.watermarks(topic);
  if (watermarks instanceof Failure) return watermarks;
  if (typeof point === "string")
    return watermarks.map(({ start, end }) => (point === "earliest" ? start : end));
  const found = await (log.offsetsByTime?.(topic, point.timeMs) ??
    search(log, topic, watermarks, point.timeMs));
  if (found instanceof Failure) return found;
  return watermarks.map(({ end }, partition) => Math.min(end, found[partition] ?? end));
}

/** Producers choose the timestamps, so they are in no order, and only a scan finds the first. */
async function search(
  log: Log,
  topic: string,
  all: readonly Watermarks[],
  timeMs: number,
): Promise<number[] | Failure> {
  const offsets = all.map(({ end }) => end);
  for (const [partition, { start, end }] of all.entries()) {
    for await (const record of readRange(log, topic, partition, start, end)) {
      if (record instanceof Failure) return record;
      if (record.timestampMs < timeMs) continue;
      offsets[partition] = record.offset;
      break;
    }
  }
  return offsets;
}
