import type { ClientSession } from "mongodb";
import { ByteWriter } from "../../model/codec/byte-writer.js";
import { unavailable } from "../../model/failure.js";
import { splitBySize } from "../size-split.js";
import { type CommitOutcome, CONFLICT, type Version } from "../store.js";
import { DURABLE, type MongoCall, type WriteReply } from "./mongo-call.js";
import { judgeCommand, judgeItem, type Verdict } from "./mongo-errors.js";
import { RawSequence } from "./raw-sequence.js";

/** `delete` is conditional and must find its document. `purge` is a delete that need not. */
export type Verb = "insert" | "update" | "delete" | "purge";

export interface Statement {
  readonly verb: Verb;
  /** About as many bytes as `encode` writes. */
  readonly bytes: number;
  readonly encode: (out: ByteWriter) => void;
  /** What its commit gives. */
  readonly version?: Version | undefined;
}

/** Well inside what one message may hold: 48 MB and 100,000 statements. */
const MAX_COMMAND_BYTES = 8 * 1024 * 1024;
const MAX_COMMAND_ITEMS = 10_000;
const FIELDS = { insert: "documents", update: "updates", delete: "deletes", purge: "deletes" } as const;

const MISCOUNTED: CommitOutcome = {
  kind: "unknown",
  failure: unavailable("MongoDB's reply does not line up with the request"),
};
const SHARED_REMOVAL: CommitOutcome = {
  kind: "unknown",
  failure: unavailable("The document is gone, but another writer may have removed it first"),
};

/** Sends statements, unordered and durably, in as few commands as their verbs and sizes allow. */
export async function bulkWrite(
  call: MongoCall,
  statements: readonly Statement[],
): Promise<Map<Statement, Verdict>> {
  const settled = new Map<Statement, Verdict>();
  const sendVerb = async (verb: Verb): Promise<void> => {
    const same = statements.filter((statement) => statement.verb === verb);
    for (const part of splitBySize(same, ({ bytes }) => bytes, MAX_COMMAND_BYTES, MAX_COMMAND_ITEMS)) {
      const outcomes = await sendPart(call, verb, part);
      part.forEach((statement, index) => settled.set(statement, outcomes[index] ?? MISCOUNTED));
    }
  };
  await Promise.all([...new Set(statements.map(({ verb }) => verb))].map(sendVerb));
  return settled;
}

/** One write command. Inside a transaction it leaves durability to the commit. */
export async function sendWrite(
  call: MongoCall,
  verb: Verb,
  statements: readonly Statement[],
  transaction?: ClientSession,
): Promise<WriteReply | { readonly error: unknown; readonly verdict: Verdict }> {
  const out = new ByteWriter(statements.reduce((sum, { bytes }) => sum + bytes, 0));
  for (const statement of statements) statement.encode(out);
  const sequence = new RawSequence(FIELDS[verb], out.bytes.subarray(0, out.length));
  const command = {
    [verb === "purge" ? "delete" : verb]: call.collection,
    [FIELDS[verb]]: sequence,
    ordered: false,
    ...(!transaction && { writeConcern: DURABLE }),
  };
  try {
    return await call.command<WriteReply>(command, transaction);
  } catch (error) {
    return { error, verdict: judgeCommand(error, call.connection.describe(error), sequence.sent) };
  }
}

async function sendPart(call: MongoCall, verb: Verb, part: readonly Statement[]): Promise<Verdict[]> {
  const reply = await sendWrite(call, verb, part);
  if (!("verdict" in reply)) return outcomesOf(reply, verb, part);
  if (reply.verdict.kind !== "unparsed" || part.length === 1) return part.map(() => reply.verdict);
  // Nothing ran, so halving finds the item at fault and commits its neighbours.
  const half = part.length >> 1;
  return [
    ...(await sendPart(call, verb, part.slice(0, half))),
    ...(await sendPart(call, verb, part.slice(half))),
  ];
}

function outcomesOf({ n, writeErrors = [] }: WriteReply, verb: Verb, part: readonly Statement[]): Verdict[] {
  const failed = new Map(writeErrors.map((error) => [error.index, judgeItem(error)]));
  const passed = part.length - failed.size;
  let shortfall: CommitOutcome | undefined;
  if (verb !== "purge" && n !== passed) {
    // A delete raises an error for a changed document, but not for one that has vanished.
    shortfall = verb !== "delete" || n > passed ? MISCOUNTED : n === 0 ? CONFLICT : SHARED_REMOVAL;
  }
  return part.map(({ version }, index) => failed.get(index) ?? shortfall ?? { kind: "committed", version });
}

/** For a write whose own `_id` cannot be what a unique index objects to. */
export function outcomeOf(verdict: Verdict | undefined): CommitOutcome {
  if (verdict?.kind === "duplicate" || verdict?.kind === "unparsed")
    return { kind: "rejected", failure: verdict.failure };
  return verdict ?? MISCOUNTED;
}
