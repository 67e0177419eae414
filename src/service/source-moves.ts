import { z } from "zod";
import { rebuild } from "../actors/controls/rebuild.js";
import { planSeek, seek, type SeekOrder } from "../actors/controls/seek.js";
import type { SourceControl } from "../actors/consumer/source-control.js";
import type { Caller } from "../actors/ports/store-port.js";
import { parsePath, SCHEME } from "../model/address.js";
import { Failure, invalid } from "../model/failure.js";
import { parseTopicPoint, TOPIC_POINTS } from "../model/topic-point.js";
import { isOversized } from "../storage/listing.js";
import { BadField, named } from "./refusal.js";
import { logOf, type Services, storeOf } from "./services.js";
import { sourcesOf } from "./sources.js";
import { sqlCommand } from "./sql-advice.js";

/** A document that does not fit shows as well as one that does. */
const PROBE = { prefix: "", limit: 100, maxBytes: 64 * 1024 };

export const seekOrderShape = z.strictObject({
  to: z
    .union([z.string(), z.int().min(0), z.record(z.string().regex(/^\d{1,9}$/), z.int().min(0))])
    .describe("earliest, latest, an RFC 3339 time, an offset of `partition`, or offsets by partition"),
  partition: z.int().min(0).optional().describe("By default all"),
  again: z.boolean().default(false).describe("Apply repeated records again, though they were applied before"),
  confirm: z.boolean().default(false).describe("Without it nothing moves, and the answer is the plan"),
});

export const seekShape = z.object({
  name: z.string(),
  moved: z.boolean(),
  applies_again: z.boolean().describe("False when marks skip the repeated records that were applied"),
  partitions: z.array(
    z.object({ partition: z.int(), from: z.int(), to: z.int(), skips: z.int(), repeats: z.int() }),
  ),
});

export type SeekJson = z.output<typeof seekShape>;

export const rebuildOrderShape = z.strictObject({
  paths: z
    .array(z.string())
    .max(100)
    .default([])
    .describe(
      "Further paths that must be empty, as sink://store/path. Needed where the source's `uri` names none",
    ),
  partial: z.boolean().default(false).describe("Go ahead though the topic has lost its first records"),
});

export const rebuildShape = z.object({
  name: z.string(),
  paths: z.array(z.string()),
  offsets: z.int().describe("How many it has to read. `GET /v1/sources` follows it"),
  dismissed_letters: z.int(),
});

export type RebuildJson = z.output<typeof rebuildShape>;

export async function seekSource(
  services: Services,
  name: string,
  given: z.output<typeof seekOrderShape>,
): Promise<SeekJson | Failure> {
  const source = named("source", name, sourcesOf(services));
  if (source instanceof Failure) return source;
  const refusal = given.again ? refuseForSql(services, source) : undefined;
  const to = refusal ?? (await targetOf(source, given));
  if (to instanceof Failure) return to;
  const { partition, again, confirm } = given;
  const moves = await (confirm ? seek : planSeek)(source, { to, partition, again });
  if (moves instanceof Failure) return moves;
  const partitions = moves.map(({ partition, from, to }) => ({
    partition,
    from,
    to,
    skips: Math.max(0, to - from),
    repeats: Math.max(0, from - to),
  }));
  if (confirm) services.environment.logger.info({ source: name, partitions, again }, "A source was moved");
  return {
    name,
    moved: confirm,
    applies_again: again || !source.consumer.context.store.exactlyOnce,
    partitions,
  };
}

/** Answers once the source runs from the start of its topic. */
export async function rebuildSource(
  services: Services,
  name: string,
  given: z.output<typeof rebuildOrderShape>,
  caller: Caller,
): Promise<RebuildJson | Failure> {
  const source = named("source", name, sourcesOf(services));
  if (source instanceof Failure) return source;
  const log = refuseForSql(services, source) ?? logOf(services, source.consumer.context.store.name);
  if (log instanceof Failure) return log;
  const own = source.path === undefined ? [] : [`${SCHEME}${log.name}/${source.path}`];
  const paths = [...new Set([...own, ...given.paths])];
  if (paths.length === 0) {
    const message = `The configuration does not tell which paths ${name} writes to. Name each with --path.`;
    return new BadField("INVALID_ARGUMENT", "paths", message);
  }
  const obstacle = async (): Promise<Failure | undefined> =>
    (await Promise.all(paths.map((path) => whyNotEmpty(services, path, name)))).find(Boolean);
  const begun = await rebuild(log, source, { obstacle, partial: given.partial, caller });
  if (begun instanceof Failure) return begun;
  services.environment.logger.info({ source: name, paths }, "A source is being rebuilt");
  const offsets = begun.moves.reduce((sum, { to, end }) => sum + end - to, 0);
  return { name, paths, offsets, dismissed_letters: begun.dismissedLetters };
}

/** A statement's records also reach its hidden state and the views that read it, which only SQL's own rebuild empties. */
function refuseForSql({ statementOfSource }: Services, { name }: SourceControl): Failure | undefined {
  const statement = statementOfSource.get(name);
  if (statement === undefined) return undefined;
  return invalid(
    `The source ${name} belongs to the SQL statement ${statement}, whose results would count its records twice. ` +
      `To compute them afresh, run: ${sqlCommand("rebuild", statement)}`,
  );
}

async function targetOf(
  { consumer }: SourceControl,
  { to, partition }: z.output<typeof seekOrderShape>,
): Promise<SeekOrder["to"] | Failure> {
  const refuse = (message: string): Failure => new BadField("INVALID_ARGUMENT", "to", message);
  if (typeof to === "string")
    return parseTopicPoint(to) ?? refuse(`\`to\` must be an offset, ${TOPIC_POINTS}.`);
  if (typeof to === "object") {
    const offsets = new Map(Object.entries(to).map(([key, offset]) => [Number(key), offset]));
    return offsets.size > 0 && partition === undefined
      ? offsets
      : refuse("Offsets by partition must name one, and go without `partition`.");
  }
  if (partition !== undefined) return new Map([[partition, to]]);
  const watermarks = await consumer.context.view.watermarks();
  if (watermarks instanceof Failure) return watermarks;
  return watermarks.length === 1
    ? new Map([[0, to]])
    : refuse(
        `An offset belongs to one partition, and the topic has ${watermarks.length}. Name it with --partition.`,
      );
}

async function whyNotEmpty(services: Services, text: string, source: string): Promise<Failure | undefined> {
  const path = parsePath(text);
  if (path instanceof Failure) return path;
  const store = storeOf(services, path.store);
  // To a gateway, a 404 would say that the source is another Store's.
  if (store instanceof Failure) return new BadField("INVALID_ARGUMENT", "paths", store.message);
  for (let after: string | undefined; ;) {
    const page = await store.actor.store.listing.page(path, { ...PROBE, after });
    if (page instanceof Failure) return page;
    if (isOversized(page) || page.documents.length > 0 || page.skipped > 0) {
      return new Failure(
        "CONFLICT",
        `${text} is not empty, and a rebuild would apply every record on top of what it holds. With the ` +
          `source paused (\`sluice source pause ${source}\`), empty the path or point the source at a new one, and ask again.`,
      );
    }
    if ((after = page.position) === undefined) return undefined;
  }
}
