import type { OutgoingRecord } from "../../mailboxes/log.js";
import { asRetryable, Failure, withUnknownOutcome } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import type { LogTopics } from "./log-topics.js";

export interface PlacedRecord extends OutgoingRecord {
  readonly partition: number;
}

/** The positions in `records` of each partition's records, in order. */
export function byPartition(records: readonly (PlacedRecord | Failure)[]): Map<number, number[]> {
  const groups = new Map<number, number[]>();
  records.forEach((record, index) => {
    if (record instanceof Failure) return;
    const group = groups.get(record.partition);
    if (group) group.push(index);
    else groups.set(record.partition, [index]);
  });
  return groups;
}

/**
 * Appends each record to its partition, and gives its offset or why it has none. A Failure among the records passes
 * through. Once an append fails, nothing behind it on that partition is sent, so no record overtakes one that its
 * sender may send again. Only a record that is too large, and so can never land, fails alone.
 */
export async function publish(
  topics: Pick<LogTopics, "log" | "outage">,
  topic: string,
  records: readonly (PlacedRecord | Failure)[],
): Promise<(number | Failure)[]> {
  const outcomes = records.slice() as (number | Failure)[];
  const appendInOrder = async ([partition, indexes]: [number, number[]]): Promise<void> => {
    for (let rest = indexes; rest.length > 0;) {
      const batch = rest.map((index) => records[index] as PlacedRecord);
      const { offsets, failure: cause, uncertain } = await topics.log.append(topic, partition, batch);
      const failure = cause && topics.outage(cause);
      const oversize = failure !== undefined && isOversize(failure) && uncertain === 0;
      const settled = oversize ? offsets.length + 1 : rest.length;
      rest.slice(0, settled).forEach((index, at) => {
        const outcome = offsets[at] ?? failure;
        invariant(outcome !== undefined, "the Log gives an offset or a failure for every record");
        const unknown = outcome instanceof Failure && at < offsets.length + uncertain;
        outcomes[index] = unknown ? withUnknownOutcome(outcome) : outcome;
      });
      rest = rest.slice(settled);
    }
  };
  await Promise.all([...byPartition(records)].map(appendInOrder));
  return outcomes;
}

export function isOversize(failure: Failure): boolean {
  return failure.code === "RESOURCE_EXHAUSTED" && !failure.retryable && !failure.outcomeUnknown;
}

/** For a record whose copies do no harm, an append that may have landed is an outage like any other. */
export function repeatableFailure(outcome: number | Failure | undefined): Failure | undefined {
  if (!(outcome instanceof Failure)) return undefined;
  return isOversize(outcome) ? outcome : asRetryable(outcome);
}
