import { z } from "zod";
import type { KafkaLogOptions } from "../mailboxes/kafka/kafka-options.js";
import type { ConfigFiles } from "./files.js";
import { duration, listOf, section, size, text } from "./values.js";

const clientTlsKeys = {
  ca_file: text.optional(),
  cert_file: text.optional(),
  key_file: text.optional(),
};

export const clientTls = section(clientTlsKeys);

export interface Pems {
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
}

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

/** How to reach a Kafka cluster, for every section that names one. */
export const kafkaKeys = {
  brokers: listOf(
    z.string().regex(/^(\[[\da-fA-F:.]+\]|[\w.-]+):\d{1,5}$/, "must be host:port, with no scheme"),
  ),
  client_id: text.optional(),
  tls: z
    .preprocess(
      (value) => (value === true ? {} : value === false ? undefined : value),
      section({ ...clientTlsKeys, passphrase: text.optional(), server_name: text.optional() }).optional(),
    )
    .optional(),
  sasl: section({
    mechanism: z.enum(["plain", "scram-sha-256", "scram-sha-512"]),
    username: text,
    password: text,
  }).optional(),
  session_timeout: duration.optional(),
  request_timeout: duration.optional(),
  max_queued_bytes: size.optional(),
};

/** For a section that may leave the connection to its Store's Log. */
export const optionalKafkaKeys = { ...kafkaKeys, brokers: kafkaKeys.brokers.optional() };

export function kafkaOptions(
  kafka: z.output<z.ZodObject<typeof kafkaKeys>>,
  key: string,
  files: ConfigFiles,
): KafkaLogOptions {
  const { tls } = kafka;
  return {
    brokers: kafka.brokers,
    clientId: kafka.client_id,
    tls: tls && {
      ...readPems(tls, `${key}.tls`, files),
      passphrase: tls.passphrase,
      servername: tls.server_name,
    },
    sasl: kafka.sasl,
    sessionTimeoutMs: kafka.session_timeout,
    requestTimeoutMs: kafka.request_timeout,
    maxQueuedBytes: kafka.max_queued_bytes,
  };
}
