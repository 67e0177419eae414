import { z } from "zod";
import { FORMAT_NAMES, FORMATS } from "../actors/sources/formats/catalog.js";
import { DECIMALS, NON_FINITE, TIMESTAMPS } from "../actors/sources/formats/format.js";
import { Failure } from "../model/failure.js";
import { ACTIONS } from "../model/operation.js";
import { TimeField } from "../model/time-field.js";
import { parseTopicPoint, TOPIC_POINTS } from "../model/topic-point.js";
import { UriTemplate } from "../model/uri-template.js";
import { clientTls, topicName } from "./connections.js";
import { optionalKafkaKeys } from "./drivers/kafka.js";
import { checkFormats } from "./format-rules.js";
import { delay, duration, flag, httpUrl, parsedBy, section, streamName, text } from "./values.js";

/** What other tools write for every item of an array, or for one of them. */
const ITEMS = /^\*+$|\[\*?\]/;
const ITEM = /\[\d+\]/;

const template = parsedBy((given) => {
  const parsed = UriTemplate.parse(given);
  if (!(parsed instanceof Failure)) return whyNeverFilled(parsed) ?? parsed;
  // The message starts by quoting the template, and a fault in the configuration never quotes a value.
  const reason = parsed.message.replace(/^[^"]*"(?:[^"\\]|\\.)*"[^:]*: /, "").replace(/\.$/, "");
  return `is no URI template: ${reason}`;
});

function whyNeverFilled({ placeholders }: UriTemplate): string | undefined {
  const names = placeholders.flatMap(({ root, names }) => (root === "header" ? [] : names));
  if (names.some((name) => ITEMS.test(name)))
    return "can never match: a template gives one address, so it has no wildcard. To write one document for each item, use a `route` (docs/routes.md)";
  return names.some((name) => ITEM.test(name))
    ? "can never match: an array's first item is written as in {value.items.0.sku}. To write one document for each item, use a `route` (docs/routes.md)"
    : undefined;
}

const startPoint = z
  .string()
  .refine((given) => parseTopicPoint(given) !== undefined, `must be ${TOPIC_POINTS}`)
  .transform(parseTopicPoint);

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

export const registrySection = z.preprocess(
  (value) => (typeof value === "string" ? { url: value } : value),
  registry,
);

const source = section({
  ...optionalKafkaKeys,
  topic: topicName,
  group: text.optional(),
  afresh: flag.optional(),
  start: startPoint.optional(),
  format: z.enum(FORMAT_NAMES).default("json"),
  uri: template.optional(),
  action: z.enum(ACTIONS).default("upsert"),
  program: text.optional(),
  where: text.optional(),
  on_delete: z.enum(["delete", "ignore"]).optional(),
  route: text.optional(),
  store: text.optional(),
  time: parsedBy((given) => TimeField.parse(given)).optional(),
  lateness: delay.optional(),
  idle: duration.optional(),
  keyed: flag.optional(),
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
  registry: registrySection.optional(),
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
  checkFormats(given, refuse);
  if (given.idle !== undefined && given.time === undefined)
    refuse("idle", "needs `time`. Without it, a partition with no lag stands at the wall clock at once");
  if (given.route !== undefined) {
    if (given.store === undefined)
      refuse("route", "needs a `store`, to say which Store its operations are for");
    const template = { ...given, action: action === "upsert" ? undefined : action };
    for (const key of ["uri", "action", "program", "where", "on_delete"] as const)
      if (template[key] !== undefined) refuse(key, "cannot go with `route`, whose Lua decides that");
    return;
  }
  if (given.uri === undefined) refuse("uri", "is required, unless the source has a `route` and a `store`");
  if (given.store !== undefined) refuse("store", "needs a `route`. A `uri` names its Store itself");
  if (FORMATS[format].scalar)
    refuse("format", `is ${format}, whose values are no documents. It needs a \`route\``);
  if (given.on_delete === "ignore" && action === "delete")
    refuse("on_delete", "cannot be ignore with `action: delete`");
  for (const key of ["time", "lateness", "keyed"] as const)
    if (given[key] !== undefined && action !== "merge")
      refuse(key, "needs `action: merge` or a `route`, since only a program sees time");
  if (action === "merge" && given.program === undefined)
    refuse("action", "is merge, which needs a `program`");
  if (action !== "merge" && given.program !== undefined) refuse("program", "needs `action: merge`");
  if (given.unavailable_value !== undefined && action !== "upsert" && action !== "merge")
    refuse("unavailable_value", "needs `action: upsert` or `action: merge`");
  if (format === "debezium" && action !== "upsert" && action !== "merge")
    refuse("action", "must be upsert or merge with `format: debezium`, whose events say when to delete");
});

export const sourcesSection = z.record(streamName, source);

export type SourceConfig = z.output<typeof source>;

export function storeOfSource({ uri, store }: SourceConfig): string {
  return uri?.store ?? store ?? "";
}

/** What is allowed, but probably not meant. */
export function sourceWarning({ action, on_delete: onDelete }: SourceConfig): string | undefined {
  return action === "merge" && onDelete === undefined
    ? "One record with a null value deletes a whole merged document. Set `on_delete: ignore`, or `on_delete: delete` if that is meant."
    : undefined;
}
