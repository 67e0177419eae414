import { setTimeout as delay } from "node:timers/promises";
import { type BenchSluice, launchSluice } from "../bench/bench-sluice.js";
import { uriOf } from "../bench/dataset.js";
import { idOf } from "../bench/documents.js";
import { APPLIED } from "../bench/http-callers.js";
import { flush } from "../bench/measure-acceptance.js";
import { type MongoDataset, openMongo } from "../bench/mongo-dataset.js";
import { cpuUs, memoryMiB } from "../bench/process-usage.js";
import { Topic } from "../bench/topics.js";
import { range } from "../bench/traffic.js";
import type { Figure, Settings, Workload } from "../bench/workload.js";
import { waitFor } from "../servers/wait-for.js";
import { counted, flat, TIMES } from "./growth.js";

const PER_CALL = 500;
const CALLERS = 8;
const FIRINGS = 10;
const NOTICE_MS = 300;

async function postpone(sluice: BenchSluice, dataset: MongoDataset, keys: number[], due?: number) {
  const operations = keys.map((key) => ({
    uri: uriOf(dataset, key),
    action: "merge",
    program: "postpone",
    document: { n: 1, due },
  }));
  const { status, text } = await sluice.post("/v1/write", { completion_mode: APPLIED, operations });
  if (status !== 200 || text.includes('"failure"'))
    throw new Error(`A timer was not set: ${text.slice(0, 500)}`);
  dataset.ledger.add(keys);
}

async function setTimers(
  sluice: BenchSluice,
  dataset: MongoDataset,
  from: number,
  to: number,
): Promise<void> {
  let next = from;
  async function caller(): Promise<void> {
    while (next < to) {
      const keys = range(Math.min(PER_CALL, to - next)).map(() => next++);
      await postpone(sluice, dataset, keys);
    }
  }
  await Promise.all(range(CALLERS).map(caller));
  await flush(sluice, { deep: true });
}

/** Brings some of the timers forward, one after another. */
async function worstLatenessMs(sluice: BenchSluice, dataset: MongoDataset): Promise<number> {
  let worstMs = 0;
  for (const key of range(FIRINGS)) {
    const dueMs = Date.now() + NOTICE_MS;
    await postpone(sluice, dataset, [key], dueMs);
    dataset.ledger.add([key]);
    const hasFired = () => dataset.collection.findOne({ _id: idOf(key), n: dataset.ledger.get(key) });
    await waitFor("a timer to fire", hasFired, { intervalMs: 5 });
    worstMs = Math.max(worstMs, Date.now() - dueMs);
  }
  return worstMs;
}

/** Of a process that has just started on them, so that its memory owes nothing to the writes that set them. */
async function atRest(settings: Settings, sluice: BenchSluice, dataset: MongoDataset, count: number) {
  await delay(settings.warmUpMs);
  const before = cpuUs([sluice.pid]);
  await delay(settings.durationMs);
  const idle = (cpuUs([sluice.pid]) - before) / settings.durationMs / 10;
  const mib = memoryMiB(sluice.pid, "RssAnon");
  const late = await worstLatenessMs(sluice, dataset);
  const pending = counted(count, "timers");
  const figures: Figure[] = [
    { label: `idle CPU with ${pending}`, value: idle, unit: "% of a core", must: 5, atMost: true },
    { label: `worst lateness among ${pending}`, value: late, unit: " ms", must: 1000, atMost: true },
  ];
  return { mib, figures };
}

export function timers(count: number): Workload {
  return {
    name: "timers",
    description: "a process at rest on documents that have a timer each, and on ten times as many",
    servers: ["kafka", "mongodb8"],
    async run(settings) {
      await using dataset = await openMongo(0);
      await using topic = await Topic.create();
      const launch = () => launchSluice(settings, dataset, { store: { log: topic.log }, orderly: true });
      async function growTo(from: number, to: number) {
        {
          await using setter = await launch();
          await setTimers(setter, dataset, from, to);
        }
        await using sluice = await launch();
        await topic.untilMembers(topic.log.group, 1);
        return await atRest(settings, sluice, dataset, to);
      }
      const fewer = Math.ceil(count / TIMES);
      const usual = await growTo(0, fewer);
      const tenfold = await growTo(fewer, count);
      await dataset.check();
      const memory = flat("memory at rest, with ten times the timers", usual.mib, tenfold.mib);
      return { measurements: [], figures: [...usual.figures, ...tenfold.figures, memory] };
    },
  };
}
