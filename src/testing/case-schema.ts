import { z } from "zod";
import { retention } from "../config/values.js";
import { fitsRfc3339, parseRfc3339 } from "../model/codec/rfc3339.js";
import { COMPLETION_MODES } from "../model/operation.js";
import { json, jsonObject, mapping, named, word } from "./case-yaml.js";

const TIME = "a time such as 2030-01-31T09:30:00Z";

/** Milliseconds since 1970, given as such or in RFC 3339. */
export const time = word
  .transform((text) => (/^\d+$/.test(text) ? Number(text) : (parseRfc3339(text) ?? NaN)))
  .refine((ms) => ms >= 0 && fitsRfc3339(ms), `must be ${TIME}`);

const advance = word
  .transform((text) => ({ byMs: retention.safeParse(text).data, toMs: parseRfc3339(text) }))
  .refine(
    ({ byMs, toMs }) => fitsRfc3339(byMs ?? toMs ?? NaN),
    `must be a duration such as 30m or 7d, or ${TIME}`,
  );

/** As in a route, the action may be left out. */
const operation = z.preprocess(
  (given) =>
    given instanceof Map && !given.has("action")
      ? new Map<unknown, unknown>([...given, ["action", given.has("program") ? "merge" : "upsert"]])
      : given,
  jsonObject,
);

/** A status alone stands for a result with that status. */
const result = z.preprocess(
  (given) => (typeof given === "string" ? new Map([["status", given]]) : given),
  jsonObject,
);

const expectations = mapping({
  results: z.array(result).optional(),
  documents: named(
    json.refine((text) => text === "null" || text.startsWith("{"), "must be a mapping, or null"),
  ).optional(),
  fields: named(jsonObject).optional(),
  counts: named(
    word.refine((text) => /^\d{1,15}$/.test(text), "must be a whole number").transform(Number),
  ).optional(),
  events: named(z.array(jsonObject)).optional(),
  dead_letters: z.array(jsonObject).optional(),
});

const step = mapping({
  produce: named(z.array(jsonObject)).optional(),
  write: z.array(operation).min(1, "must list at least one operation").optional(),
  completion_mode: z.enum(COMPLETION_MODES).optional(),
  transaction: jsonObject.optional(),
  idempotency_key: word.optional(),
  advance: advance.optional(),
  expect: expectations.optional(),
}).superRefine((given, context) => {
  const refuse = (path: string[], message: string): void =>
    context.addIssue({ code: "custom", path, message });
  const deeds = [given.produce, given.write, given.advance].filter(Boolean).length;
  if (deeds > 1)
    refuse([], "has more than one of `produce`, `write` and `advance`. Give each a step of its own");
  if (deeds === 0 && !given.expect) refuse([], "needs `produce`, `write`, `advance` or `expect`");
  if (given.write) return;
  for (const key of ["completion_mode", "transaction", "idempotency_key"] as const)
    if (given[key] !== undefined) refuse([key], "belongs in a step with `write`");
  if (given.expect?.results) refuse(["expect", "results"], "belongs in the step of its `write`");
});

export const caseSchema = mapping({
  name: word.optional(),
  config: word.optional(),
  env: named(word).optional(),
  start: time.optional(),
  steps: z
    .array(step)
    .refine(
      (steps) => steps.some(({ expect = {} }) => Object.keys(expect).length > 0),
      "must have an `expect`",
    ),
});

export type Step = z.output<typeof step>;
export type Expectations = z.output<typeof expectations>;
