import type { Message } from "kafkajs";
import { waitFor } from "../servers/wait-for.js";
import { type BenchSluice, launchSluice } from "./bench-sluice.js";
import { type MongoDataset, openMongo } from "./mongo-dataset.js";
import { rehearsedOnce, storeByConnect, sumByStreams } from "./peers.js";
import { peakMiB, usageSince } from "./process-usage.js";
import { SLOW_MS, Topic } from "./topics.js";
import type { Measurement, Settings } from "./workload.js";

/** The records of a topic, and what a stream processor must make of them in MongoDB. */
export interface Job {
  /** So many records come first, and are not timed. */
  readonly warmUp: number;
  readonly records: number;
  /** Counted from the first of the warm-up. */
  recordAt(index: number): Message;
  /** What the first `count` records must leave. It is worked out before the clock starts. */
  expect(dataset: MongoDataset, count: number): Expectation;
}

export interface Expectation {
  /** Stops the clock. It is polled, so it must be cheap for as long as it is false. */
  readonly isReached: () => Promise<boolean>;
  /** Runs after that, and throws unless the whole result is right. */
  check(): Promise<void>;
}

interface Processor {
  readonly pids: readonly number[];
  readonly hopeless: () => string | undefined;
}

/** The clock runs from the commit that shows the backlog until MongoDB holds the result. */
async function timeJob(job: Job, topic: Topic, dataset: MongoDataset, { pids, hopeless }: Processor) {
  async function pass(first: number, count: number) {
    const release = await topic.stage(count, (index) => job.recordAt(first + index));
    const expectation = job.expect(dataset, first + count);
    const usage = usageSince(pids);
    const startMs = performance.now();
    await release();
    await waitFor("MongoDB to hold the result", expectation.isReached, { timeoutMs: SLOW_MS, hopeless });
    const measured = { rate: (count * 1000) / (performance.now() - startMs), ...usage(count) };
    await expectation.check();
    return measured;
  }
  await pass(0, job.warmUp);
  return pass(job.warmUp, job.records);
}

export interface JobRun {
  readonly label?: string;
  /** The top of a config that does the job, such as `sources`, given the keys that read its topic. */
  config(reader: Topic["reader"]): object;
  files?(reader: Topic["reader"]): Record<string, string>;
  /** Processes in the one group. */
  readonly workers?: number;
}

/** New workers do the job, on a Store that has a Kafka Log and an empty collection at `MONGO_PATH`. */
export async function jobBySluice(settings: Settings, job: Job, run: JobRun): Promise<Measurement> {
  const { label = "Sluice", workers: count = 1 } = run;
  await using dataset = await openMongo(0);
  await using log = await Topic.create();
  await using topic = await Topic.create();
  const [config, files] = [run.config(topic.reader), run.files?.(topic.reader)];
  const setup = { role: "worker", store: { log: log.log }, config, files } as const;

  async function withWorkers(workers: readonly BenchSluice[]): Promise<Measurement> {
    if (workers.length < count) {
      await using worker = await launchSluice(settings, dataset, setup);
      return await withWorkers([...workers, worker]);
    }
    if (count > 1) await topic.untilMembers(topic.reader.group, count);
    const hopeless = () => (workers.every(({ running }) => running) ? undefined : "a worker exited");
    return {
      label,
      ...(await timeJob(job, topic, dataset, { pids: workers.map(({ pid }) => pid), hopeless })),
    };
  }
  return await withWorkers([]);
}

/** Kafka Streams sums each key's `n` into a topic, which MongoDB's Connect sink stores. */
export const jobByStreams = rehearsedOnce(async (job: Job): Promise<Measurement> => {
  await using dataset = await openMongo(0);
  await using events = await Topic.create();
  await using sums = await Topic.create();
  await using connect = await storeByConnect(sums, dataset);
  await using streams = await sumByStreams(events, sums);
  const measured = await timeJob(job, events, dataset, {
    pids: [streams.pid, connect.pid],
    hopeless: () => streams.hopeless() ?? connect.hopeless(),
  });
  const both = peakMiB([streams.pid]) + peakMiB([connect.pid]);
  return { label: "Kafka Streams + Connect", ...measured, peakMiB: both, foreign: true };
});
