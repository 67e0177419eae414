import { z } from "zod";
import { STORE_NAME } from "../model/address.js";
import { embeddedLog, embeddedStorage } from "./drivers/embedded.js";
import { kafkaLog } from "./drivers/kafka.js";
import { mongoStorage } from "./drivers/mongodb.js";
import { searchStorage } from "./drivers/search.js";
import { flag, httpUrl, listOf, section } from "./values.js";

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
  required: flag.default(true),
  exactly_once: flag.default(true),
  metadata_field: metadataField.optional(),
  engines: listOf(peerUrl).optional(),
  workers: z.array(peerUrl).default([]),
}).refine((entry) => entry.storage !== undefined || entry.engines !== undefined, {
  error: "needs `storage`, or `engines` for a gateway",
});

const storeName = z
  .string()
  .regex(STORE_NAME, "is no name for a Store: use lower-case letters, digits, dots, dashes and underscores");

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
