import { z } from "zod";
import { FORMAT_NAMES, FORMATS } from "../actors/sources/formats/catalog.js";
import { DECIMALS, NON_FINITE, TIMESTAMPS } from "../actors/sources/formats/format.js";
import { Failure } from "../model/failure.js";
import { ACTIONS } from "../model/operation.js";
import { UriTemplate } from "../model/uri-template.js";
import { clientTls, topicName } from "./connections.js";
import { optionalKafkaKeys } from "./drivers/kafka.js";
import { checkFormats } from "./format-rules.js";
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
  format: z.enum(FORMAT_NAMES.filter((name) => !FORMATS[name].scalar)).default("json"),
  uri: template,
  action: z.enum(ACTIONS).default("upsert"),
  program: text.optional(),
  fold: flag.default(true),
  key_format: z.enum(FORMAT_NAMES).optional(),
  header_format: z.enum(FORMAT_NAMES).optional(),
  schema: text.optional(),
  key_schema: text.optional(),
  header_schema: text.optional(),
  message: text.optional(),
  key_message: text.optional(),
  header_message: text.optional(),
  decimals: z.enum(DECIMALS).optional(),
  timestamps: z.enum(TIMESTAMPS).optional(),
  non_finite: z.enum(NON_FINITE).optional(),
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
  const { format, action } = given;
  if (action === "merge" && given.program === undefined)
    refuse("action", "is merge, which needs a `program`");
  if (action !== "merge" && given.program !== undefined) refuse("program", "needs `action: merge`");
  checkFormats(given, refuse);
  if (given.unavailable_value !== undefined && action !== "upsert" && action !== "merge")
    refuse("unavailable_value", "needs `action: upsert` or `action: merge`");
  if (format === "debezium" && action !== "upsert" && action !== "merge")
    refuse("action", "must be upsert or merge with `format: debezium`, whose events say when to delete");
});

export const sourcesSection = z.record(streamName, source);

export type SourceConfig = z.output<typeof source>;
