import { z } from "zod";
import type { LocalTopic, RecordPlace, TopicPage } from "../actors/topics/local-topics.js";
import { Failure } from "../model/failure.js";
import { quote } from "../model/quote.js";
import type { SentRecord } from "../model/wire/topic-records.js";
import { openCursorText, sealCursorText } from "./cursor.js";
import { BadField } from "./refusal.js";
import { type Services, storeOf } from "./services.js";

export const topicQuery = z.strictObject({
  cursor: z.string().optional().describe("The `next_cursor` of the page before"),
  from: z.enum(["start", "end"]).default("start").describe("Where to begin, without a cursor"),
  limit: z.coerce.number().int().min(1).max(10_000).default(100),
});

export interface TopicName {
  readonly store: string;
  readonly topic: string;
}

/** Appends to a topic that a source reads. Once it answers with a record's place, the record is durable. */
export async function produce(
  services: Services,
  name: TopicName,
  records: readonly (SentRecord | Failure)[],
): Promise<(RecordPlace | Failure)[] | Failure> {
  const topic = topicOf(services, name);
  if (topic instanceof Failure) return topic;
  if (topic.spec.hasSource) return topic.append(records);
  const message = `No source reads the topic ${name.topic}, and only Sluice writes to it.`;
  return new BadField("INVALID_ARGUMENT", "topic", message);
}

/** A topic has no last page, so there is always a cursor. */
export async function readTopic(
  services: Services,
  name: TopicName,
  { cursor, from, limit }: z.output<typeof topicQuery>,
): Promise<(TopicPage & { cursor: string }) | Failure> {
  const topic = topicOf(services, name);
  if (topic instanceof Failure) return topic;
  const info = await topic.log.describe(name.topic);
  if (info instanceof Failure) return info;
  const scan = `topic ${info.cluster} ${name.topic}`;
  const offsets = cursor === undefined ? from : offsetsIn(scan, cursor);
  const page = offsets instanceof Failure ? offsets : await topic.page(offsets, limit);
  if (page instanceof Failure) return page;
  const position = page.next.map((offset) => offset.toString(36)).join();
  return { ...page, cursor: sealCursorText(scan, position) };
}

function offsetsIn(scan: string, cursor: string): number[] | Failure {
  const position = openCursorText(scan, cursor);
  if (position instanceof Failure) return position;
  return position
    .split(",")
    .map((digits) => Math.min(Math.max(0, parseInt(digits, 36) || 0), Number.MAX_SAFE_INTEGER));
}

function topicOf(services: Services, { store, topic }: TopicName): LocalTopic | Failure {
  const served = storeOf(services, store);
  if (served instanceof Failure) return served;
  const { topics } = served;
  if (!topics) {
    const hint = served.log
      ? "Its topics are on Kafka: use Kafka's own clients"
      : `Configure stores.${store}.log`;
    return new BadField("INVALID_ARGUMENT", "store", `The Store "${store}" has no embedded Log. ${hint}.`);
  }
  const known =
    topics.size > 0 ? `They use: ${[...topics.keys()].join(", ")}.` : "One with no `brokers` would.";
  const message = `No source, feed or output of "${store}" uses a topic ${quote(topic)} of its Log. ${known}`;
  return topics.get(topic) ?? new BadField("NOT_FOUND", "topic", message);
}
