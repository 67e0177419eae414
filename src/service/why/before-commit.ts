// Where a write can be before it is committed: in a source's topic, in the Log, or with its document's actor.

import type { PartitionReport } from "../../actors/consumer/partition-report.js";
import type { SourceControl } from "../../actors/consumer/source-control.js";
import type { StoreLog } from "../../actors/log/store-log.js";
import type { StoreActor } from "../../actors/store/store-actor.js";
import { readRange } from "../../actors/topics/read-range.js";
import type { Address } from "../../model/address.js";
import { Failure } from "../../model/failure.js";
import { partitionOf } from "../../model/records/partitioner.js";
import { partitionName, troubleOf } from "../partition-trouble.js";
import { partitionJson } from "../partitions.js";
import { counted, type Finding } from "./findings.js";

/** Of a longer lag only the start is searched. */
const MAX_SEARCHED_RECORDS = 5000;

export const STORE_ADVICE =
  "Bring the Store back. Accepted writes wait and are tried again; a synchronous one fails at its deadline.";

const BLOCKER_ADVICE: Readonly<Record<string, string>> = {
  store: STORE_ADVICE,
  feed: "A feed's backlog is full: see `sluice feed list`.",
  relay: "Too many messages wait: see `sluice relay list`.",
  decoder: "Bring the schema registry back. The record is decoded again by itself.",
};

export function inQueue(actor: StoreActor, { uri }: Address): Finding[] {
  const { state, mailbox, lastFailure } = actor.addressReport(uri);
  if ((state === "passive" || state === "idle") && mailbox === 0) return [];
  const what = `The document's actor is ${state}, with ${counted(mailbox, "more operation")} in its mailbox.`;
  const failure = actor.report().state === "degraded" || state === "backoff" ? lastFailure : undefined;
  const place = { at: "queue", name: uri } as const;
  return failure?.retryable && failure.code !== "CONFLICT"
    ? [{ ...place, status: "held", what: `${what} ${failure.message}`, advice: STORE_ADVICE }]
    : [{ ...place, status: "moving", what }];
}

/** The address's records in the Log that its group has not committed. */
export async function inLog(log: StoreLog, { uri }: Address): Promise<Finding[] | Failure> {
  const partitions = await log.inspectOwn();
  const report = partitions.find(({ partition }) => partition === partitionOf(uri, partitions.length));
  if (!report?.lag || report.endOffset === undefined) return log.topics.failure ?? [];
  const from = report.endOffset - report.lag;
  const to = Math.min(report.endOffset, from + MAX_SEARCHED_RECORDS);
  const key = Buffer.from(uri);
  let count = 0;
  for await (const record of readRange(log.topics.log, report.topic, report.partition, from, to)) {
    if (record instanceof Failure) return record;
    if (record.key?.equals(key)) count++;
  }
  if (to < report.endOffset) {
    const searched = `The first ${to - from} hold ${count} for this address.`;
    return [atPartition(report, `${counted(report.lag, "record")} wait in its partition. ${searched}`)];
  }
  return count === 0
    ? []
    : [atPartition(report, `The Log has ${counted(count, "unconfirmed write")} for it.`)];
}

/** `waiting` says what lies in the partition. */
export function atPartition(report: PartitionReport, waiting: string): Finding {
  const entry = partitionJson(report);
  const name = partitionName(entry);
  const place = { at: "partition", name } as const;
  const trouble = troubleOf(entry);
  if (trouble) return { ...place, status: "held", what: `${waiting} ${trouble}`, advice: adviceFor(report) };
  if (report.state !== "elsewhere")
    return {
      ...place,
      status: "moving",
      what: `${waiting} ${name} is ${report.state}, with a lag of ${report.lag}.`,
    };
  return {
    ...place,
    status: "unknown",
    what: `${waiting} No process that answered holds ${name}.`,
    advice: "Check that a worker runs, or ask a gateway that lists the workers.",
  };
}

/** Which addresses a source's records are for is known only once they are decoded. */
export async function inSource(source: SourceControl, { path }: Address): Promise<Finding[]> {
  if ((source.path ?? path) !== path) return [];
  const { name } = source;
  const { partitions } = await source.inspect();
  const lag = partitions.reduce((sum, report) => sum + (report.lag ?? 0), 0);
  const place = { at: "source", name } as const;
  const waiting = `The source ${name}, which may write it, is ${counted(lag, "record")} behind.`;
  const { failure } = source.consumer;
  if (failure) {
    const what = `The source ${name}, which may write it, cannot read its topic. ${failure.message}`;
    return [{ ...place, status: "held", what, advice: "Bring the topic or its brokers back." }];
  }
  if (lag === 0) return [];
  if (source.switch.paused)
    return [
      { ...place, status: "held", what: `${waiting} It is paused.`, advice: `sluice source resume ${name}` },
    ];
  const lagging = partitions.filter((report) => report.lag).map((report) => atPartition(report, waiting));
  const [worst] = ["held", "moving", "unknown"].flatMap((status) =>
    lagging.filter((each) => each.status === status),
  );
  return worst ? [{ ...worst, ...place }] : [];
}

function adviceFor({ store, origin, name, partition, stop, state, blocker }: PartitionReport): string {
  const source = origin === "source" ? ` --source ${name}` : "";
  if (stop ?? state === "failed") return `sluice partition resume ${store}${source} --partition ${partition}`;
  return (
    BLOCKER_ADVICE[blocker?.waitsFor ?? ""] ?? "It tries again by itself. `sluice partition list` follows it."
  );
}
