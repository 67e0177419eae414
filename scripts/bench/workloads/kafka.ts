import { setTimeout as delay } from "node:timers/promises";
import { launchSluice } from "../bench-sluice.js";
import { ACCEPTED, connectCallers, merging } from "../http-callers.js";
import { measureAcceptance } from "../measure-acceptance.js";
import { drainByConnect, drainBySluice } from "../measure-drain.js";
import { quietLag } from "../measure-quiet.js";
import { openMongo } from "../mongo-dataset.js";
import { cpuUs, peakMiB } from "../process-usage.js";
import { Topic } from "../topics.js";
import { BATCHES, range, SINGLES, zipfKeys } from "../traffic.js";
import { compared, type Target, type Workload } from "../workload.js";

const servers = ["kafka", "mongodb8"] as const;
const ZIPF_DOCUMENTS = 100_000;
const MERGED_DOCUMENTS = 10_000;

function againstConnect(
  name: string,
  what: string,
  keysOf: (count: number) => number[],
  target: Target,
): Workload {
  return {
    name,
    description: `a backlog of Upserts of 1 KiB, from 4 partitions into MongoDB: ${what}`,
    servers,
    async run(settings) {
      const keys = keysOf(settings.records);
      return compared(await drainByConnect(keys), await drainBySluice(settings, openMongo, keys), target);
    },
  };
}

const merges: Workload = {
  name: "kafka-merges",
  description: `a backlog of counter Merges, spread evenly over ${MERGED_DOCUMENTS.toLocaleString("en")} documents`,
  servers,
  async run(settings) {
    const keys = range(settings.records).map((index) => index % MERGED_DOCUMENTS);
    const run = { records: "merges", documents: MERGED_DOCUMENTS } as const;
    return { measurements: [await drainBySluice(settings, openMongo, keys, run)], figures: [] };
  },
};

const acceptance: Workload = {
  name: "kafka-accept",
  description: "counter Merges that return once accepted",
  servers,
  run: async (settings) => ({
    measurements: [
      await measureAcceptance(settings, SINGLES, "512 callers, 1 a request", merging(ACCEPTED)),
      await measureAcceptance(settings, BATCHES, "16 callers, 100 a request", merging(ACCEPTED)),
    ],
    figures: [],
  }),
};

const quiet: Workload = {
  name: "kafka-quiet",
  description: "from ACCEPTED until a majority read shows the write, one at a time; then CPU with no load",
  servers,
  async run(settings) {
    await using dataset = await openMongo(1);
    await using topic = await Topic.create();
    await using sluice = await launchSluice(settings, dataset, { store: { log: topic.log } });
    await topic.untilMembers(topic.log.group, 1);
    using callers = await connectCallers(sluice.port, dataset, [[0]], merging(ACCEPTED));
    const lag = await quietLag(settings, "accepted to applied", callers[0]!, dataset, 0);
    await dataset.check();

    await delay(settings.warmUpMs);
    const before = cpuUs([sluice.pid]);
    await delay(settings.durationMs);
    const idleShare = (cpuUs([sluice.pid]) - before) / (settings.durationMs * 1000);
    return {
      measurements: [{ ...lag, peakMiB: peakMiB([sluice.pid]) }],
      figures: [{ label: "idle CPU", value: idleShare * 100, unit: "% of a core" }],
    };
  },
};

export const kafkaWorkloads: Workload[] = [
  againstConnect("kafka-distinct", "distinct keys", range, { must: 1.5, goal: 3 }),
  againstConnect("kafka-zipf", "Zipf keys over 100,000", (count) => zipfKeys(count, ZIPF_DOCUMENTS), {
    must: 4,
    goal: 8,
  }),
  merges,
  acceptance,
  quiet,
];
