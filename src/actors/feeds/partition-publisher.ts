import { parseAddress } from "../../model/address.js";
import { Failure } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import type { FeedBacklog } from "./feed-backlog.js";
import type { FeedRows } from "./feed-rows.js";
import type { FeedTarget, Pending } from "./feed-target.js";
import { UNREAD } from "./feed-view.js";
import { listedKeys, type KeyNotes, type Listing, type PendingChanges } from "./pending-changes.js";
import type { PublisherTenure } from "./publisher-tenure.js";

/** When this many keys fail together the target is probably down, so the pass stops and is tried again. */
const OUTAGE_KEYS = 100;

export interface Refused {
  readonly uri: string;
  readonly failure: Failure;
}

export interface PublisherParts {
  readonly rows: FeedRows;
  readonly pending: PendingChanges;
  readonly backlog: FeedBacklog;
  readonly target: FeedTarget;
  deadLetter(partition: number, refused: readonly Refused[]): Promise<Failure | undefined>;
  onEvents(events: number): void;
}

export interface Pass extends Pick<Listing, "sawYoung" | "empty"> {
  /** The period needs another pass. */
  readonly more: boolean;
  readonly events: number;
  /** Why some keys were left for the next period. */
  readonly trouble: Failure | undefined;
}

type Entry = Pending & KeyNotes & { readonly segment: string };

/** Lists a partition's rows, publishes their keys, and only then removes the rows. After a failure they all stay. */
export async function publishPartition(
  tenure: PublisherTenure,
  parts: PublisherParts,
  beganAtMs: number,
): Promise<Pass | Failure> {
  const { rows, pending, target } = parts;
  const taken = await tenure.take();
  const listing = taken instanceof Failure ? taken : await pending.list(tenure.partition, beganAtMs);
  if (listing instanceof Failure) return listing;
  if (listing.cutBy === "rows") {
    // Publishing now would give a hot key an event in every pass. Its rows become one, which is listed first.
    const merged = await replaceRows(listing, [...listing.keys], parts, 0);
    return merged instanceof Failure
      ? merged
      : { events: 0, trouble: undefined, more: true, sawYoung: false, empty: false };
  }

  const later: [string, KeyNotes][] = [];
  let trouble = listing.unreadable;
  let events = 0;
  let chunk: Entry[] = [];
  const deliver = async (): Promise<Failure | undefined> => {
    const entries = chunk;
    chunk = [];
    const delivery = await target.deliver(entries, tenure);
    if (delivery instanceof Failure) return delivery;
    events += delivery.events;
    parts.onEvents(delivery.events);
    const { failures } = delivery;
    invariant(failures.length === entries.length, "a key's row is removed only after a verdict on the key");
    if (entries.length >= OUTAGE_KEYS && failures.every((failure) => failure?.retryable)) return failures[0];
    const refused: Refused[] = [];
    for (const [index, entry] of entries.entries()) {
      const failure = failures[index];
      if (failure === UNREAD) {
        chunk.push(entry);
      } else if (failure?.retryable) {
        trouble = new Failure(failure.code, `${entry.address.uri}: ${failure.message}`, true);
        later.push([entry.segment, entry]);
      } else if (failure) {
        refused.push({ uri: entry.address.uri, failure });
      }
    }
    return refused.length > 0 ? parts.deadLetter(tenure.partition, refused) : undefined;
  };

  for (const [segment, notes] of listing.keys) {
    const address = parseAddress(rows.uriOf(segment));
    if (address instanceof Failure) trouble = address;
    // A process that knew another count of partitions listed it here. It moves to a row of its own partition.
    else if (rows.partitionOf(segment) !== tenure.partition) later.push([segment, notes]);
    else chunk.push({ ...notes, segment, address });
    const failure = chunk.length >= target.chunkKeys ? await deliver() : undefined;
    if (failure) return failure;
  }
  while (chunk.length > 0) {
    const failure = await deliver();
    if (failure) return failure;
  }

  const left = await replaceRows(listing, later, parts);
  if (left instanceof Failure) return left;
  if (events > 0) await tenure.notePublished();
  return {
    events,
    trouble,
    more: listing.cutBy !== undefined && left < listing.changes,
    sawYoung: listing.sawYoung,
    empty: listing.empty,
  };
}

/** Lists the keys that are left in new rows, and then removes the old ones. Gives how many changes are left. */
async function replaceRows(
  listing: Listing,
  left: readonly [string, KeyNotes][],
  { rows, backlog }: PublisherParts,
  atMs?: number,
): Promise<number | Failure> {
  const listed = (quiet: boolean) =>
    left.flatMap(([segment, notes]) => (notes.quiet === quiet ? listedKeys(segment, notes) : []));
  const planned = [...rows.plan(listed(false), {}, atMs), ...rows.plan(listed(true), { quiet: true }, atMs)];
  const failure = await rows.replace(listing.removals, planned);
  if (failure) return failure;
  listing.done();
  const changes = planned.reduce((sum, { content }) => sum + content.keys.length, 0);
  if (listing.keys.size > 0) backlog.add(changes - listing.changes);
  return changes;
}
