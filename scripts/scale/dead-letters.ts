import { BSON } from "mongodb";
import { type BenchSluice, launchSluice } from "../bench/bench-sluice.js";
import { STORE, uriOf } from "../bench/dataset.js";
import { ACCEPTED, APPLIED } from "../bench/http-callers.js";
import { flush } from "../bench/measure-acceptance.js";
import { openMongo } from "../bench/mongo-dataset.js";
import { usageSince } from "../bench/process-usage.js";
import { Topic } from "../bench/topics.js";
import { range } from "../bench/traffic.js";
import type { Measurement, Settings, Workload } from "../bench/workload.js";
import { costGrowth, counted, flat, TIMES } from "./growth.js";

const PER_REQUEST = 500;
const LOOKUPS = 2000;
/** It fails until the document has the field. */
const PROGRAMS = { count: "return function(c) c.sum = c.sum + 1 return c end" };
const ADD = { action: "merge", program: "count", document: {} };

async function post(sluice: BenchSluice, path: string, body: object): Promise<string> {
  const { status, text } = await sluice.post(path, body);
  if (status !== 200) throw new Error(`${path} answered ${status}: ${text}`);
  return text;
}

async function timed(
  label: string,
  { pid }: BenchSluice,
  count: number,
  work: () => Promise<void>,
): Promise<Measurement> {
  const [usage, startMs] = [usageSince([pid]), performance.now()];
  await work();
  return { label, rate: (count * 1000) / (performance.now() - startMs), ...usage(count) };
}

async function replayOnOneKey(settings: Settings, letters: number) {
  await using dataset = await openMongo(1);
  await using topic = await Topic.create();
  await using sluice = await launchSluice(settings, dataset, { store: { log: topic.log } });
  const write = (completion_mode: string, operation: object, count = 1) => {
    const operations = range(count).map(() => ({ uri: uriOf(dataset, 0), ...operation }));
    return post(sluice, "/v1/write", { completion_mode, programs: PROGRAMS, operations });
  };
  for (let sent = 0; sent < letters; sent += PER_REQUEST)
    await write(ACCEPTED, ADD, Math.min(PER_REQUEST, letters - sent));
  await flush(sluice);
  await write(APPLIED, { action: "upsert", document: { sum: 0 } });
  const measurement = await timed(counted(letters, "replays"), sluice, letters, async () => {
    await post(sluice, `/v1/dead-letters/${STORE}/replay`, { all: true });
    await flush(sluice);
  });
  // A commit drops the marks that the last replays left.
  await write(APPLIED, ADD);
  const { sum, __sink: metadata } = (await dataset.collection.findOne({})) as BSON.Document;
  if (Number(sum) !== letters + 1) throw new Error(`The sum is ${String(sum)}, and not ${letters + 1}`);
  return { ...measurement, bytes: BSON.calculateObjectSize({ metadata: metadata as unknown }) };
}

export function replays(letters: number): Workload {
  return {
    name: "replays",
    description: "dead letters of one key are replayed, and then ten times as many",
    servers: ["kafka", "mongodb8"],
    async run(settings) {
      const few = await replayOnOneKey(settings, Math.ceil(letters / TIMES));
      const many = await replayOnOneKey(settings, letters);
      return {
        measurements: [few, many],
        figures: [
          { label: `metadata after ${many.label}`, value: many.bytes, unit: " bytes" },
          flat(`metadata, ÷ after ${few.label}`, few.bytes, many.bytes),
          ...costGrowth(few, many, "replay"),
        ],
      };
    },
  };
}

/** A source's letters say nothing of the Log's offsets, so none of them ends the search early. */
async function lookUpBefore(settings: Settings, letters: number): Promise<Measurement[]> {
  await using dataset = await openMongo(1);
  await using topic = await Topic.create();
  await using source = await Topic.create();
  const uri = `sink://${STORE}/${dataset.path}/s:{value.id}`;
  await using sluice = await launchSluice(settings, dataset, {
    store: { log: topic.log },
    config: { sources: { broken: { ...source.reader, format: "json", uri, action: "upsert" } } },
  });
  const operations = [{ uri: uriOf(dataset, 0), action: "upsert", document: {} }];
  const accepted = await post(sluice, "/v1/write", { completion_mode: ACCEPTED, operations });
  const { receipt } = (JSON.parse(accepted) as { results: [{ receipt: string }] }).results[0];
  await flush(sluice);
  const garbage = (index: number) => ({ key: String(index), value: "?" });
  await (
    await source.stage(letters, garbage, garbage(0))
  )();
  await source.untilCommitted(source.name, () => (sluice.running ? undefined : "Sluice has exited"));

  const lookUp = (label: string, times: number) =>
    timed(`${label}, ${counted(letters, "later letters")}`, sluice, times, async () => {
      for (let asked = 0; asked < times; asked++) {
        const { text } = await sluice.get(`/v1/receipts/${encodeURIComponent(receipt)}`);
        if (!text.includes('"APPLIED"')) throw new Error(`The receipt answered ${text}`);
      }
    });
  return [
    await lookUp("the first", 1),
    await lookUp("the rest", Math.min(LOOKUPS, Math.ceil(settings.durationMs / 8))),
  ];
}

export function receipts(letters: number): Workload {
  return {
    name: "receipts",
    description:
      "an APPLIED receipt is looked up before a source's dead letters, and before ten times as many",
    servers: ["kafka", "mongodb8"],
    async run(settings) {
      const few = await lookUpBefore(settings, Math.ceil(letters / TIMES));
      const many = await lookUpBefore(settings, letters);
      return { measurements: [...few, ...many], figures: costGrowth(few[1]!, many[1]!, "receipt") };
    },
  };
}
