/** @import { Pipeline, StoreActor } from "../http/console/answers.js" */

/** Over a longer gap, such as a hidden tab's, a mean would pass for the present rate. */
export const MAX_GAP_MS = 12_000;

/**
 * Operations and commits a second between two samples. Each process is compared with itself, so one that joins, leaves
 * or restarts makes no spike.
 * @param {readonly StoreActor[]} before
 * @param {readonly StoreActor[]} after
 * @param {number} elapsedMs
 * @returns {{ operations: number, commits: number } | undefined}
 */
export function ratesBetween(before, after, elapsedMs) {
  const steps = after.flatMap((now) => {
    const then = before.find(({ store, process }) => store === now.store && process === now.process);
    if (!then || now.operations < then.operations || now.commits < then.commits) return [];
    return { operations: now.operations - then.operations, commits: now.commits - then.commits };
  });
  if (steps.length === 0 || elapsedMs <= 0 || elapsedMs > MAX_GAP_MS) return undefined;
  const perSecond = (/** @type {"operations" | "commits"} */ counter) =>
    (steps.reduce((sum, step) => sum + step[counter], 0) * 1000) / elapsedMs;
  return { operations: perSecond("operations"), commits: perSecond("commits") };
}

/**
 * By node, how fast its total rose between two answers. A total is a sum over processes, so it gives no rate where it
 * fell, or when other processes answered.
 * @param {Pipeline | undefined} before
 * @param {Pipeline | undefined} after
 * @param {number} elapsedMs
 * @returns {Map<string, number>}
 */
export function nodeRates(before, after, elapsedMs) {
  const missing = (/** @type {Pipeline} */ { unreachable = [] }) =>
    unreachable.map(({ process }) => process).join();
  if (!before || !after || missing(before) !== missing(after) || elapsedMs <= 0 || elapsedMs > MAX_GAP_MS)
    return new Map();
  const totals = new Map(before.nodes.map(({ id, total }) => [id, total]));
  return new Map(
    after.nodes.flatMap(({ id, total }) => {
      const then = totals.get(id) ?? Infinity;
      return total === null || total < then ? [] : [[id, ((total - then) * 1000) / elapsedMs]];
    }),
  );
}
