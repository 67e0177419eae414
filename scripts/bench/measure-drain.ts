import type { Message } from "kafkajs";
import { launchSluice } from "./bench-sluice.js";
import { type Dataset, type OpenDataset, STORE, uriOf } from "./dataset.js";
import { counterDocument, idOf } from "./documents.js";
import { INCREMENT } from "./http-callers.js";
import { openMongo } from "./mongo-dataset.js";
import { rehearsedOnce, storeByConnect } from "./peers.js";
import { usageSince } from "./process-usage.js";
import { SOURCE_FORMATS } from "./source-formats.js";
import { PARTITIONS, Topic } from "./topics.js";
import { range } from "./traffic.js";
import type { Measurement, Settings } from "./workload.js";

/** The warm-up is this share of the backlog, on keys of its own. */
const WARM_UP_SHARE = 0.1;

/** Ends Sluice's last bundle, so that its offsets show the end of the drain without waiting for the tick. */
const FLUSH_MARKER: Message = { value: "", headers: { "sluice-flush": "1" } };

interface Contender {
  readonly label: string;
  readonly group: string;
  readonly members: number;
  readonly pid: number;
  /** The value that writes a key, as the `n`th record. It enters the write in the ledger. */
  value(key: number, n: number): object;
  /** By default as JSON. */
  readonly encode?: (value: object) => string | Buffer;
  readonly last?: Message;
  hopeless(): string | undefined;
}

async function drain(topic: Topic, dataset: Dataset, keys: readonly number[], contender: Contender) {
  const { label, group, last, hopeless, encode = SOURCE_FORMATS.json.encode } = contender;
  const stage = (backlog: readonly number[]) => {
    const recordAt = (index: number): Message => {
      const key = backlog[index]!;
      return { key: uriOf(dataset, key), value: encode(contender.value(key, index + 1)) };
    };
    return topic.stage(backlog.length, recordAt, last);
  };

  await topic.untilMembers(group, contender.members);
  const releaseWarmUp = await stage(range(Math.ceil(keys.length * WARM_UP_SHARE)).map((index) => -1 - index));
  await releaseWarmUp();
  await topic.untilCommitted(group, hopeless);

  const release = await stage(keys);
  const usage = usageSince([contender.pid]);
  const startMs = performance.now();
  await release();
  await topic.untilCommitted(group, hopeless);
  const measurement = {
    label,
    rate: (keys.length * 1000) / (performance.now() - startMs),
    ...usage(keys.length),
  };
  await dataset.check();
  return measurement;
}

function upserted({ ledger }: Dataset, key: number, n: number): object {
  ledger.set([key], n);
  return counterDocument(Math.abs(key), n);
}

export const drainByConnect = rehearsedOnce(async (keys: readonly number[]): Promise<Measurement> => {
  await using dataset = await openMongo(0);
  await using topic = await Topic.create();
  await using connect = await storeByConnect(topic, dataset);
  const measurement = await drain(topic, dataset, keys, {
    ...connect,
    label: "Kafka Connect",
    members: PARTITIONS,
    value: (key, n) => ({ _id: idOf(key), ...upserted(dataset, key, n) }),
  });
  return { ...measurement, foreign: true };
});

export interface DrainRun {
  readonly label?: string;
  /** What the records are: operations on the Store's Log, or plain documents on a source. */
  readonly records?: "upserts" | "merges" | "source";
  /** Of the source. */
  readonly format?: keyof typeof SOURCE_FORMATS;
  readonly documents?: number;
}

export async function drainBySluice(
  settings: Settings,
  open: OpenDataset,
  keys: readonly number[],
  { label = "Sluice", records = "upserts", format = "json", documents = 0 }: DrainRun = {},
): Promise<Measurement> {
  await using dataset = await open(documents);
  await using log = await Topic.create();
  await using source = records === "source" ? await Topic.create() : undefined;
  const template = `sink://${STORE}/${dataset.path}/s:{value.id}`;
  await using worker = await launchSluice(settings, dataset, {
    role: "worker",
    store: { log: log.log },
    config: source && {
      sources: {
        plain: { ...source.reader, ...SOURCE_FORMATS[format].settings, uri: template, action: "upsert" },
      },
    },
  });
  const values: Record<typeof records, Contender["value"]> = {
    upserts: (key, n) => ({
      uri: uriOf(dataset, key),
      action: "upsert",
      document: upserted(dataset, key, n),
    }),
    source: (key, n) => ({ id: idOf(key), ...upserted(dataset, key, n) }),
    merges(key) {
      dataset.ledger.add([key]);
      return { uri: uriOf(dataset, key), ...INCREMENT };
    },
  };
  const topic = source ?? log;
  return await drain(topic, dataset, keys, {
    label,
    group: topic.reader.group,
    members: 1,
    pid: worker.pid,
    value: values[records],
    encode: SOURCE_FORMATS[format].encode,
    last: FLUSH_MARKER,
    hopeless: () => (worker.running ? undefined : "the worker exited"),
  });
}
