import { launchMongoConnect } from "../servers/kafka-connect.js";
import { launchKafkaStreams } from "../servers/kafka-streams.js";
import type { ServerProcess } from "../servers/server-process.js";
import { servers } from "../servers/shared-servers.js";
import { DURABLE_URI, type MongoDataset } from "./mongo-dataset.js";
import { resetPeak } from "./process-usage.js";
import { PARTITIONS, type Topic } from "./topics.js";

// Each JVM starts when it is first needed and lives until the benchmark exits, so that it keeps its compiled code.
let connect: ReturnType<typeof launchMongoConnect> | undefined;
let streams: ReturnType<typeof launchKafkaStreams> | undefined;

/**
 * Has the first call measure twice, and drop the first result. A new JVM compiles through far more records than a
 * warm-up has, on the cores that it is timed on.
 */
export function rehearsedOnce<Load, Result>(measure: (load: Load) => Promise<Result>) {
  let rehearsal: Promise<Result> | undefined;
  return async (load: Load): Promise<Result> => {
    await (rehearsal ??= measure(load));
    return measure(load);
  };
}

/** A job that runs on a peer, until it is disposed of. */
export interface PeerJob extends AsyncDisposable {
  readonly pid: number;
  readonly group: string;
  /** Why the job has failed, or is being timed unfairly. */
  readonly hopeless: () => string | undefined;
}

/** A peer that logs more than this in one job is spending its time on that. */
const MAX_LOG_LENGTH = 1_000_000;

function troubleIn(log: string): string | undefined {
  if (log.length > MAX_LOG_LENGTH) return `the peer floods its log, which ends:\n${log.slice(-1000)}`;
  return /^.*\bERROR\b.*(\n.*){0,5}/m.exec(log)?.[0];
}

function peerJob(process: ServerProcess, group: string, job: AsyncDisposable): PeerJob {
  const logged = process.log().length;
  resetPeak(process.pid!);
  return {
    pid: process.pid!,
    group,
    hopeless: () => (process.pid === undefined ? "the JVM exited" : troubleIn(process.log().slice(logged))),
    [Symbol.asyncDispose]: () => job[Symbol.asyncDispose](),
  };
}

/** MongoDB's Connect sink, with a task for each partition. */
export async function storeByConnect(topic: Topic, { collection }: MongoDataset): Promise<PeerJob> {
  const { process, sink } = await (connect ??= launchMongoConnect(servers.kafka.brokers, {
    "consumer.isolation.level": "read_committed",
    // Each poll is one bulk write, and waits for the journal once.
    "consumer.max.poll.records": 10_000,
    "consumer.max.partition.fetch.bytes": 8 * 1024 * 1024,
    // Its offsets tell when it is done, and by default it commits them once a minute.
    "offset.flush.interval.ms": 250,
  }));
  const job = await sink(topic.name, {
    topics: topic.name,
    "tasks.max": PARTITIONS,
    "connection.uri": DURABLE_URI,
    database: collection.dbName,
    collection: collection.collectionName,
  });
  const group = `connect-${topic.name}`;
  await topic.untilMembers(group, PARTITIONS);
  return peerJob(process, group, job);
}

const STREAM_THREADS = 2;

/** Kafka Streams, exactly once. Its group, and so its changelog, is named after `from`, and goes with it. */
export async function sumByStreams(from: Topic, to: Topic): Promise<PeerJob> {
  const { process, sum } = await (streams ??= launchKafkaStreams(servers.kafka.brokers));
  const job = await sum(from.name, to.name, {
    "application.id": from.name,
    "processing.guarantee": "exactly_once_v2",
    "num.stream.threads": STREAM_THREADS,
    // Exactly once makes the default 100 ms, and each commit empties the cache in which it folds.
    "commit.interval.ms": 1000,
  });
  await from.untilMembers(from.name, STREAM_THREADS);
  return peerJob(process, from.name, job);
}
