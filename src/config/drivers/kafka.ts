import { z } from "zod";
import { clientTls, logTopicKeys, readPems } from "../connections.js";
import type { ConfigFiles } from "../files.js";
import { duration, httpUrl, integer, listOf, section, size, text } from "../values.js";
import type { OpenLog } from "./driver.js";

export const KAFKA_DEFAULTS = {
  clientId: "sluice",
  sessionTimeoutMs: 15_000,
  requestTimeoutMs: 10_000,
  maxQueuedBytes: 64 * 2 ** 20,
};

const passwordSasl = section({
  mechanism: z.enum(["plain", "scram-sha-256", "scram-sha-512"]),
  username: text,
  password: text,
});

const oauthSasl = section({
  mechanism: z.literal("oauthbearer"),
  token_url: httpUrl.refine((url) => !/^\w+:\/\/[^/]*@/.test(url), "must hold no credentials"),
  client_id: text,
  client_secret: text,
  scope: text.optional(),
  extensions: z
    .record(
      z.string().regex(/^(?!auth$)[A-Za-z]+$/, "is no name of an extension: use letters alone, and not auth"),
      z.string().regex(/^[ -~]+$/, "must be printable ASCII"),
    )
    .optional(),
});

/** How to reach a Kafka cluster, for every section that names one. */
export const kafkaKeys = {
  brokers: listOf(
    z.string().regex(/^(\[[\da-fA-F:.]+\]|[\w.-]+):\d{1,5}$/, "must be host:port, with no scheme"),
  ),
  client_id: text.optional(),
  tls: z
    .preprocess(
      (value) => (value === true ? {} : value === false ? undefined : value),
      section({ ...clientTls.shape, passphrase: text.optional(), server_name: text.optional() }).optional(),
    )
    .optional(),
  sasl: z.discriminatedUnion("mechanism", [passwordSasl, oauthSasl]).optional(),
  session_timeout: duration.optional(),
  request_timeout: duration.optional(),
  max_queued_bytes: size.optional(),
};

/** For a section that may leave the connection to its Store's Log. */
export const optionalKafkaKeys = { ...kafkaKeys, brokers: kafkaKeys.brokers.optional() };

export const kafkaLog = section({
  driver: z.literal("kafka"),
  ...kafkaKeys,
  ...logTopicKeys,
  replication_factor: integer(1, 32_767).optional(),
}).transform((given) => ({
  ...given,
  prepare: (name: string, files: ConfigFiles) => prepareKafka(given, `stores.${name}.log`, files),
}));

/** `key` is the mapping's place in the file, for messages. */
export function prepareKafka(
  given: z.output<z.ZodObject<typeof kafkaKeys>>,
  key: string,
  files: ConfigFiles,
): OpenLog {
  const { brokers, tls, sasl } = given;
  const options = {
    brokers,
    sasl:
      sasl?.mechanism === "oauthbearer"
        ? {
            mechanism: sasl.mechanism,
            tokenUrl: sasl.token_url,
            clientId: sasl.client_id,
            clientSecret: sasl.client_secret,
            scope: sasl.scope,
            extensions: sasl.extensions,
          }
        : sasl,
    tls: tls && {
      ...readPems(tls, `${key}.tls`, files),
      passphrase: tls.passphrase,
      servername: tls.server_name,
    },
    clientId: given.client_id ?? KAFKA_DEFAULTS.clientId,
    sessionTimeoutMs: given.session_timeout ?? KAFKA_DEFAULTS.sessionTimeoutMs,
    requestTimeoutMs: given.request_timeout ?? KAFKA_DEFAULTS.requestTimeoutMs,
    maxQueuedBytes: given.max_queued_bytes ?? KAFKA_DEFAULTS.maxQueuedBytes,
  };
  return async (environment) =>
    (await import("../../mailboxes/kafka/kafka-log.js")).openKafkaLog(options, environment);
}
