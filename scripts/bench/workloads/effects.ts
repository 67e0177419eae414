import { launchSluice } from "../bench-sluice.js";
import { ACCEPTED, APPLIED, type Behaviour, connectCallers, INCREMENT, merging } from "../http-callers.js";
import { flush } from "../measure-acceptance.js";
import { measureSluice } from "../measure-http.js";
import { jobBySluice } from "../measure-job.js";
import { quietLag } from "../measure-quiet.js";
import { openMongo } from "../mongo-dataset.js";
import { summingSource, sumJob } from "../sum-job.js";
import { Topic } from "../topics.js";
import { describeShape, type Shape, zipfKeys } from "../traffic.js";
import { compared, type Measurement, ratio, type Settings, type Workload } from "../workload.js";

const servers = ["kafka", "mongodb8"] as const;
const DOCUMENTS = 1000;
const CALLERS: Shape = { callers: 256, perCall: 1, documents: 256 };

/** The document to which `pass_on` sends. */
const receiverOf = (key: number): number => key + 0.5;

const passingOn: Behaviour = async (line) => {
  const call = await merging(APPLIED, { ...INCREMENT, program: "pass_on" })(line);
  const receivers = line.keys.map(receiverOf);
  return () => call().then(() => line.dataset.ledger.add(receivers));
};

function drain(settings: Settings, label: string, program: string, reaches?: (key: number) => number[]) {
  const job = sumJob(settings, (count) => zipfKeys(count, DOCUMENTS), { reaches });
  return jobBySluice(settings, job, { label, config: summingSource("{key}", program) });
}

const messageDrain: Workload = {
  name: "effects-messages",
  description: "the job of sum-1k, in which each Merge also sends one message, until all are applied",
  servers,
  run: async (settings) =>
    compared(
      await drain(settings, "no effects", "add"),
      await drain(settings, "a message each", "pass_on", (key) => [key, receiverOf(key)]),
      { must: 0.3, goal: 0.5 },
    ),
};

const timerDrain: Workload = {
  name: "effects-timers",
  description: "the job of sum-1k, in which each Merge also moves a timer",
  servers,
  run: async (settings) =>
    compared(await drain(settings, "no effects", "add"), await drain(settings, "a timer each", "postpone"), {
      must: 0.7,
      goal: 0.9,
    }),
};

/** The wait for the last messages counts as part of the run, so that a backlog of them cannot raise the rate. */
async function callersOf(settings: Settings, label: string, behaviour: Behaviour): Promise<Measurement> {
  await using topic = await Topic.create();
  let tailMs = 0;
  const measured = await measureSluice(settings, openMongo, CALLERS, {
    label,
    behaviour,
    store: { log: topic.log },
    async settle(sluice) {
      const startMs = performance.now();
      await flush(sluice, { deep: true });
      tailMs = performance.now() - startMs;
    },
  });
  return { ...measured, rate: (measured.rate! * settings.durationMs) / (settings.durationMs + tailMs) };
}

const callers: Workload = {
  name: "effects-callers",
  description: `Merges that each send a message, until all are applied: ${describeShape(CALLERS)}`,
  servers,
  run: async (settings) =>
    compared(
      await callersOf(settings, "no effects", merging()),
      await callersOf(settings, "a message each", passingOn),
      { must: 0.4, goal: 0.7 },
    ),
};

const quiet: Workload = {
  name: "effects-quiet",
  description: "from a commit's answer until a majority read shows its message applied, one at a time",
  servers,
  async run(settings) {
    await using dataset = await openMongo(1);
    await using topic = await Topic.create();
    await using sluice = await launchSluice(settings, dataset, { store: { log: topic.log } });
    await topic.untilMembers(topic.log.group, 1);
    async function lag(label: string, behaviour: Behaviour, key: number): Promise<Measurement> {
      using one = await connectCallers(sluice.port, dataset, [[0]], behaviour);
      return await quietLag(settings, label, one[0]!, dataset, key);
    }
    const accepted = await lag("accepted to applied", merging(ACCEPTED), 0);
    const sent = await lag("commit to message applied", passingOn, receiverOf(0));
    await dataset.check();
    return {
      measurements: [accepted, sent],
      figures: [ratio(sent, accepted, { must: 10, goal: 3, atMost: true }, "p50Ms")],
    };
  },
};

export const effectWorkloads: Workload[] = [messageDrain, callers, timerDrain, quiet];
