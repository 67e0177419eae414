import { z } from "zod";
import { clientTls, kafkaKeys, topicName } from "./connections.js";
import { count, duration, flag, httpUrl, integer, listOf, retention, section, size, text } from "./values.js";

const mongoStorage = section({
  driver: z.literal("mongodb"),
  uri: z.string().regex(/^mongodb(\+srv)?:\/\//, "must start mongodb:// or mongodb+srv://"),
  internal_database: text.optional(),
  timeout: duration.optional(),
  max_connections: count.optional(),
});

const searchStorage = section({
  driver: z.enum(["elasticsearch", "opensearch"]),
  endpoints: listOf(httpUrl),
  username: text.optional(),
  password: text.optional(),
  api_key: text.optional(),
  tls: clientTls.optional(),
  namespace: text.optional(),
  request_timeout: duration.optional(),
  refresh_timeout: duration.optional(),
  max_bulk_bytes: size.optional(),
})
  .refine((search) => (search.username === undefined) === (search.password === undefined), {
    error: "needs both username and password, or neither",
  })
  .refine((search) => search.username === undefined || search.api_key === undefined, {
    error: "takes a username and password, or an api_key, but not both",
  });

const embeddedStorage = section({ driver: z.literal("embedded"), path: text.optional() });

const topicKeys = {
  topic: topicName.optional(),
  group: text.optional(),
  partitions: integer(1, 10_000).default(4),
  fold: flag.default(true),
};

const kafkaLog = section({
  driver: z.literal("kafka"),
  ...kafkaKeys,
  ...topicKeys,
  replication_factor: integer(1, 32_767).default(1),
});

const embeddedLog = section({
  driver: z.literal("embedded"),
  path: text.optional(),
  ...topicKeys,
  max_topic_bytes: size.optional(),
  retention: retention.optional(),
});

const peerUrl = httpUrl.refine(
  (url) => /^https?:\/\/[^/@?#]+\/?$/.test(url),
  "must be only a scheme, host and port, such as http://127.0.0.1:8081",
);

export const metadataField = z
  .string()
  .regex(/^(?!_id$)[A-Za-z_][\w-]{0,63}$/, "must be a plain field name, and not _id");

const store = section({
  storage: z.discriminatedUnion("driver", [mongoStorage, searchStorage, embeddedStorage]).optional(),
  log: z.discriminatedUnion("driver", [kafkaLog, embeddedLog]).optional(),
  exactly_once: flag.default(true),
  metadata_field: metadataField.optional(),
  engines: listOf(peerUrl).optional(),
  workers: z.array(peerUrl).default([]),
}).refine((entry) => entry.storage !== undefined || entry.engines !== undefined, {
  error: "needs `storage`, or `engines` for a gateway",
});

const storeName = z
  .string()
  .regex(
    /^[a-z0-9][a-z0-9._-]*$/,
    "is no name for a Store: use lower-case letters, digits, dots, dashes and underscores",
  );

export const storesSection = z
  .record(storeName, store)
  .refine((stores) => Object.keys(stores).length > 0, "must name at least one Store");

export type StoreConfig = z.output<typeof store>;
export type StorageConfig = NonNullable<StoreConfig["storage"]>;
export type LogConfig = NonNullable<StoreConfig["log"]>;

export function topicOf(store: string, log: LogConfig): string {
  return log.topic ?? `${store}-writes`;
}

export function groupOf(store: string, log: LogConfig): string {
  return log.group ?? `sluice-${store}`;
}
