import { BSON } from "mongodb";
import { launchSluice } from "../bench/bench-sluice.js";
import { uriOf } from "../bench/dataset.js";
import {
  ACCEPTED,
  APPLIED,
  type Behaviour,
  connectCallers,
  INCREMENT,
  mergingWithKeys,
} from "../bench/http-callers.js";
import { flush } from "../bench/measure-acceptance.js";
import { openMongo } from "../bench/mongo-dataset.js";
import { Topic } from "../bench/topics.js";
import { range } from "../bench/traffic.js";
import type { Settings, Workload } from "../bench/workload.js";
import { counted, flat, TIMES } from "./growth.js";

const FAILURES = 3000;
const PER_REQUEST = 1000;
const REQUESTS = 1200;

/** Milliseconds for each record, from the first request until all are dead letters. */
async function timeFailures(settings: Settings, records: number): Promise<number> {
  await using dataset = await openMongo(1);
  await using topic = await Topic.create();
  await using sluice = await launchSluice(settings, dataset, { store: { log: topic.log } });
  const operation = { uri: uriOf(dataset, 0), action: "merge", program: "fail", document: {} };
  const body = JSON.stringify({
    completion_mode: ACCEPTED,
    programs: { fail: "return function() error('refused') end" },
    operations: range(PER_REQUEST).map(() => operation),
  });
  using callers = await connectCallers(sluice.port, dataset, [[0]], (line) => async () => {
    const { results = [] } = await line.send(line.request("/v1/write", body));
    if (results.some(({ status }) => status !== "ACCEPTED")) throw new Error("A record was not accepted");
    return 0;
  });
  // The first flush waits for the worker to join its group, which is no cost of a failure.
  await flush(sluice);
  const startMs = performance.now();
  for (let sent = 0; sent < records; sent += PER_REQUEST) await callers[0]!();
  await flush(sluice);
  const tookMs = performance.now() - startMs;
  await dataset.check();
  return tookMs / records;
}

export const failures: Workload = {
  name: "failures",
  description: "logged Merges that all fail in Lua on one document, and ten times as many",
  servers: ["kafka", "mongodb8"],
  async run(settings) {
    const usual = await timeFailures(settings, FAILURES);
    const tenfold = await timeFailures(settings, FAILURES * TIMES);
    const label = `time per failure, ${counted(FAILURES * TIMES, "records")} ÷ ${counted(FAILURES, "records")}`;
    return { measurements: [], figures: [flat(label, usual, tenfold)] };
  },
};

/** Past the document's cap, these are refused. */
const eachItsOwnSource: Behaviour = (line) => {
  let jobs = 100_000;
  const operations = [{ uri: uriOf(line.dataset, 0), ...INCREMENT }];
  return async () => {
    const transaction = { source: `job-${jobs++}`, txid: 1, mode: "strict" };
    const body = JSON.stringify({ completion_mode: APPLIED, transaction, operations });
    const { results } = await line.send(line.request("/v1/write", body));
    return results?.[0]?.status === "APPLIED" ? line.dataset.ledger.add(line.keys) : 0;
  };
};

/** The size of the document's metadata after so many requests, and after ten times as many. */
async function metadataBytes(settings: Settings, behaviour: Behaviour): Promise<[number, number]> {
  await using dataset = await openMongo(1);
  await using sluice = await launchSluice(settings, dataset);
  using callers = await connectCallers(sluice.port, dataset, [[0]], behaviour);
  const after = async (requests: number): Promise<number> => {
    // The largest of the last ten, since a key's mark may or may not be spent by the next commit.
    let largest = 0;
    for (let left = requests; left > 0; left--) {
      await callers[0]!();
      const fields =
        left <= 10 && (await dataset.collection.findOne({}, { projection: { _id: 0, __sink: 1 } }));
      if (fields) largest = Math.max(largest, BSON.calculateObjectSize(fields));
    }
    return largest;
  };
  const sizes: [number, number] = [await after(REQUESTS), await after(REQUESTS * (TIMES - 1))];
  await dataset.check();
  return sizes;
}

export const marks: Workload = {
  name: "marks",
  description: "one document's metadata after requests that each have a key or a source of their own",
  servers: ["mongodb8"],
  async run(settings) {
    const figures = [];
    for (const [label, behaviour] of Object.entries({ keys: mergingWithKeys(), sources: eachItsOwnSource })) {
      const [usual, tenfold] = await metadataBytes(settings, behaviour);
      const many = counted(REQUESTS * TIMES, label);
      figures.push({ label: `after ${many}`, value: tenfold, unit: " bytes" });
      figures.push(flat(`after ${many} ÷ after ${counted(REQUESTS, label)}`, usual, tenfold));
    }
    return { measurements: [], figures };
  },
};
