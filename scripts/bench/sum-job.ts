import { copyFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Message } from "kafkajs";
import { PROGRAMS } from "./bench-sluice.js";
import { STORE } from "./dataset.js";
import { idOf } from "./documents.js";
import type { Expectation, Job, JobRun } from "./measure-job.js";
import { MONGO_PATH, type MongoDataset } from "./mongo-dataset.js";
import { PARTITIONS } from "./topics.js";
import type { Settings } from "./workload.js";

/** Events are small, so a job has this many for each of `--records`, after one for each to warm up. */
const EVENTS_PER_RECORD = 5;
/** While the documents of this many last events are short, the whole sum is not worth asking for. */
const TAIL = 64;
const FIRST_EVENT_MS = Date.UTC(2026, 0, 1);

const amountAt = (index: number): number => 1 + (index % 9);

/**
 * Events of about 50 bytes, `{ user, n, at, kind }`. Each user's document must hold the sum of their `n`.
 * Events that are not keyed by user go round the partitions. `reaches` gives the documents that must hold one user's sum.
 */
export function sumJob(
  { records: warmUp }: Pick<Settings, "records">,
  drawKeys: (count: number) => number[],
  { keyed = true, reaches = (key: number) => [key] } = {},
): Job {
  const records = warmUp * EVENTS_PER_RECORD;
  const keys = drawKeys(warmUp + records);
  return {
    warmUp,
    records,
    recordAt(index): Message {
      const user = idOf(keys[index]!);
      const value = `{"user":"${user}","n":${amountAt(index)},"at":${FIRST_EVENT_MS + index},"kind":"buy"}`;
      return keyed ? { key: user, value } : { partition: index % PARTITIONS, value };
    },
    expect: (dataset, count) => expectSums(dataset, keys.slice(0, count), reaches),
  };
}

function expectSums(
  dataset: MongoDataset,
  keys: readonly number[],
  reaches: (key: number) => number[],
): Expectation {
  const sums = new Map<number, number>();
  keys.forEach((user, index) => {
    for (const key of reaches(user)) sums.set(key, (sums.get(key) ?? 0) + amountAt(index));
  });
  for (const [key, sum] of sums) dataset.ledger.set([key], sum);

  const totalOf = (some: Iterable<number>) => [...some].reduce((total, key) => total + sums.get(key)!, 0);
  const tail = [...new Set(keys.slice(-TAIL).flatMap(reaches))];
  const [tailTotal, total] = [totalOf(tail), totalOf(sums.keys())];
  // A sum that is too high stops the clock too, so that the check can name the document.
  async function holds(least: number, $match: object): Promise<boolean> {
    const pipeline = [{ $match }, { $group: { _id: null, n: { $sum: "$n" } } }];
    const found = await dataset.collection
      .aggregate<{ n: number }>(pipeline, { readConcern: "majority" })
      .next();
    return (found?.n ?? 0) >= least;
  }
  return {
    isReached: async () => (await holds(tailTotal, { _id: { $in: tail.map(idOf) } })) && holds(total, {}),
    check: () => dataset.check(),
  };
}

/** A source that does a `sumJob` with a program that adds. `id` is the placeholder that gives the user. */
export function summingSource(id: "{key}" | "{value.user}", program = "add"): JobRun["config"] {
  const uri = `sink://${STORE}/${MONGO_PATH}/s:${id}`;
  const source = { uri, action: "merge", program, on_delete: "ignore" };
  return (reader) => ({ sources: { events: { ...reader, ...source } } });
}

/** The same as `summingSource("{key}")`, by a route. That names this run's collection, so it is written to a folder. */
export function routedSource(): { config: JobRun["config"] } & Disposable {
  const programs = mkdtempSync(join(tmpdir(), "sluice-bench-route-"));
  copyFileSync(join(PROGRAMS, "add.lua"), join(programs, "add.lua"));
  writeFileSync(
    join(programs, "by_key.lua"),
    `return function(record, out)
  out.send{ uri = sluice.uri("sink://${STORE}/${MONGO_PATH}", record.key), program = "add", document = record.value }
end`,
  );
  return {
    config: (reader) => ({ programs, sources: { events: { ...reader, store: STORE, route: "by_key" } } }),
    [Symbol.dispose]: () => rmSync(programs, { recursive: true }),
  };
}
