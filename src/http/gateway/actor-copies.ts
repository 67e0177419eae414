// One address may have an actor in several processes: an engine's for its callers, and a worker's for its records. Each
// keeps the document as it last left it, so only the one that worked last has the present state.

import { ACTOR_ORDERS, type ActorEntry } from "../../service/actor-list.js";

type Copy = Readonly<Record<string, unknown>>;

/** An actor with work in hand says more than an idle one, and of two alike the one that was active later. */
export function moreTelling(a: Copy, b: Copy): boolean {
  const rank = ({ state }: Copy): number => (state === "passive" ? 0 : state === "idle" ? 1 : 2);
  const activeMs = ({ active_at: at }: Copy): number => (typeof at === "string" ? Date.parse(at) : 0);
  return (rank(a) - rank(b) || activeMs(a) - activeMs(b)) > 0;
}

/** One entry for each address: that of its most telling actor, with the counts of all. */
export function joinActors(entries: readonly ActorEntry[]): ActorEntry[] {
  const joined = new Map<unknown, ActorEntry>();
  for (const entry of entries) {
    const key = entry["kind"] === "address" ? entry["uri"] : entry;
    const other = joined.get(key);
    joined.set(key, other ? together(other, entry) : entry);
  }
  return [...joined.values()];
}

function together(a: ActorEntry, b: ActorEntry): ActorEntry {
  const sums = ACTOR_ORDERS.map((count) => [count, (a[count] ?? 0) + (b[count] ?? 0)] as const);
  return { ...(moreTelling(b, a) ? b : a), ...Object.fromEntries(sums) };
}
