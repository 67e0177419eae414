import { measureBaseline } from "../dataset.js";
import { connectCallers, merging, upserting, VISIBLE } from "../http-callers.js";
import { drainBySluice } from "../measure-drain.js";
import { measureSluice } from "../measure-http.js";
import {
  bulkIndex,
  bulkPainless,
  getAndIndex,
  searchDatasets,
  type SearchServer,
} from "../search-dataset.js";
import { BATCHES, describeShape, HOT, range, type Shape, SINGLES } from "../traffic.js";
import { compared, type Measurement, ratio, type Settings, type Workload } from "../workload.js";

const FEW: Shape = { callers: 32, perCall: 1, documents: 32 };
const VISIBLE_CALLERS = 64;

/** In warm-ups, on each side. */
const LONG_REHEARSAL = 10;
const SHORT_REHEARSAL = 2;

/** Servers, and the workloads that have a must, whose baselines run code of their own in the server. */
const rehearsed = new Set<string>();

/** A JVM compiles for much longer than Node, and the side that ran first would pay for that. */
function warmed(workload: Workload): Workload {
  const needs = [...workload.servers, ...(/-(single|hot)$/.test(workload.name) ? [workload.name] : [])];
  let hasRun = false;
  return {
    ...workload,
    async run(settings) {
      // A round is the rehearsal of the next.
      if (hasRun) return workload.run(settings);
      hasRun = true;
      const warmUps = needs.every((name) => rehearsed.has(name)) ? SHORT_REHEARSAL : LONG_REHEARSAL;
      for (const name of needs) rehearsed.add(name);
      const rehearsalMs = settings.warmUpMs * warmUps;
      const rehearsal = { ...settings, warmUpMs: 0, durationMs: rehearsalMs, profileFolder: undefined };
      if (rehearsalMs > 0) await workload.run({ ...rehearsal, records: Math.ceil(settings.records / 4) });
      return workload.run(settings);
    },
  };
}

function workloadsOn(server: SearchServer): Workload[] {
  const open = searchDatasets(server);
  const upserts = (settings: Settings, label: string, exactly_once: boolean): Promise<Measurement> =>
    measureSluice(settings, open, BATCHES, { label, behaviour: upserting, store: { exactly_once } });
  return [
    {
      name: `${server}-single`,
      description: `counter Merges: ${describeShape(SINGLES)}`,
      servers: [server],
      run: async (settings) =>
        compared(
          await measureBaseline(settings, open, SINGLES, getAndIndex),
          await measureSluice(settings, open, SINGLES),
          { must: 4, goal: 8 },
        ),
    },
    {
      name: `${server}-hot`,
      description: `counter Merges: ${describeShape(HOT)}`,
      // The Elasticsearch build that the tests use has no Painless.
      servers: [server, "opensearch"],
      run: async (settings) =>
        compared(
          await measureBaseline(settings, searchDatasets("opensearch"), HOT, bulkPainless),
          await measureSluice(settings, open, HOT),
          { must: 1.2, goal: 3 },
        ),
    },
    {
      name: `${server}-upserts`,
      description: `Upserts of 1 KiB: ${describeShape(BATCHES)}`,
      servers: [server],
      async run(settings) {
        const plain = await measureBaseline(settings, open, BATCHES, bulkIndex);
        const on = await upserts(settings, "exactly once on", true);
        const off = await upserts(settings, "exactly once off", false);
        return { measurements: [plain, on, off], figures: [ratio(on, plain), ratio(off, plain)] };
      },
    },
    {
      name: `${server}-drain`,
      description: "a Kafka backlog of Upserts of 1 KiB on distinct keys, exactly once",
      servers: [server, "kafka"],
      run: async (settings) => ({
        measurements: [await drainBySluice(settings, open, range(settings.records))],
        figures: [],
      }),
    },
    {
      name: `${server}-visible`,
      description: `${FEW.callers} applied-only callers, alone and beside ${VISIBLE_CALLERS} that wait until visible`,
      servers: [server],
      async run(settings) {
        const others = range(VISIBLE_CALLERS).map((index) => [FEW.documents + index]);
        const alone = await measureSluice(settings, open, FEW, { label: "alone" });
        const beside = await measureSluice(settings, open, FEW, {
          label: "beside visible writes",
          beside: ({ port }, dataset) => connectCallers(port, dataset, others, merging(VISIBLE)),
        });
        return { measurements: [alone, beside], figures: [ratio(beside, alone, {}, "p99Ms")] };
      },
    },
  ];
}

export const searchWorkloads: Workload[] = [
  ...workloadsOn("opensearch"),
  ...workloadsOn("elasticsearch"),
].map(warmed);
