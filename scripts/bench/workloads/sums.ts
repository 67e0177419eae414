import { jobBySluice, jobByStreams } from "../measure-job.js";
import { routedSource, summingSource, sumJob } from "../sum-job.js";
import { PARTITIONS } from "../topics.js";
import { HOT, range, zipfKeys } from "../traffic.js";
import { compared, type Settings, type Target, type Workload } from "../workload.js";

const servers = ["kafka", "mongodb8"] as const;

/** The race, and Sluice's side of it alone, to tune against. */
function sumPerKey(size: string, documents: number, target: Target): Workload[] {
  const description = `a sum per key, from 4 partitions into MongoDB: Zipf keys over ${documents.toLocaleString("en")}`;
  const jobOf = (settings: Settings) => sumJob(settings, (count) => zipfKeys(count, documents));
  const run = { config: summingSource("{key}") };
  return [
    {
      name: `sum-${size}`,
      description,
      servers,
      async run(settings) {
        const job = jobOf(settings);
        return compared(await jobByStreams(job), await jobBySluice(settings, job, run), target);
      },
    },
    {
      name: `solo-sum-${size}`,
      description: `Sluice's side of sum-${size}, with no peer`,
      servers,
      onlyByName: true,
      run: async (settings) => ({
        measurements: [await jobBySluice(settings, jobOf(settings), run)],
        figures: [],
      }),
    },
  ];
}

const twoWorkers: Workload = {
  name: "two-workers",
  description: `a sum on ${HOT.documents} hot documents, each of which has events on every partition`,
  servers,
  async run(settings) {
    const keysOf = (count: number) =>
      range(count).map((index) => Math.floor(index / PARTITIONS) % HOT.documents);
    const job = sumJob(settings, keysOf, { keyed: false });
    const by = (label: string, workers: number) =>
      jobBySluice(settings, job, { label, workers, config: summingSource("{value.user}") });
    return compared(await by("one worker", 1), await by("two workers", 2), { must: 0.9, goal: 1.5 });
  },
};

function routeBesideTemplate(size: string, documents: number): Workload {
  return {
    name: `route-${size}`,
    description: `the sum of sum-${size}, by a route that sends one operation`,
    servers,
    async run(settings) {
      const job = sumJob(settings, (count) => zipfKeys(count, documents));
      const template = await jobBySluice(settings, job, {
        label: "a template",
        config: summingSource("{key}"),
      });
      using source = routedSource();
      const route = await jobBySluice(settings, job, { label: "a route", config: source.config });
      return compared(template, route, { must: 0.7, goal: 0.9 });
    },
  };
}

export const sumWorkloads: Workload[] = [
  ...sumPerKey("1k", 1000, { must: 0.5, goal: 1.5 }),
  ...sumPerKey("100k", 100_000, { must: 1.2, goal: 3 }),
  twoWorkers,
  routeBesideTemplate("1k", 1000),
  routeBesideTemplate("100k", 100_000),
];
