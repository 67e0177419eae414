import { failureOfNote } from "../../model/records/dead-letter.js";
import { Failure } from "../../model/failure.js";
import { acceptanceTimeOf } from "../../model/records/log-record.js";
import type { Receipt } from "../../model/records/receipt.js";
import type { ConsumerContext } from "../consumer/consumer-context.js";
import { standingOf } from "../consumer/partition-standing.js";
import type { TopicView } from "../topics/topic-view.js";
import type { Caller } from "../ports/store-port.js";
import type { LogTopics, OpenTopics } from "../topics/log-topics.js";
import { readRecord } from "../topics/read-range.js";
import type { LetterFinder } from "./letter-finder.js";

export type ReceiptStatus =
  | { readonly status: "PENDING" | "APPLIED" }
  | { readonly status: "DEAD_LETTERED"; readonly failure: Failure }
  /** What became of the record can no longer be told. */
  | { readonly status: "GONE"; readonly reason: string };

const PENDING: ReceiptStatus = { status: "PENDING" };
const MADE_AGAIN = gone("the Log has been made again since");

function gone(reason: string): ReceiptStatus {
  return { status: "GONE", reason };
}

/**
 * Nothing is stored for a receipt. An offset is committed only once its record is applied or its dead letter is
 * acknowledged, so a record below the committed offset was applied unless the dead-letter topic has a letter for it.
 */
export async function receiptStatus(
  context: ConsumerContext,
  topics: LogTopics,
  finder: LetterFinder,
  receipt: Receipt,
  caller: Caller,
): Promise<ReceiptStatus | Failure> {
  const open = await topics.open();
  if (open instanceof Failure) return topics.outage(open);
  if (receipt.log !== open.digest)
    return gone("it is from another Log, or the dead-letter topic has gained partitions");
  const { partition, offset } = receipt;
  const pending = await plainlyPending(context.view, receipt);
  if (pending instanceof Failure) return topics.outage(pending);
  if (pending) return PENDING;
  const standing = await standingOf(context, partition);
  if (standing instanceof Failure) return standing;
  const { registered, committed } = standing;
  if (!registered) return PENDING;

  const { generation, since_ms, read_from, source: markName, stop } = registered.registration;
  if (generation > 1 && receipt.acceptedAtMs <= since_ms) {
    const record = await readRecord(topics.log, topics.writes, partition, offset);
    if (record instanceof Failure) return record;
    if (acceptanceTimeOf(record?.value) !== receipt.acceptedAtMs) return MADE_AGAIN;
  }
  if (committed === undefined || committed <= offset || (stop && stop.cause !== "offsets_lost"))
    return PENDING;
  const status = await searchLetters(topics, finder, open, receipt, markName, caller);
  if (status instanceof Failure || status.status !== "APPLIED" || offset >= read_from) return status;
  return gone(`the partition was started at offset ${read_from}, past its record`);
}

/** Asks the Log alone, so that the usual answer is cheap and needs no Store, which may be why the record waits. */
async function plainlyPending(view: TopicView, { partition, offset }: Receipt): Promise<boolean | Failure> {
  const [committed, watermarks] = await Promise.all([view.committed(), view.watermarks()]);
  if (committed instanceof Failure) return committed;
  if (watermarks instanceof Failure) return watermarks;
  return (committed[partition] ?? 0) <= offset && offset < (watermarks[partition]?.end ?? 0);
}

async function searchLetters(
  topics: LogTopics,
  finder: LetterFinder,
  open: OpenTopics,
  receipt: Receipt,
  markName: string,
  caller: Caller,
): Promise<ReceiptStatus | Failure> {
  const partition = receipt.partition % open.letters.partitions;
  const bounds = async (): Promise<{ start: number; end: number } | Failure> => {
    const all = await topics.letterWatermarks();
    return all instanceof Failure ? all : (all[partition] ?? { start: 0, end: 0 });
  };
  const before = await bounds();
  if (before instanceof Failure) return before;
  if (before.end === receipt.lettersFrom) return { status: "APPLIED" };

  const from = before.end < receipt.lettersFrom ? before.start : receipt.lettersFrom;
  const note = await finder.find({ markName, offset: receipt.offset, partition, from }, before, caller);
  if (note instanceof Failure) return note;
  if (note) return { status: "DEAD_LETTERED", failure: failureOfNote(note) };
  if (caller.left) return PENDING;
  // Asked again, since retention may have passed the search.
  const after = await bounds();
  if (after instanceof Failure) return after;
  if (after.start <= receipt.lettersFrom && receipt.lettersFrom <= after.end) return { status: "APPLIED" };
  return gone("the dead letters of that time are no longer kept");
}
