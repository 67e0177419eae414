import { z } from "zod";
import type { SourceControl, SourceReport } from "../actors/consumer/source-control.js";
import { Failure } from "../model/failure.js";
import { troubleOf } from "./partition-trouble.js";
import { partitionJson } from "./partitions.js";
import { named } from "./refusal.js";
import type { Services } from "./services.js";
import { timeOrNull } from "./shapes.js";

export const sourceShape = z.object({
  name: z.string(),
  store: z.string(),
  topic: z.string(),
  group: z.string(),
  state: z
    .enum(["running", "pausing", "paused", "blocked", "stopped"])
    .describe("`pausing` until every partition's holder has finished what it had in flight"),
  paused_at: z.string().nullable(),
  partitions: z.int(),
  lag: z.int().nullable().describe("Null while the topic cannot be reached"),
  rebuild: z
    .object({ done: z.int(), total: z.int() })
    .nullable()
    .describe("In offsets, while a rebuild is under way"),
  trouble: z.string().nullable().describe("Why it is blocked or stopped"),
});

export type SourceJson = z.output<typeof sourceShape>;

export const switchedShape = z.object({
  name: z.string(),
  state: z.enum(["running", "pausing", "paused"]),
  paused_at: z.string().nullable(),
});

export type SwitchedJson = z.output<typeof switchedShape>;

export function sourcesOf({ stores }: Services): SourceControl[] {
  return [...stores.values()].flatMap(({ log }) => log?.sources ?? []);
}

export async function listSources(services: Services): Promise<{ sources: SourceJson[] }> {
  const entries = sourcesOf(services).map(async (source) => sourceJson(source, await source.inspect()));
  return { sources: await Promise.all(entries) };
}

/** The pause is stored at once. The answer waits a few seconds for the partitions to come to rest. */
export async function pauseSource(services: Services, name: string): Promise<SwitchedJson | Failure> {
  const source = named("source", name, sourcesOf(services));
  if (source instanceof Failure) return source;
  const setting = await source.pause();
  if (setting instanceof Failure) return setting;
  services.environment.logger.info({ source: name }, "A source was paused");
  const state = (await source.untilResting(setting)) ? "paused" : "pausing";
  return { name, state, paused_at: timeOrNull(setting.paused_at_ms) };
}

export async function resumeSource(services: Services, name: string): Promise<SwitchedJson | Failure> {
  const source = named("source", name, sourcesOf(services));
  const setting = source instanceof Failure ? source : await source.switch.resume();
  if (setting instanceof Failure) return setting;
  services.environment.logger.info({ source: name }, "A source was resumed");
  return { name, state: "running", paused_at: null };
}

function sourceJson({ name, consumer }: SourceControl, report: SourceReport): SourceJson {
  const { consumed, store } = consumer.context;
  const { setting, resting, partitions } = report;
  const stopped = partitions.find(({ stop, state }) => stop ?? state === "failed");
  const troubles = (stopped ? [stopped] : partitions).map((each) => troubleOf(partitionJson(each)));
  const trouble = troubles.find(Boolean) ?? consumer.failure?.message ?? null;
  const paused = setting?.paused_at_ms !== undefined && (resting ? "paused" : "pausing");
  return {
    name,
    store: store.name,
    topic: consumed.topic,
    group: consumed.group,
    state: paused || (stopped ? "stopped" : trouble ? "blocked" : "running"),
    paused_at: timeOrNull(setting?.paused_at_ms),
    partitions: partitions.length,
    lag: partitions.length > 0 ? partitions.reduce((sum, { lag = 0 }) => sum + lag, 0) : null,
    rebuild: progressOf(report),
    trouble,
  };
}

function progressOf({ setting, partitions }: SourceReport): SourceJson["rebuild"] {
  const progress = { done: 0, total: 0 };
  for (const [index, { start, end }] of (setting?.rebuild ?? []).entries()) {
    const committed = partitions.find(({ partition }) => partition === index)?.committedOffset ?? start;
    progress.done += Math.max(0, Math.min(end, committed) - start);
    progress.total += end - start;
  }
  return progress.done < progress.total ? progress : null;
}
