import { RUN_NAME, STORE } from "../dataset.js";
import { idOf } from "../documents.js";
import { type Job, jobBySluice, jobByStreams, type JobRun } from "../measure-job.js";
import { summingSource, sumJob } from "../sum-job.js";
import { range, zipfKeys } from "../traffic.js";
import { ratio, type Settings, type Workload } from "../workload.js";

const servers = ["kafka", "mongodb8"] as const;
const GROUPS = 1000;
/** The last rows, which are looked at before the whole table is. */
const TAIL = 64;

function bySql(label: string, source: string, views: readonly string[]): JobRun {
  return {
    label,
    config: () => ({ sql: { file: "bench.sql", into: `sink://${STORE}/${RUN_NAME}/{name}` } }),
    files: ({ topic }) => ({
      "bench.sql": [`${source} with (topicname = "${topic}")`, ...views].join(";\n"),
    }),
  };
}

function overStream(size: string, documents: number): Workload {
  return {
    name: `sql-stream-${size}`,
    description: `sum … group by over a stream, Zipf keys over ${documents.toLocaleString("en")}, beside Lua and Kafka Streams`,
    servers,
    async run(settings) {
      const job = sumJob(settings, (count) => zipfKeys(count, documents));
      const view = "create materialized view documents as select user, sum(n) as n from events group by user";
      const lua = await jobBySluice(settings, job, { label: "Lua", config: summingSource("{key}") });
      const sql = await jobBySluice(
        settings,
        job,
        bySql("SQL", "create source events (user varchar, n int)", [view]),
      );
      const streams = await jobByStreams(job);
      return {
        measurements: [lua, sql, streams],
        figures: [ratio(sql, lua, { must: 0.8, goal: 1.5 }), ratio(sql, streams)],
      };
    },
  };
}

/** Every other record updates an earlier row. A row keeps its groups, and each view groups by another column. */
function tableJob({ records }: Settings, views: number): Job {
  const rowAt = (index: number): number => (index % 2 === 0 ? index / 2 : (index * 7919) % ((index + 1) / 2));
  const amountAt = (index: number): number => 1 + (index % 9);
  const groupOf = (row: number, view: number): number => (row * (2 * view + 1) + view) % GROUPS;
  return {
    warmUp: Math.ceil(records / 5),
    records,
    recordAt(index) {
      const row = rowAt(index);
      const groups = range(5).map((view) => `"g${view}":${groupOf(row, view)}`);
      return { key: idOf(row), value: `{"id":"${idOf(row)}","n":${amountAt(index)},${groups.join(",")}}` };
    },
    expect(dataset, count) {
      const rows = new Map(range(count).map((index) => [rowAt(index), amountAt(index)]));
      for (const [row, amount] of rows) dataset.ledger.set([row], amount);
      const tail = range(Math.min(TAIL, count)).map((back) => rowAt(count - 1 - back));
      const sums = range(views).map((view) => {
        const byGroup = new Map<number, number>();
        for (const [row, amount] of rows)
          byGroup.set(groupOf(row, view), (byGroup.get(groupOf(row, view)) ?? 0) + amount);
        return byGroup;
      });
      const { collection } = dataset;
      async function isReached(): Promise<boolean> {
        const last = tail.map((row) => ({ _id: idOf(row), n: rows.get(row)! }));
        if ((await collection.countDocuments({ $or: last })) < new Set(tail).size) return false;
        for (const [view, byGroup] of sums.entries()) {
          const groups = await collection.db
            .collection<{ g: number; n: number }>(`v${view}`)
            .find()
            .toArray();
          if (groups.length !== byGroup.size || groups.some(({ g, n }) => byGroup.get(g) !== n)) return false;
        }
        // An update may lower a total, so a table with no view is done only when each row is right.
        return (
          views > 0 ||
          dataset.check().then(
            () => true,
            () => false,
          )
        );
      }
      return { isReached, check: () => dataset.check() };
    },
  };
}

const overTable: Workload = {
  name: "sql-table",
  description:
    "a table of which half the records are updates: with no view, with one sum … group by, and with five",
  servers,
  async run(settings) {
    const source = `create source documents (id varchar, n int, ${range(5)
      .map((view) => `g${view} int`)
      .join(", ")}, primary key (id))`;
    const viewOf = (view: number) =>
      `create materialized view v${view} as select g${view} as g, sum(n) as n from documents group by g`;
    const withViews = (label: string, views: number) =>
      jobBySluice(settings, tableJob(settings, views), bySql(label, source, range(views).map(viewOf)));
    const [none, one, five] = [
      await withViews("no view", 0),
      await withViews("one view", 1),
      await withViews("five views", 5),
    ];
    return {
      measurements: [none, one, five],
      figures: [ratio(one, none, { must: 0.3, goal: 0.6 }), ratio(five, one, { must: 0.4, goal: 0.7 })],
    };
  },
};

export const sqlWorkloads: Workload[] = [overStream("1k", 1000), overStream("100k", 100_000), overTable];
