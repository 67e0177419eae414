import type { ClientSession } from "mongodb";
import type { Key } from "../../model/address.js";
import { tooLarge, unavailable } from "../../model/failure.js";
import { type CommitOutcome, CONFLICT } from "../store.js";
import { outcomeOf, sendWrite, type Statement } from "./bulk-write.js";
import { idValue } from "./document-reads.js";
import { batchOf, DURABLE, type MongoCall } from "./mongo-call.js";
import { codeOf, judgeItem, lostRace, type Verdict } from "./mongo-errors.js";
import { withTimeLimit } from "./time-limit.js";

/** IllegalOperation, which is what a server that is no replica set says to a transaction. */
const NO_TRANSACTIONS = 20;

/** Where one statement cannot hold both copies of a document: compare it, then write, in one transaction. */
export async function commitLarge(
  call: MongoCall,
  key: Key,
  before: Buffer,
  statement: Statement,
): Promise<CommitOutcome> {
  let session: ClientSession | undefined;
  let committing = false;
  try {
    session = call.connection.client.startSession({ causalConsistency: false });
    session.startTransaction({
      readConcern: { level: "local" },
      writeConcern: DURABLE,
      readPreference: "primary",
    });
    const query = {
      find: call.collection,
      filter: { _id: idValue(key) },
      singleBatch: true,
    };
    const [current] = batchOf(await call.command(query, session));
    if (!current?.equals(before)) return CONFLICT;

    const reply = await sendWrite(call, statement.verb, [statement], session);
    if ("verdict" in reply) return lostRace(reply.error) ? CONFLICT : uncommitted(reply.verdict);
    const [error] = reply.writeErrors ?? [];
    if (error) return uncommitted(judgeItem(error));
    if (reply.n !== 1) return CONFLICT;

    committing = true;
    await withTimeLimit(call.remainingMs, session.commitTransaction.bind(session, {}));
    return { kind: "committed", version: statement.version };
  } catch (error) {
    if (committing) return { kind: "unknown", failure: unavailable(call.failureOf(error).message) };
    if (codeOf(error) !== NO_TRANSACTIONS) return { kind: "unavailable", failure: call.failureOf(error) };
    const message =
      "A document this large needs a transaction, and so a replica set, but MongoDB runs standalone";
    return { kind: "rejected", failure: tooLarge(message) };
  } finally {
    // This aborts what was not committed, so that the document is not left locked.
    await withTimeLimit(call.remainingMs, async () => session?.endSession()).catch(() => undefined);
  }
}

/** Nothing of a transaction lands without its commit. */
function uncommitted(verdict: Verdict): CommitOutcome {
  return verdict.kind === "unknown" ? { kind: "unavailable", failure: verdict.failure } : outcomeOf(verdict);
}
