import { Failure } from "../../model/failure.js";
import { markerRecord, markerTargets, MAX_MARKER_HOPS } from "../../model/records/marker.js";
import type { Marker } from "./consumed-topic.js";
import type { LogTopics } from "./log-topics.js";
import { publish } from "./publish.js";

/** Passes a source's flush marker on to the Store's Log, where the Store's feeds see it. */
export async function forwardMarker(
  topics: LogTopics,
  { partition, partitions, hops }: Marker,
): Promise<Failure | undefined> {
  if (hops >= MAX_MARKER_HOPS) return undefined;
  const open = await topics.open();
  if (open instanceof Failure) return open;
  const targets = markerTargets(partition, partitions, open.writes.partitions);
  if (targets instanceof Failure) return targets;
  const records = targets.map((target) => ({ partition: target, ...markerRecord(hops + 1) }));
  const outcomes = await publish(topics, topics.writes, records);
  return outcomes.find((outcome) => outcome instanceof Failure);
}
