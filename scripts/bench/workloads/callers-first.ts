import { createHistogram } from "node:perf_hooks";
import { setTimeout as delay } from "node:timers/promises";
import { launchSluice } from "../bench-sluice.js";
import { type Caller, percentiles } from "../closed-loop.js";
import { uriOf } from "../dataset.js";
import { counterDocument } from "../documents.js";
import { connectCallers, merging } from "../http-callers.js";
import { openMongo } from "../mongo-dataset.js";
import { peakMiB } from "../process-usage.js";
import { Topic } from "../topics.js";
import { range } from "../traffic.js";
import { type Measurement, ratio, type Workload } from "../workload.js";

const WRITES_A_SECOND = 100;
const CALLERS = 200;
const WARM_UP_SHARE = 0.1;

/** Writes start on a schedule, and are timed from it, so that a stall counts for every write that it delays. */
async function steadily(
  label: string,
  callers: readonly Caller[],
  until: Promise<unknown>,
): Promise<Measurement> {
  const latenciesUs = createHistogram();
  const calls = callers.map((): Promise<unknown> => Promise.resolve());
  const state = { over: false };
  const end = () => (state.over = true);
  until.then(end, end);
  const startMs = performance.now();
  for (let index = 0; index === 0 || !state.over; index++) {
    const dueMs = startMs + (index * 1000) / WRITES_A_SECOND;
    await delay(Math.max(0, dueMs - performance.now()));
    const turn = index % callers.length;
    calls[turn] = calls[turn]!.then(callers[turn]).then(() =>
      latenciesUs.record(Math.max(1, Math.ceil((performance.now() - dueMs) * 1000))),
    );
    calls[turn]!.catch(end);
  }
  await Promise.all([until, ...calls]);
  return { label, ...percentiles(latenciesUs) };
}

export const callersFirst: Workload = {
  name: "kafka-callers",
  description: `${WRITES_A_SECOND} synchronous Merges a second, alone and beside a backlog of Upserts on distinct keys`,
  servers: ["kafka", "mongodb8"],
  async run(settings) {
    await using dataset = await openMongo(CALLERS);
    await using topic = await Topic.create();
    await using sluice = await launchSluice(settings, dataset, { store: { log: topic.log } });
    const { group } = topic.log;
    await topic.untilMembers(group, 1);
    using callers = await connectCallers(
      sluice.port,
      dataset,
      range(CALLERS).map((key) => [key]),
      merging(),
    );

    let firstKey = CALLERS;
    const stage = async (records: number): Promise<(label: string) => Promise<Measurement>> => {
      const from = firstKey;
      firstKey += records;
      const recordAt = (index: number) => {
        const uri = uriOf(dataset, from + index);
        dataset.ledger.set([from + index], 1);
        return {
          key: uri,
          value: JSON.stringify({ uri, action: "upsert", document: counterDocument(index, 1) }),
        };
      };
      const release = await topic.stage(records, recordAt, { value: "", headers: { "sluice-flush": "1" } });
      return async (label) => {
        const startMs = performance.now();
        await release();
        await topic.untilCommitted(group, () => (sluice.running ? undefined : "Sluice exited"));
        return {
          label,
          rate: (records * 1000) / (performance.now() - startMs),
          peakMiB: peakMiB([sluice.pid]),
        };
      };
    };

    const warmUp = await stage(Math.ceil(settings.records * WARM_UP_SHARE));
    await steadily("", callers, Promise.all([warmUp(""), delay(settings.warmUpMs)]));
    const alone = await steadily("callers alone", callers, delay(settings.durationMs));
    const drain = await (await stage(settings.records))("the drain alone");
    const draining = (await stage(settings.records))("the drain beside callers");
    const beside = await steadily("callers beside the drain", callers, draining);
    const shared = await draining;
    await dataset.check();
    return {
      measurements: [alone, beside, drain, shared],
      figures: [
        ratio(beside, alone, { must: 5, atMost: true }, "p99Ms"),
        ratio(shared, drain, { must: 0.8 }),
      ],
    };
  },
};
