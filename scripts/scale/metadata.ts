import { setTimeout as delay } from "node:timers/promises";
import { BSON, MongoClient } from "mongodb";
import { launchSluice } from "../bench/bench-sluice.js";
import { RUN_NAME, STORE, uriOf } from "../bench/dataset.js";
import {
  ACCEPTED,
  APPLIED,
  type Behaviour,
  connectCallers,
  INCREMENT,
  type Line,
} from "../bench/http-callers.js";
import { merging, publishing, transacting } from "../bench/http-callers.js";
import { flush } from "../bench/measure-acceptance.js";
import { DURABLE_URI, openMongo } from "../bench/mongo-dataset.js";
import { Topic } from "../bench/topics.js";
import { range } from "../bench/traffic.js";
import type { Figure, Settings, Workload } from "../bench/workload.js";
import { counted, flat, TIMES } from "./growth.js";

const KEYS = range(8);
/** Rounds are paced, so that the same number of them fall within the marks' retention early and late. */
const ROUND_MS = 100;

function write(line: Line, completion_mode: string, operation: object, transaction?: object) {
  const operations = line.keys.map((key) => ({ uri: uriOf(line.dataset, key), ...operation }));
  return line.send(line.request("/v1/write", JSON.stringify({ completion_mode, transaction, operations })));
}

/** Every record is dead-lettered, which its document's marks note for a while. */
const failing: Behaviour = (line) => async () => {
  await write(line, ACCEPTED, { action: "create", document: {} });
  return 0;
};

/** Each life of a document leaves its marks in the tombstone. */
const deletingAndCreating: Behaviour = (line) => {
  let txid = 0;
  return async () => {
    for (const operation of [{ action: "delete" }, INCREMENT])
      await write(line, APPLIED, operation, { source: "job", txid: ++txid, mode: "strict" });
    return line.dataset.ledger.set(line.keys, 1);
  };
};

const everNewSources: Behaviour = (line) => {
  let jobs = 1000;
  return async () => {
    await write(line, APPLIED, INCREMENT, { source: `job-${jobs++}`, txid: 1, mode: "strict" });
    return line.dataset.ledger.add(line.keys);
  };
};

interface Case {
  readonly label: string;
  readonly behaviours: readonly Behaviour[];
  /** Marks expire within the first half of the early rounds. */
  readonly expiring?: boolean;
}

const CASES: readonly Case[] = [
  {
    label: "logged, failed and strict writes",
    behaviours: [failing, merging(ACCEPTED), publishing, transacting("strict")],
  },
  { label: "opaque writes", behaviours: [transacting("opaque")] },
  { label: "deleted and made again", behaviours: [deletingAndCreating] },
  {
    label: "a new source each time",
    behaviours: [everNewSources],
    expiring: true,
  },
];

async function measureCase(
  settings: Settings,
  { label, behaviours, expiring }: Case,
  most: number,
): Promise<Figure[]> {
  const few = Math.ceil(most / TIMES);
  const config = expiring ? { marks: { retention: `${(few * ROUND_MS) / 2}ms` } } : {};
  await using dataset = await openMongo(KEYS.length);
  await using topic = await Topic.create();
  await using sluice = await launchSluice(settings, dataset, { store: { log: topic.log }, config });
  await using client = await MongoClient.connect(DURABLE_URI);
  const sides = client.db(`${RUN_NAME}-internal`).collection(`${STORE}.sides`);
  using callers = await connectCallers(sluice.port, dataset, [KEYS], async (line) => {
    const calls = await Promise.all(behaviours.map(async (behaviour) => behaviour(line)));
    return async () => {
      for (const call of calls) await call();
      return 0;
    };
  });

  async function bytesAfter(rounds: number): Promise<number> {
    for (let round = 0; round < rounds; round++) {
      await Promise.all([callers[0]!(), delay(ROUND_MS)]);
      // The last round starts from a committed offset, which lets the marks forget earlier failures.
      if (round >= rounds - 2) await flush(sluice);
    }
    const fields = await dataset.collection.find({}, { projection: { _id: 0, __sink: 1 } }).toArray();
    const largest = (all: BSON.Document[]) =>
      Math.max(0, ...all.map((each) => BSON.calculateObjectSize(each)));
    return largest(fields) + largest(await sides.find().toArray());
  }

  const early = await bytesAfter(few);
  const late = await bytesAfter(most - few);
  await dataset.check();
  return [
    { label: `${label}, after ${counted(most, "rounds")}`, value: late, unit: " bytes" },
    flat(`${label}, ÷ after ${few}`, early, late),
  ];
}

export function metadata(rounds: number): Workload {
  return {
    name: "metadata",
    description: "the size of a document's metadata and tombstone, and the same after ten times the writes",
    servers: ["kafka", "mongodb8"],
    async run(settings) {
      const figures: Figure[] = [];
      for (const each of CASES) figures.push(...(await measureCase(settings, each, rounds)));
      return { measurements: [], figures };
    },
  };
}
