import type { History, Violation } from "./history.js";

/** A key that has had no event counts as absent. */
export function checkFeed(history: Pick<History, "events" | "fedKeys" | "stored">): Violation[] {
  const latest = new Map(history.events.map(({ key, ids }) => [key, ids]));
  return [...new Set([...history.fedKeys, ...latest.keys()])].flatMap((key): Violation[] => {
    const [told, held] = [latest.get(key), history.stored[key]].map((ids) => JSON.stringify(ids ?? null));
    return told === held
      ? []
      : [{ kind: "stale feed", key, detail: `it says ${told}, and the Store ${held}` }];
  });
}
