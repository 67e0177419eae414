import { z } from "zod";
import { logTopicKeys } from "../connections.js";
import type { ConfigFiles } from "../files.js";
import { retention, section, size, text } from "../values.js";
import type { OpenLog, OpenStore, Site } from "./driver.js";

export const EMBEDDED_LOG_DEFAULTS = { maxTopicBytes: 2 ** 30, retentionMs: 7 * 86_400_000 };

export const embeddedStorage = section({ driver: z.literal("embedded"), path: text.optional() }).transform(
  (given) => ({
    ...given,
    prepare({ name, metadataField, files }: Site): OpenStore {
      const options = { path: files.storagePath(name, given.path), metadataField };
      return async () =>
        (await import("../../storage/embedded/embedded-store.js")).openEmbeddedStore(options);
    },
  }),
);

export const embeddedLog = section({
  driver: z.literal("embedded"),
  path: text.optional(),
  ...logTopicKeys,
  max_topic_bytes: size.optional(),
  retention: retention.optional(),
}).transform((given) => ({
  ...given,
  prepare(name: string, files: ConfigFiles): OpenLog {
    const options = {
      path: files.logPath(name, given.path),
      maxTopicBytes: given.max_topic_bytes ?? EMBEDDED_LOG_DEFAULTS.maxTopicBytes,
      retentionMs: given.retention ?? EMBEDDED_LOG_DEFAULTS.retentionMs,
    };
    return async (environment) =>
      (await import("../../mailboxes/embedded/embedded-log.js")).openEmbeddedLog(options, environment);
  },
}));
