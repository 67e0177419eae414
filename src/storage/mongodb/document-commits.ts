import { tooLarge } from "../../model/failure.js";
import { splitBySize } from "../size-split.js";
import { type CommitOutcome, CONFLICT, type Version, type Write } from "../store.js";
import { bulkWrite, outcomeOf, type Statement } from "./bulk-write.js";
import { loadDocuments } from "./document-reads.js";
import { GroupPolicy, MIN_GROUP } from "./group-policy.js";
import { type Member, replaceGroup } from "./group-replace.js";
import { IdCollations } from "./id-collation.js";
import { commitLarge } from "./large-commit.js";
import type { MongoCall } from "./mongo-call.js";
import { checkServerFields } from "./server-fields.js";
import { changeBytes, insertStatement, type KeyedStatements, keyedStatements } from "./statements.js";
import { MAX_DOCUMENT_BYTES, toStored } from "./stored-form.js";

/** A statement is itself a document, so a condition that would take it near 16 MiB is checked in a transaction. */
const MAX_CONDITIONAL_BYTES = MAX_DOCUMENT_BYTES - 64 * 1024;
const MAX_GROUP_BYTES = 4 * 1024 * 1024;
const MAX_GROUP_ITEMS = 1000;

interface Single {
  readonly index: number;
  readonly write: Write;
  readonly statement: Statement;
}

/** How the writes of one call will be sent. Each step fills in the outcomes of its own. */
interface Plan {
  readonly statements: KeyedStatements;
  readonly outcomes: CommitOutcome[];
  readonly singles: Single[];
  readonly members: (Member & Omit<Single, "statement">)[];
  readonly large: (Single & { readonly before: Buffer })[];
}

export class DocumentCommits {
  readonly #field: string;
  readonly #simple: KeyedStatements;
  readonly #collated: KeyedStatements;
  readonly #collations = new IdCollations();
  readonly #policy = new GroupPolicy();

  constructor(metadataField: string) {
    this.#field = metadataField;
    this.#simple = keyedStatements(metadataField, false);
    this.#collated = keyedStatements(metadataField, true);
  }

  async commit(call: MongoCall, path: string, writes: readonly Write[]): Promise<CommitOutcome[]> {
    const collated = await this.#collations.isCollated(call);
    const plan: Plan = {
      statements: collated ? this.#collated : this.#simple,
      outcomes: new Array<CommitOutcome>(writes.length),
      singles: [],
      members: [],
      large: [],
    };
    // Across shards such a statement may miss or recount a document that moves, and a standalone has no history.
    // It pairs documents by the simple collation.
    const grouping =
      call.connection.deployment === "replica set" &&
      !collated &&
      writes.length >= MIN_GROUP &&
      this.#policy.allows(path);
    writes.forEach((write, index) => this.#place(plan, write, index, grouping));
    await Promise.all([
      this.#sendSingles(call, plan, plan.singles),
      this.#sendGroups(call, plan),
      sendLarge(call, plan),
    ]);
    this.#policy.record(path, writes, plan.outcomes);
    return plan.outcomes;
  }

  #place(plan: Plan, write: Write, index: number, grouping: boolean): void {
    if (write.kind === "remove") {
      const before = bytesOf(write.version);
      const statement = plan.statements.remove(before);
      if (statement.bytes <= MAX_CONDITIONAL_BYTES) plan.singles.push({ index, write, statement });
      else plan.large.push({ index, write, before, statement: plan.statements.remove(before, true) });
      return;
    }
    const { address, document, metadata } = write;
    const { revision } = metadata;
    const before = write.kind === "replace" ? bytesOf(write.version) : undefined;
    const failure =
      checkServerFields(document, "The document") ??
      (before && checkServerFields(before, "The stored document"));
    if (failure) {
      plan.outcomes[index] = { kind: "rejected", failure };
      return;
    }
    if (write.kind === "overwrite") {
      plan.singles.push({ index, write, statement: plan.statements.overwrite({ document, revision }) });
      return;
    }
    const after = toStored(document, this.#field, metadata, before);
    if (after.length > MAX_DOCUMENT_BYTES) {
      const message = `With its ${this.#field} the document is ${after.length} bytes, and MongoDB takes at most 16 MiB`;
      plan.outcomes[index] = { kind: "rejected", failure: tooLarge(message) };
    } else if (!before) {
      plan.singles.push({ index, write, statement: insertStatement(after) });
    } else if (changeBytes({ before, after }) > MAX_CONDITIONAL_BYTES) {
      plan.large.push({ index, write, before, statement: plan.statements.replace({ before, after }, true) });
    } else if (grouping && this.#policy.isFirstTry(revision)) {
      plan.members.push({ index, write, address, revision, before, after });
    } else {
      plan.singles.push({ index, write, statement: plan.statements.replace({ before, after }) });
    }
  }

  async #sendGroups(call: MongoCall, plan: Plan): Promise<void> {
    const left: Single[] = [];
    for (const group of splitBySize(plan.members, changeBytes, MAX_GROUP_BYTES, MAX_GROUP_ITEMS)) {
      const outcomes = group.length < MIN_GROUP ? [] : await replaceGroup(call, group, this.#field);
      group.forEach((member, at) => {
        const outcome = outcomes[at];
        if (outcome) plan.outcomes[member.index] = outcome;
        else
          left.push({ index: member.index, write: member.write, statement: plan.statements.replace(member) });
      });
    }
    await this.#sendSingles(call, plan, left);
  }

  async #sendSingles(call: MongoCall, { outcomes }: Plan, singles: readonly Single[]): Promise<void> {
    if (singles.length === 0) return;
    const verdicts = await bulkWrite(
      call,
      singles.map(({ statement }) => statement),
    );
    const suspects: Single[] = [];
    for (const single of singles) {
      const verdict = verdicts.get(single.statement);
      outcomes[single.index] = outcomeOf(verdict);
      if (verdict?.kind === "duplicate" && single.write.kind === "insert") suspects.push(single);
    }
    // An insert that meets its own document breaks every unique index, and the server names just one of them.
    const loaded = await loadDocuments(
      call,
      suspects.map(({ write }) => write.address),
      this.#field,
    );
    suspects.forEach(({ index }, at) => {
      const outcome = loaded[at];
      if (outcome?.kind === "oversized") outcomes[index] = CONFLICT;
      else if (outcome && outcome.kind !== "loaded") outcomes[index] = outcome;
      else if (outcome?.stored) outcomes[index] = CONFLICT;
    });
  }
}

async function sendLarge(call: MongoCall, { large, outcomes }: Plan): Promise<void> {
  for (const { index, write, before, statement } of large) {
    outcomes[index] = await commitLarge(call, write.address.key, before, statement);
  }
}

function bytesOf(version: Version): Buffer {
  if (typeof version === "string") throw new Error("That version did not come from a MongoDB Store");
  return version;
}
