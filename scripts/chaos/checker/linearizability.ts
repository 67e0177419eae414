// A search for one order of a document's steps that a single list would have answered in the same way (Wing and
// Gong, with Lowe's cache of states). Ids are unique, so a list that was seen is named by its last id, and all the
// lists that nobody saw behave alike. That keeps the search small.
import type { Report } from "./check-log.js";
import { precedes, type Step } from "./step.js";

const MAX_STATES = 1_000_000;

const ABSENT = "(no document)";
const EMPTY = "(an empty list)";
const UNSEEN = "(a list that nobody saw)";

/** For each id that was seen, the id before it, or ABSENT where it came first. */
type Links = ReadonlyMap<string, string>;

interface Point {
  /** A bit for each step that has taken effect. */
  readonly done: bigint;
  readonly state: string;
  /** How many of the doubtful Deletes, and of the doubtful writes that nobody saw, are used up. */
  readonly deletes: number;
  readonly writes: number;
}

export function checkLinearizable(all: readonly Step[], report: Report, maxStates = MAX_STATES): void {
  const links = linksOf(all, report);
  if (!links) return;
  const isCertain = (step: Step) => step.outcome !== "unknown" || links.has(step.id);
  const possible = all.filter(({ outcome, action }) => outcome !== "refused" && action !== "poison");
  const steps = possible.filter(isCertain);
  // A doubtful step has no end, so of two alike the earlier can do all that the later can.
  const doubtful = possible.filter((step) => !isCertain(step)).sort((a, b) => a.startMs - b.startMs);
  const deletes = doubtful.filter(({ action }) => action === "delete");
  // An unseen write explains nothing, unless it is that a document existed.
  const writes = doubtful.filter(({ action }) => ["append", "upsert", "create"].includes(action));

  const bits = steps.map((_, index) => 1n << BigInt(index));
  const maskOf = (test: (step: Step) => boolean) =>
    steps.reduce((mask, step, index) => (test(step) ? mask | bits[index]! : mask), 0n);
  const needs = new Map(possible.map((step) => [step, maskOf((other) => precedes(other, step))]));
  const isReady = (step: Step | undefined, done: bigint) => step && (needs.get(step)! & ~done) === 0n;

  function successors(point: Point): Point[] {
    const next: Point[] = [];
    if (point.state === ABSENT && isReady(writes[point.writes], point.done))
      next.push({ ...point, state: UNSEEN, writes: point.writes + 1 });
    if (point.state !== ABSENT && isReady(deletes[point.deletes], point.done))
      next.push({ ...point, state: ABSENT, deletes: point.deletes + 1 });
    for (const [index, step] of steps.entries()) {
      const done = point.done | bits[index]!;
      const state = done !== point.done && isReady(step, point.done) && apply(step, point.state, links!);
      if (!state) continue;
      // A step that changes nothing is never better taken later.
      if (step.action === "read" || step.outcome === "unmet") return [{ ...point, done }];
      next.push({ ...point, done, state });
    }
    return next;
  }

  const whole = maskOf(() => true);
  const visited = new Set<string>();
  const stack: Point[] = [{ done: 0n, state: ABSENT, deletes: 0, writes: 0 }];
  let reached = 0n;
  for (let point; (point = stack.pop());) {
    if (point.done === whole) return;
    const name = `${point.done.toString(32)} ${point.state} ${point.deletes} ${point.writes}`;
    if (visited.has(name)) continue;
    if (visited.add(name).size > maxStates)
      return report("undecided", `no order found in ${maxStates} states`);
    reached |= point.done;
    stack.push(...successors(point));
  }
  const stuck = steps
    .filter((_, index) => (reached & bits[index]!) === 0n)
    .sort((a, b) => a.endMs - b.endMs)[0];
  report(
    "non-linearizable",
    `no order explains ${stuck ? `the ${stuck.action} ${stuck.id}` : "all its calls"}`,
  );
}

/** The state after the step, or undefined where the step could not have answered as it did. */
function apply(step: Step, state: string, links: Links): string | undefined {
  const { id, action, outcome, seen } = step;
  const isMet = action === "create" ? state === ABSENT : action !== "replace" || state !== ABSENT;
  if (outcome === "unmet") return isMet ? undefined : state;
  if (!isMet) return undefined;

  let next = state;
  if (action === "delete") next = ABSENT;
  else if (action !== "read") {
    if (links.has(id) && links.get(id) !== (action === "append" ? state : ABSENT)) return undefined;
    next = links.has(id) ? id : UNSEEN;
  }
  return seen === undefined || next === (seen ? (seen.at(-1) ?? EMPTY) : ABSENT) ? next : undefined;
}

function linksOf(steps: readonly Step[], report: Report): Links | undefined {
  const links = new Map<string, string>();
  for (const { seen } of steps) {
    for (const [index, id] of (seen ?? []).entries()) {
      const before = seen![index - 1] ?? ABSENT;
      const known = links.get(id) ?? before;
      if (known !== before)
        return void report("non-linearizable", `${id} followed both ${known} and ${before}`);
      links.set(id, before);
    }
  }
  return links;
}
