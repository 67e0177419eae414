import { setTimeout as delay } from "node:timers/promises";
import { launchSluice } from "../bench/bench-sluice.js";
import { STORE } from "../bench/dataset.js";
import { flush } from "../bench/measure-acceptance.js";
import { openMongo } from "../bench/mongo-dataset.js";
import { cpuUs } from "../bench/process-usage.js";
import { Topic } from "../bench/topics.js";
import { range } from "../bench/traffic.js";
import type { Figure, Settings, Workload } from "../bench/workload.js";
import { counted, TIMES } from "./growth.js";

const FEEDS = 100;
const MOST_PERCENT = 5;

async function idle(settings: Settings, count: number): Promise<Figure> {
  await using dataset = await openMongo(1);
  await using topic = await Topic.create();
  const feeds = Object.fromEntries(
    range(count).map((n) => [
      `f${n}`,
      { from: `sink://${STORE}/${dataset.path}-${n}`, topic: `${topic.name}-f${n}`, partitions: 1 },
    ]),
  );
  await using sluice = await launchSluice(settings, dataset, {
    store: { log: topic.log },
    config: { feeds },
  });
  await flush(sluice);
  // By default each phase lasts 30 s, in which the audits slow down fully, and each then runs once.
  const phaseMs = 2 * settings.durationMs;
  await delay(phaseMs);
  const before = cpuUs([sluice.pid]);
  await delay(phaseMs);
  const value = (cpuUs([sluice.pid]) - before) / phaseMs / 10;
  if (sluice.output.includes("MaxListenersExceededWarning"))
    throw new Error("Node warned of too many listeners");
  return {
    label: `CPU with ${counted(count, "idle feeds")}`,
    value,
    unit: "% of a core",
    must: MOST_PERCENT,
    atMost: true,
  };
}

export const idleFeeds: Workload = {
  name: "idle-feeds",
  description: "one process with 10 feeds to which nothing happens, and with 100",
  servers: ["kafka", "mongodb8"],
  run: async (settings) => ({
    measurements: [],
    figures: [await idle(settings, FEEDS / TIMES), await idle(settings, FEEDS)],
  }),
};
