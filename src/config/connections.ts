import { z } from "zod";
import type { ConfigFiles } from "./files.js";
import { flag, integer, section, text } from "./values.js";

export const clientTls = section({
  ca_file: text.optional(),
  cert_file: text.optional(),
  key_file: text.optional(),
});

type Pems = Partial<Record<"ca" | "cert" | "key", string>>;

/** `key` is the mapping's place in the file, for messages. */
export function readPems(tls: z.output<typeof clientTls>, key: string, files: ConfigFiles): Pems {
  return {
    ...(tls.ca_file !== undefined && { ca: files.readPem(tls.ca_file, `${key}.ca_file`) }),
    ...(tls.cert_file !== undefined && { cert: files.readPem(tls.cert_file, `${key}.cert_file`) }),
    ...(tls.key_file !== undefined && { key: files.readPem(tls.key_file, `${key}.key_file`) }),
  };
}

/** Kafka takes 249 characters, and a dead-letter topic adds four. */
export const topicName = z
  .string()
  .regex(/^(?!\.\.?$)[\w.-]{1,245}$/, "must be 1 to 245 letters, digits, dots, dashes or underscores");

/** What a Store's Log takes under every driver. */
export const logTopicKeys = {
  topic: topicName.optional(),
  group: text.optional(),
  partitions: integer(1, 10_000).default(4),
  fold: flag.default(true),
};
