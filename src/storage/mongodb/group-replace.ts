import { Timestamp } from "mongodb";
import { type Address, keySegment } from "../../model/address.js";
import { findElement } from "../../model/codec/bson-walker.js";
import { unavailable } from "../../model/failure.js";
import { type CommitOutcome, CONFLICT, sameVersion } from "../store.js";
import { sendWrite } from "./bulk-write.js";
import { idValue, keyOfStored, loadDocuments } from "./document-reads.js";
import { MAJORITY } from "./fresh-reads.js";
import type { MongoCall, WriteReply } from "./mongo-call.js";
import { judgeItem } from "./mongo-errors.js";
import { type Change, groupStatement } from "./statements.js";

/** A replace that has never been sent, so that finding its revision proves that this statement wrote it. */
export interface Member extends Change {
  readonly address: Address;
  readonly revision: Buffer;
}

/** Undefined for a member that was certainly not written, and needs a statement of its own to learn why. */
type Outcomes = (CommitOutcome | undefined)[];

const UNTRACED: CommitOutcome = {
  kind: "unknown",
  failure: unavailable(
    "Another writer changed the document, and MongoDB could not tell whether before or after",
  ),
};

/**
 * Replaces many documents, each on its own condition, by one statement: the server then parses and plans once.
 * Its reply is only a count. Where that is short, the revisions show which members it counted.
 */
export async function replaceGroup(
  call: MongoCall,
  members: readonly Member[],
  field: string,
): Promise<Outcomes> {
  const startedMs = performance.now();
  const reply = await sendWrite(call, "update", [groupStatement(members)]);
  if ("verdict" in reply) {
    const { verdict } = reply;
    return members.map(() =>
      verdict.kind === "unparsed" || verdict.kind === "duplicate" ? undefined : verdict,
    );
  }
  const [error] = reply.writeErrors ?? [];
  if (!error && reply.nModified === members.length) return members.map(committed);
  if (!error && reply.nModified === 0) return members.map(() => CONFLICT);
  const stop = error && judgeItem(error);
  if (stop?.kind === "unknown") return members.map(() => stop);

  // An error ends the statement where it is, and voids the count.
  const count = error ? undefined : reply.nModified;
  const landed = new Set<Member>();
  const untouched = new Set<Member>();
  const loaded = await loadDocuments(
    call,
    members.map(({ address }) => address),
    field,
  );
  members.forEach((member, index) => {
    const outcome = loaded[index];
    const stored = outcome?.kind === "loaded" ? outcome.stored : undefined;
    if (stored?.metadata?.revision.equals(member.revision)) landed.add(member);
    else if (stored && sameVersion(stored.version, member.before)) untouched.add(member);
  });
  const open = members.filter((member) => !landed.has(member) && !untouched.has(member));
  if (landed.size !== count && open.length > 0) {
    await traceHistory(call, open, sinceOf(reply, startedMs), (member) => landed.add(member).size !== count);
  }
  return members.map((member) => {
    if (landed.has(member)) return committed(member);
    if (landed.size === count) return CONFLICT;
    return error && untouched.has(member) ? undefined : UNTRACED;
  });
}

function committed({ after }: Member): CommitOutcome {
  return { kind: "committed", version: after };
}

/** A time before the statement began. One that is too late only leaves members untraced. */
function sinceOf({ operationTime }: WriteReply, startedMs: number): Timestamp {
  const seconds = (operationTime?.t ?? 0) - Math.ceil((performance.now() - startedMs) / 1000);
  return new Timestamp({ t: Math.max(seconds, 1), i: 1 });
}

/** Finds members that were written and then overwritten: the change stream still has their revisions. */
async function traceHistory(
  call: MongoCall,
  members: readonly Member[],
  since: Timestamp,
  found: (member: Member) => boolean,
): Promise<void> {
  const byKey = new Map(members.map((member) => [keySegment(member.address.key), member]));
  const pipeline = [
    { $changeStream: { startAtOperationTime: since } },
    { $match: { "documentKey._id": { $in: members.map(({ address }) => idValue(address.key)) } } },
  ];
  let batches = 0;
  const take = (events: Buffer[]): boolean => {
    for (const event of events) {
      const documentKey = findElement(event, "documentKey")?.value();
      const key = documentKey && keyOfStored(documentKey);
      const member = key && byKey.get(keySegment(key));
      if (member && event.includes(member.revision) && !found(member)) return false;
    }
    // Everything of ours was in the stream before it was opened, so there is no point in following it for long.
    return ++batches === 1 || (events.length > 0 && batches < 8);
  };
  await call.read(
    { aggregate: call.collection, pipeline, cursor: { batchSize: 100_000 }, readConcern: MAJORITY },
    take,
  );
}
