import { isUtf8 } from "node:buffer";
import { z } from "zod";
import {
  type LetterFilter,
  type LetterPage,
  type LetterSummary,
  type Position,
  positionText,
} from "../actors/dead-letters/dead-letter-reader.js";
import type { Selection, Tally } from "../actors/dead-letters/selection.js";
import { newestPage, type Recency } from "../actors/dead-letters/survey.js";
import type { Caller } from "../actors/ports/store-port.js";
import { wireFailure } from "../model/wire/answers.js";
import { failureOfNote, LETTER_STATUSES, ORIGIN_KINDS } from "../model/records/dead-letter.js";
import { Failure, FAILURE_CODES, invalid } from "../model/failure.js";
import { Refusal } from "./refusal.js";
import { logOf, type Services } from "./services.js";
import { failureShape } from "./shapes.js";

export const positionShape = z
  .string()
  .regex(/^\d{1,9}:\d{1,15}$/, "must be a position in the dead-letter topic, such as 0:17")
  .transform((text) => {
    const [partition = 0, offset = 0] = text.split(":").map(Number);
    return { partition, offset };
  });

/** A position, and in the newest-first order also the time of its letter's latest failure. */
const cursorShape = z
  .string()
  .regex(
    /^\d{1,9}:\d{1,15}(:-?\d{1,16})?$/,
    "must be a position in the dead-letter topic, such as 0:17, or a `next_cursor`",
  )
  .transform((text): Position | Recency => {
    const [partition = 0, offset = 0, failedAtMs] = text.split(":").map(Number);
    return failedAtMs === undefined ? { partition, offset } : { partition, offset, failedAtMs };
  });

function cursorText(cursor: Position | Recency): string {
  return positionText(cursor) + ("failedAtMs" in cursor ? `:${cursor.failedAtMs}` : "");
}

const timeShape = z.iso.datetime({ offset: true });

const filterShape = z.strictObject({
  origin: z.enum(ORIGIN_KINDS).optional(),
  name: z.string().optional().describe("Of the source or feed"),
  code: z.enum(FAILURE_CODES).optional(),
  uri_prefix: z.string().optional(),
  status: z.enum(LETTER_STATUSES).optional(),
  since: timeShape.optional().describe("Last failed at or after this time"),
  until: timeShape.optional().describe("Last failed before this time"),
});

const letterShape = z.object({
  position: z.string().describe("Partition and offset in the dead-letter topic"),
  id: z.string(),
  status: z.enum(LETTER_STATUSES),
  origin: z.enum(ORIGIN_KINDS),
  name: z.string().describe("Of the Store, source or feed"),
  topic: z.string(),
  partition: z.int(),
  offset: z.int().nullable(),
  uri: z.string().nullable(),
  sender: z.string().nullable().describe("Of a message or a timer: the document that sent it"),
  failure: failureShape.describe("The latest"),
  failed_at: z.string(),
  last_failed_at: z.string(),
  copies: z.int().describe("Redeliveries and failed replays add copies"),
  value_bytes: z.int().nullable(),
  reference: z.boolean().describe("The record was too large to copy, and is read from its own topic"),
});

const bytesShape = z.object({ encoding: z.enum(["utf8", "base64"]), data: z.string() }).nullable();

export const wholeLetterShape = letterShape.extend({
  record: z
    .object({ key: bytesShape, value: bytesShape, headers: z.record(z.string(), bytesShape) })
    .nullable(),
  record_failure: failureShape.optional().describe("Why a reference could not be followed"),
});

const refusalsShape = z
  .array(z.object({ position: z.string(), failure: failureShape }))
  .describe("The first 100");

export const replayShape = z.object({
  replayed: z.int().describe("Put on the Log, or resolved already. Each is applied at most once"),
  already_resolved: z.int().describe("Those of `replayed` for which nothing had to be done"),
  refused: z.int().describe("Still no valid operation"),
  refusals: refusalsShape,
});

export const dismissalShape = z.object({
  dismissed: z.int(),
  already_resolved: z.int().describe("Selected, and left resolved"),
  refused: z.int().describe("No dead letter that this Sluice can read"),
  refusals: refusalsShape,
});

export const pageShape = z.object({
  dead_letters: z.array(letterShape),
  total: z
    .int()
    .optional()
    .describe("With `order=newest`: how many letters the filter selects, on all pages"),
  unreadable: z.int().describe("Records that this Sluice cannot read as dead letters"),
  next_cursor: z.string().nullable().describe("Null on the last page. Another may be short, or empty"),
});

export const letterCountsShape = z.object({
  counts: z
    .record(z.enum(LETTER_STATUSES), z.int())
    .nullable()
    .describe("By status, as last counted. Null until the first count has ended"),
});

export type LetterCountsJson = z.output<typeof letterCountsShape>;
export type LetterPageJson = z.output<typeof pageShape>;
export type LetterJson = z.output<typeof letterShape>;
export type WholeLetterJson = z.output<typeof wholeLetterShape>;
export type DismissalJson = z.output<typeof dismissalShape>;
export type ReplayJson = z.output<typeof replayShape>;

export const pageQuery = filterShape.extend({
  order: z
    .enum(["position", "newest"])
    .default("position")
    .describe("`newest` goes by the latest failure, and reads the whole topic for each page"),
  cursor: cursorShape.optional().describe("The `next_cursor` of the page before"),
  limit: z.coerce.number().int().min(1).max(1000).default(100),
});

export const selectionShape = z
  .strictObject({
    positions: z.array(positionShape).min(1).max(1000).optional(),
    filter: filterShape
      .refine((filter) => Object.keys(filter).length > 0, "is empty; `all` selects all")
      .optional(),
    all: z.literal(true).optional(),
  })
  .refine(
    (body) => Object.keys(body).length === 1,
    "must have exactly one of `positions`, `filter` and `all`",
  );

export async function listLetters(
  services: Services,
  store: string,
  query: z.output<typeof pageQuery>,
  caller: Caller,
): Promise<LetterPageJson | Failure> {
  const log = logOf(services, store);
  if (log instanceof Failure) return log;
  const { order, cursor, limit } = query;
  const recency = cursor && "failedAtMs" in cursor ? cursor : undefined;
  if (cursor && (order === "newest") !== (recency !== undefined))
    return invalid("The `cursor` is from a listing in another `order`.");
  const page: (LetterPage & { total?: number }) | Failure =
    order === "newest"
      ? await newestPage(log.deadLetters, filterOf(query), recency, limit, caller)
      : await log.deadLetters.page(filterOf(query), cursor, limit);
  if (page instanceof Failure) return page;
  const { letters, total, unreadable, next } = page;
  return {
    dead_letters: letters.map(letterJson),
    ...(total !== undefined && { total }),
    unreadable,
    next_cursor: next ? cursorText(next) : null,
  };
}

/** It answers at once, and begins the next count if one is due. */
export function countLetters(services: Services, store: string): LetterCountsJson | Failure {
  const log = logOf(services, store);
  return log instanceof Failure ? log : { counts: log.census.latest() ?? null };
}

export async function letterAt(
  services: Services,
  store: string,
  position: z.output<typeof positionShape>,
): Promise<WholeLetterJson | Failure> {
  const log = logOf(services, store);
  if (log instanceof Failure) return log;
  const letter = await log.deadLetters.at(position);
  if (letter instanceof Failure) return letter;
  const record = await log.original(letter);
  if (record instanceof Failure)
    return { ...letterJson(letter), record: null, record_failure: wireFailure(record) };
  const headers = Object.entries(record.headers).map(([name, bytes]) => [name, bytesJson(bytes)] as const);
  return {
    ...letterJson(letter),
    record: {
      key: bytesJson(record.key),
      value: bytesJson(record.value),
      headers: Object.fromEntries(headers),
    },
  };
}

export async function replay(
  services: Services,
  store: string,
  selection: z.output<typeof selectionShape>,
  caller: Caller,
): Promise<ReplayJson | Failure> {
  const log = logOf(services, store);
  if (log instanceof Failure) return log;
  const outcome = await log.replay(selectionOf(selection), caller);
  const { replayed, failure } = outcome;
  if (failure) {
    const message = `The replay stopped after ${replayed} letters, and can be asked for again. ${failure.message}`;
    return new Refusal(failure, { replayed }, message);
  }
  return { replayed, ...leftJson(outcome) };
}

export async function dismiss(
  services: Services,
  store: string,
  selection: z.output<typeof selectionShape>,
  caller: Caller,
): Promise<DismissalJson | Failure> {
  const log = logOf(services, store);
  if (log instanceof Failure) return log;
  const tally = await log.dismiss(selectionOf(selection), caller);
  const { done: dismissed, failure } = tally;
  if (!failure) return { dismissed, ...leftJson(tally) };
  const message = `It stopped after ${dismissed} letters, and can be asked for again. ${failure.message}`;
  return new Refusal(failure, { dismissed }, message);
}

function selectionOf({ positions, filter = {} }: z.output<typeof selectionShape>): Selection {
  return positions ? { positions } : { filter: filterOf(filter) };
}

/** The letters that were left as they are. */
function leftJson(
  tally: Pick<Tally, "alreadyResolved" | "refused" | "refusals">,
): Omit<ReplayJson, "replayed"> {
  const refusals = tally.refusals.map(({ position, failure }) => ({
    position: positionText(position),
    failure: wireFailure(failure),
  }));
  return { already_resolved: tally.alreadyResolved, refused: tally.refused, refusals };
}

function filterOf({ uri_prefix, since, until, ...same }: z.output<typeof filterShape>): LetterFilter {
  const msOf = (time: string | undefined): number | undefined =>
    time === undefined ? undefined : Date.parse(time);
  return { ...same, uriPrefix: uri_prefix, sinceMs: msOf(since), untilMs: msOf(until) };
}

function letterJson({
  position,
  note,
  status,
  firstFailedAtMs,
  copies,
  valueBytes,
}: LetterSummary): LetterJson {
  const { id, origin, name, topic, partition } = note;
  return {
    position: positionText(position),
    id,
    status,
    origin,
    name,
    topic,
    partition,
    offset: note.offset ?? null,
    uri: note.uri ?? null,
    sender: note.sender ?? null,
    failure: wireFailure(failureOfNote(note)),
    failed_at: new Date(firstFailedAtMs).toISOString(),
    last_failed_at: new Date(note.failed_at_ms).toISOString(),
    copies,
    value_bytes: valueBytes ?? null,
    reference: note.reference === true,
  };
}

function bytesJson(bytes: Buffer | null | undefined): z.output<typeof bytesShape> {
  if (!bytes) return null;
  const encoding = isUtf8(bytes) && !bytes.includes(0) ? "utf8" : "base64";
  return { encoding, data: bytes.toString(encoding) };
}
