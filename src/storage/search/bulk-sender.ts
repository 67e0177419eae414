import { tooLarge, unavailable } from "../../model/failure.js";
import { splitBySize } from "../size-split.js";
import { type CommitOutcome, CONFLICT } from "../store.js";
import { bodyOf, type BulkItem, type Frame, framesOf } from "./bulk-frames.js";
import { parseJson } from "./json-spans.js";
import type { SearchCluster } from "./search-cluster.js";
import type { Reply } from "./search-endpoint.js";
import {
  classifyReply,
  classifyWrite,
  garbled,
  notNow,
  rejected,
  type ServerError,
  type Suspect,
  untilChanged,
} from "./search-failures.js";
import { indexUrl, PROBE_ID } from "./search-names.js";
import { hasPosition, type Position, routedBy, routingOf, termOf, versionOf } from "./search-version.js";
import { ShardTerms, type Terms } from "./shard-terms.js";

export interface BulkTarget {
  /** What the request names. */
  readonly name: string;
  /** Where the writes must land. */
  readonly index: string;
  readonly uuid: string;
  readonly shards?: number;
  /** Further parameters, each after an `&`. */
  readonly query?: string;
  /** Sends a bulk that waits for a refresh. */
  readonly visibly?: ((send: (waitMs: number) => Promise<Reply>) => Promise<Reply>) | undefined;
}

export type BulkOutcome = CommitOutcome | Suspect;

interface ItemReply extends Position {
  readonly _index?: string;
  readonly _id?: string;
  readonly status?: number;
  readonly result?: string;
  readonly error?: ServerError;
}

/** What `ItemReply` needs, and a refusal of the whole bulk. Parsing the rest would be wasted. */
const ITEM_FIELDS = ["_index", "_id", "status", "result", "error", "_seq_no", "_primary_term"];
const REPLY_FILTER = `filter_path=error,status,${ITEM_FIELDS.map((field) => `items.*.${field}`).join()}`;

type BulkReply = { items?: (Partial<Record<BulkItem["action"], ItemReply>> | null)[] } | null | undefined;

const COMMITTED: CommitOutcome = { kind: "committed" };
const REFUSES_ALL = notNow(
  unavailable(
    "the search cluster answered 413, and took no smaller request either: check the proxy in front of it",
  ),
);
const PERHAPS_RETRIED: CommitOutcome = {
  kind: "unknown",
  failure: unavailable(
    "the shard may have changed its primary during the write, so its conflict proves nothing",
  ),
};

/** Sends items as bulks that the cluster can take, and gives each its outcome. Only a 413 is ever sent again. */
export class BulkSender {
  readonly #cluster: SearchCluster;
  readonly #terms = new ShardTerms();
  #maxBytes: number;

  constructor(cluster: SearchCluster, maxBytes: number) {
    this.#cluster = cluster;
    this.#maxBytes = maxBytes;
  }

  /** An entry that is already an outcome keeps its place among the results. */
  async send(target: BulkTarget, entries: readonly (BulkItem | CommitOutcome)[]): Promise<BulkOutcome[]> {
    const frames = framesOf(entries.filter((entry) => "action" in entry));
    const outcomes = await this.#sendInParts(target, frames);
    if (outcomes.length === entries.length) return outcomes;
    let next = 0;
    return entries.map((entry) => ("action" in entry ? (outcomes[next++] as BulkOutcome) : entry));
  }

  async #sendInParts(target: BulkTarget, frames: readonly Frame[]): Promise<BulkOutcome[]> {
    const bulks = splitBySize(frames, bytesOf, this.#maxBytes, Infinity);
    const parts = await Promise.all(bulks.map((bulk) => this.#sendOne(target, bulk)));
    return parts.length === 1 ? (parts[0] as BulkOutcome[]) : parts.flat();
  }

  async #sendOne(target: BulkTarget, frames: readonly Frame[], limitProven = false): Promise<BulkOutcome[]> {
    const body = bodyOf(frames);
    const termsBefore = this.#terms.of(target.uuid);
    const reply = await this.#post(target, body);
    if (reply.kind === "answered" && reply.status === 200)
      return this.#outcomesOf(target, frames, repliesOf(frames, reply.body), termsBefore);
    if (reply.kind !== "answered" || reply.status !== 413) {
      const outcome = classifyReply(reply);
      return frames.map(() => outcome);
    }
    if (!limitProven && !(await this.#takesLessThan(target, body.length)))
      return frames.map(() => REFUSES_ALL);
    if (frames.length === 1) {
      // The refusals may have ended just before the smaller request, so only one that comes after it is final.
      if (!limitProven) return this.#sendOne(target, frames, true);
      const message = `the document takes ${body.length} bytes, over the search cluster's limit for a request (413): see http.max_content_length`;
      return [rejected(tooLarge(message))];
    }
    // Later bulks start small enough. This never falls below half of the cluster's real limit.
    const bytes = frames.reduce((total, frame) => total + bytesOf(frame), 0);
    this.#maxBytes = Math.min(this.#maxBytes, bytes >> 1);
    return this.#sendInParts(target, frames);
  }

  /** A broken proxy can answer 413 to everything. That says something about size only if a smaller bulk gets through. */
  async #takesLessThan(target: BulkTarget, bytes: number): Promise<boolean> {
    const least = bodyOf(framesOf([{ action: "delete", id: PROBE_ID, condition: "" }]));
    if (least.length >= bytes) return false;
    const reply = await this.#post({ ...target, visibly: undefined }, least);
    return reply.kind === "answered" && reply.status === 200;
  }

  /**
   * When a shard loses its primary, the cluster itself sends the bulk again, and a write that had landed then
   * conflicts with itself. So a conflict counts only if its shard is still in a term that it had before the bulk.
   */
  async #outcomesOf(
    target: BulkTarget,
    frames: readonly Frame[],
    replies: readonly (ItemReply | undefined)[],
    termsBefore: Terms,
  ): Promise<BulkOutcome[]> {
    const outcomes = frames.map(({ item }, n) => outcomeOf(target, item, replies[n]));
    const onlyTerm =
      target.shards === 1 ? replies.find((reply) => reply?._primary_term)?._primary_term : undefined;
    if (onlyTerm) this.#terms.note(target.uuid, "0", onlyTerm);

    const conflicts: { item: BulkItem; n: number; shard: string }[] = [];
    frames.forEach(({ item }, n) => {
      const shard = outcomes[n]?.kind === "conflict" ? replies[n]?.error?.shard : undefined;
      if (shard !== undefined && item.id !== PROBE_ID) conflicts.push({ item, n, shard });
    });
    if (conflicts.length === 0) return outcomes;
    const terms = onlyTerm
      ? new Map([["0", onlyTerm]])
      : await this.#askTerms(target, new Map(conflicts.map(({ shard, item }) => [shard, item])));
    for (const { item, n, shard } of conflicts) {
      const before = Math.max(termOf(item.condition), termsBefore.get(shard) ?? 1);
      if ((terms.get(shard) ?? Infinity) > before) outcomes[n] = PERHAPS_RETRIED;
    }
    return outcomes;
  }

  /** Deletes an `_id` that never exists, on the shard of each item. Nothing else tells a term with no privilege. */
  async #askTerms(target: BulkTarget, itemsByShard: ReadonlyMap<string, BulkItem>): Promise<Terms> {
    const probes = framesOf(
      [...itemsByShard.values()].map(({ id, condition }) => ({
        action: "delete",
        id: PROBE_ID,
        condition: routedBy(routingOf(condition) ?? id),
      })),
    );
    const reply = await this.#post({ ...target, visibly: undefined }, bodyOf(probes));
    const replies = reply.kind === "answered" && reply.status === 200 ? repliesOf(probes, reply.body) : [];
    const terms = new Map<string, number>();
    [...itemsByShard.keys()].forEach((shard, n) => {
      const term = replies[n]?._primary_term;
      if (!term) return;
      terms.set(shard, term);
      this.#terms.note(target.uuid, shard, term);
    });
    return terms;
  }

  #post({ name, query = "", visibly }: BulkTarget, body: Buffer): Promise<Reply> {
    // The cluster gives up on a missing primary before we give up on the cluster, so it can tell us why.
    const common = `timeout=${Math.ceil(this.#cluster.requestTimeoutMs / 2)}ms&${REPLY_FILTER}${query}`;
    const request = {
      method: "POST",
      path: indexUrl(name, "/_bulk"),
      body,
      ndjson: true,
      repeatable: false,
    } as const;
    if (!visibly) return this.#cluster.send({ ...request, query: common });
    return visibly((extraTimeMs) =>
      this.#cluster.send({ ...request, query: `${common}&refresh=wait_for`, extraTimeMs }),
    );
  }
}

const bytesOf = ({ start, end }: Frame): number => end - start;

function repliesOf(frames: readonly Frame[], body: Buffer): (ItemReply | undefined)[] {
  const replies = (parseJson(body) as BulkReply)?.items;
  const aligned = Array.isArray(replies) && replies.length === frames.length;
  return aligned ? frames.map(({ item }, n) => replies[n]?.[item.action]) : [];
}

function outcomeOf(target: BulkTarget, item: BulkItem, reply: ItemReply | undefined): BulkOutcome {
  if (reply?._id !== item.id || typeof reply.status !== "number")
    return { kind: "unknown", failure: garbled() };
  if (reply.error) {
    const gone = item.action === "delete" && reply.error.type === "index_not_found_exception";
    if (gone) return item.condition === "" ? COMMITTED : CONFLICT;
    return classifyWrite(target.name, reply.status, reply.error);
  }
  if (reply.result === "noop") {
    return untilChanged(`an ingest pipeline of the index "${target.index}" dropped the document`);
  }
  if (reply._index !== target.index || !hasPosition(reply)) return { kind: "unknown", failure: garbled() };
  if (item.action === "delete") return COMMITTED;
  return { kind: "committed", version: versionOf(target.uuid, reply, routingOf(item.condition)) };
}
