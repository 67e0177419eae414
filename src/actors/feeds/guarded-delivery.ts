import { keySegment } from "../../model/address.js";
import type { Failure } from "../../model/failure.js";
import { rowWrite, writeFeedRows, type FeedRows } from "./feed-rows.js";
import type { Delivery, Pending } from "./feed-target.js";

/**
 * Delivers keys to another Store under an open row. An insert has no version to be held to, so one that is given up,
 * or outlives its process, can land after the copy has been deleted. The row has such a key copied again once its
 * grace has passed.
 */
export async function deliverGuarded(
  rows: FeedRows,
  keys: readonly Pending[],
  deliver: () => Promise<Delivery>,
): Promise<Delivery | Failure> {
  const segments = keys.map(({ address }) => keySegment(address.key));
  const guards = rows.plan(segments, { open: true });
  const unguarded = await writeFeedRows(rows.rows, guards.map(rowWrite));
  if (unguarded) return unguarded;
  const delivery = await deliver();
  const doubtful = segments.filter((_, index) => delivery.failures[index]?.outcomeUnknown);
  const removals = guards.map(({ key }) => ({ key, value: undefined, expect: "any" as const }));
  return (await rows.add(doubtful, { open: true })) ?? (await writeFeedRows(rows.rows, removals)) ?? delivery;
}
