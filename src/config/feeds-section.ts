import { z } from "zod";
import { DEFAULT_FEED_SETTINGS as FEED } from "../actors/feeds/feed-settings.js";
import { parsePath } from "../model/address.js";
import { Failure } from "../model/failure.js";
import { KEY_ENCODINGS, VALUE_ENCODINGS } from "../actors/feeds/injectors.js";
import { topicName } from "./connections.js";
import { optionalKafkaKeys } from "./drivers/kafka.js";
import { count, duration, flag, integer, listOf, parsedBy, section, streamName, text } from "./values.js";

const storePath = parsedBy((given) => {
  const path = parsePath(given);
  return path instanceof Failure
    ? "must be a collection or index, such as sink://primary/bank/accounts"
    : path;
});

const fields = listOf(text).refine((names) => new Set(names).size === names.length, "names a field twice");

const expressions = z
  .record(text, text)
  .refine((named) => Object.keys(named).length > 0, "must name at least one field");

/** Of a topic that Sluice writes to. These mean nothing to a feed into a Store. */
export const topicKeys = {
  ...optionalKafkaKeys,
  partitions: integer(1, 10_000).optional(),
  replication_factor: integer(1, 32_767).optional(),
  key_encoding: z.enum(KEY_ENCODINGS).optional(),
  value_encoding: z.enum(VALUE_ENCODINGS).optional(),
};

const feed = section({
  from: storePath,
  to: storePath.optional(),
  topic: topicName.optional(),
  delay: duration.refine((ms) => ms >= 10, "must be at least 10ms").default(FEED.delayMs),
  max_outstanding: count.default(FEED.maxOutstanding),
  where: text.optional(),
  select: z
    .union([fields, expressions], { error: "must be a list of fields, or a mapping of names to Lua in text" })
    .optional(),
  watch: fields.optional(),
  markers: flag.default(FEED.markers),
  inject: z.record(text, text).optional(),
  null_key: z.string().optional(),
  flush: flag.default(false),
  ...topicKeys,
}).superRefine((given, context) => {
  if ((given.to === undefined) === (given.topic === undefined))
    return context.addIssue({ code: "custom", message: "needs either `topic` or `to`, and not both" });
  for (const [key, value] of given.to ? Object.entries(given) : []) {
    if (value !== undefined && (key === "inject" || key === "null_key" || Object.hasOwn(topicKeys, key)))
      context.addIssue({
        code: "custom",
        path: [key],
        message: "is for a feed with a `topic`, not with `to`",
      });
  }
});

export const feedsSection = z.record(streamName, feed);

export type FeedConfig = z.output<typeof feed>;

/** Undefined when the feed takes whole documents. */
export function selectedNames({ select }: FeedConfig): string[] | undefined {
  return Array.isArray(select) ? select : select && Object.keys(select);
}
