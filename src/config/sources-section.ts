import { z } from "zod";
import { Failure } from "../model/failure.js";
import { ACTIONS } from "../model/operation.js";
import { UriTemplate } from "../model/uri-template.js";
import { clientTls, topicName } from "./connections.js";
import { optionalKafkaKeys } from "./drivers/kafka.js";
import { duration, flag, httpUrl, parsedBy, section, streamName, text } from "./values.js";

const template = parsedBy((given) => {
  const parsed = UriTemplate.parse(given);
  if (!(parsed instanceof Failure)) return parsed;
  // The message starts by quoting the template, and a fault in the configuration never quotes a value.
  const reason = parsed.message.replace(/^[^"]*"(?:[^"\\]|\\.)*"[^:]*: /, "").replace(/\.$/, "");
  return `is no URI template: ${reason}`;
});

const registry = section({
  url: httpUrl.refine(
    (url) => !/^[^/]*\/\/[^/]*@/.test(url),
    "must hold no credentials: give them as username and password",
  ),
  username: text.optional(),
  password: text.optional(),
  tls: clientTls.optional(),
  timeout: duration.default(10_000),
}).refine((given) => (given.username === undefined) === (given.password === undefined), {
  error: "needs both username and password, or neither",
});

const source = section({
  ...optionalKafkaKeys,
  topic: topicName,
  group: text.optional(),
  format: z.enum(["json", "extjson", "bson", "avro", "debezium"]).default("json"),
  uri: template,
  action: z.enum(ACTIONS).default("upsert"),
  program: text.optional(),
  fold: flag.default(true),
  key_format: z.enum(["string", "int64", "json", "bson", "avro"]).optional(),
  schema: text.optional(),
  key_schema: text.optional(),
  registry: z
    .preprocess((value) => (typeof value === "string" ? { url: value } : value), registry)
    .optional(),
  unavailable_value: text
    .refine(
      (given) => !given.startsWith("hex:") || /^hex:([0-9a-f]{2})+$/i.test(given),
      "must have pairs of hex digits after hex:",
    )
    .optional(),
}).superRefine((given, context) => {
  const refuse = (key: string, message: string): void =>
    context.addIssue({ code: "custom", path: [key], message });
  const { format, action, key_format: keyFormat } = given;
  if (action === "merge" && given.program === undefined)
    refuse("action", "is merge, which needs a `program`");
  if (action !== "merge" && given.program !== undefined) refuse("program", "needs `action: merge`");
  if (format === "avro" && (given.schema === undefined) === (given.registry === undefined))
    refuse("format", "is avro, which needs either a `schema` file or a `registry`, and not both");
  if (format !== "avro" && given.schema !== undefined) refuse("schema", "needs `format: avro`");
  if (given.registry && format !== "avro" && format !== "debezium" && keyFormat !== "avro")
    refuse("registry", "needs `format: avro`, `format: debezium` or `key_format: avro`");
  if (keyFormat === "avro" && given.key_schema === undefined && given.registry === undefined)
    refuse("key_format", "is avro, which needs a `key_schema` file or a `registry`");
  if (given.key_schema !== undefined && (keyFormat ?? "avro") !== "avro")
    refuse("key_schema", "needs `key_format: avro`");
  if (format !== "debezium" && given.unavailable_value !== undefined)
    refuse("unavailable_value", "needs `format: debezium`");
  if (format === "debezium" && action !== "upsert" && action !== "merge")
    refuse("action", "must be upsert or merge with `format: debezium`, whose events say when to delete");
});

export const sourcesSection = z.record(streamName, source);

export type SourceConfig = z.output<typeof source>;
