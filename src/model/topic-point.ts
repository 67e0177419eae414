import { parseRfc3339 } from "./codec/rfc3339.js";

/** A place in every partition of a topic. A time means the first record with that timestamp or a later one. */
export type TopicPoint = "earliest" | "latest" | { readonly timeMs: number };

export const TOPIC_POINTS = "earliest, latest, or an RFC 3339 time with a zone, such as 2030-01-31T09:00:00Z";

export function parseTopicPoint(text: string): TopicPoint | undefined {
  if (text === "earliest" || text === "latest") return text;
  const timeMs = parseRfc3339(text);
  // To Kafka, a time below zero is a code for an end of the partition.
  return timeMs === undefined ? undefined : { timeMs: Math.max(0, timeMs) };
}
