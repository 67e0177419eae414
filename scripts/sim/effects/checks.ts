import { type Act, ACCOUNTS, DOCUMENTS } from "./acts.js";
import type { Evidence, Root, Run } from "./evidence.js";

/** An act that was carried out, and how it came about. */
interface Deed {
  readonly act: Act;
  readonly run: Run;
  readonly root: Root;
  /** The latest due time of the timers between the root and it, itself included. */
  readonly timedMs: number;
}

/** Holds what was seen to the guarantees of docs/effects.md. It knows nothing of journals, relays or wakes. */
export function* checkEffects(evidence: Evidence): Generator<string> {
  const deeds = new Map<string, Deed>();
  for (const root of evidence.roots) {
    yield* checkRoot(evidence, root);
    yield* follow(evidence, deeds, root, root.act, -Infinity);
  }
  for (const id of evidence.runs.keys())
    if (!deeds.has(id)) yield `${id} was carried out, though nothing that was committed led to it`;
  for (const key of DOCUMENTS) {
    const own = [...evidence.runs.values()].flatMap((run) => (run.key === key && deeds.get(run.id)) || []);
    yield* checkOrder(evidence, key, own);
    yield* checkTimers(evidence, key, own);
  }
  const total = ACCOUNTS.reduce((sum, key) => sum + (evidence.accounts.get(key)?.balance ?? 0), 0);
  if (total !== 0) yield `money was not conserved: the accounts come to ${total}`;
  yield* checkFlushes(evidence, [...deeds.values()]);
}

function* checkRoot({ runs, lettered }: Evidence, { act, via, outcome }: Root): Generator<string> {
  const [ran, isLetter] = [runs.has(act.id), lettered.has(act.id)];
  if (isLetter && (ran || !act.add))
    yield `${act.id} is a dead letter, and ${ran ? "has its event" : "is no overdraft"}`;
  if (outcome === "refused" && ran) yield `${act.id} was refused, and has its event`;
  if (outcome === "taken" && !ran && !isLetter)
    yield `lost event: ${act.id} was taken by ${via}, and has none`;
}

/** Each message of an act that was carried out ends in just one way. */
function* follow(
  evidence: Evidence,
  deeds: Map<string, Deed>,
  root: Root,
  act: Act,
  timedMs: number,
): Generator<string> {
  const { runs, lettered } = evidence;
  const run = runs.get(act.id);
  if (!run) return;
  deeds.set(act.id, { act, run, root, timedMs });
  if (act.fails) yield `${act.id} failed, and has its event`;
  for (const message of act.sends ?? []) {
    const arriving = message.fails ? message.refund : message;
    const arrival = arriving && runs.get(arriving.id);
    if (lettered.has(message.id) === (arriving !== undefined))
      yield `the message ${message.id} ${arriving ? "has a wrong" : "lacks its"} dead letter`;
    else if (arriving && !arrival) yield `lost message: ${arriving.id}, which ${act.id} led to`;
    if (arrival && arrival.timeMs !== run.timeMs) yield `${arrival.id} has not the time of its sender`;
    if (arriving) yield* follow(evidence, deeds, root, arriving, timedMs);
  }
  if (act.sets)
    yield* follow(evidence, deeds, root, act.sets.act, Math.max(timedMs, run.timeMs + act.sets.inMs));
}

function* checkOrder({ runs, accounts }: Evidence, key: string, own: readonly Deed[]): Generator<string> {
  const emitted = own.map(({ act }) => act.id).join(" ");
  const stored = accounts.get(key)?.ids.join(" ") ?? "";
  if (ACCOUNTS.includes(key) && emitted !== stored)
    yield `${key} holds [${stored}], and emitted [${emitted}]`;

  const latest = new Map<string, Run>();
  for (const arrival of own.flatMap(({ act }) => act.sends ?? []).flatMap(({ id }) => runs.get(id) ?? [])) {
    const before = latest.get(arrival.key);
    if (before && before.offset > arrival.offset)
      yield `reordered: ${key} sent ${before.id} to ${arrival.key} before ${arrival.id}`;
    latest.set(arrival.key, arrival);
  }

  let latestStartMs = 0;
  for (const { act, root } of own) {
    if (root.act === act && root.via === "write" && root.endMs < latestStartMs)
      yield `reordered: the event of ${act.id} follows that of an act that was sent after its answer`;
    latestStartMs = Math.max(latestStartMs, root.startMs);
  }
}

/** Plays a document's acts in their order, with a plain map for its timers. */
function* checkTimers(evidence: Evidence, key: string, own: readonly Deed[]): Generator<string> {
  const { skewMs } = evidence;
  const wipes = evidence.wipes.filter((wipe) => wipe.key === key && wipe.outcome !== "refused");
  const timerIds = new Set(own.flatMap(({ act }) => act.sets?.act.id ?? []));
  const pending = new Map<string, { readonly id: string; readonly dueMs: number; readonly by: Deed }>();
  for (const [index, deed] of own.entries()) {
    const { act, run } = deed;
    if (timerIds.has(act.id)) {
      const [name, timer] = [...pending].find(([, { id }]) => id === act.id) ?? [];
      if (name === undefined || !timer)
        return yield `the timer ${act.id} fired after it was cleared or replaced`;
      pending.delete(name);
      const { dueMs, by } = timer;
      if (run.timeMs !== dueMs) yield `the timer ${act.id} has not its due time`;
      if (run.landedMs < dueMs - skewMs) yield `the timer ${act.id} fired ${dueMs - run.landedMs} ms early`;
      const setByMs = by.root.act === by.act && by.root.via === "write" ? by.root.endMs : Infinity;
      if (
        wipes.some(
          ({ startMs, endMs }) => startMs > Math.min(setByMs, by.run.landedMs) && endMs < dueMs - skewMs,
        )
      )
        yield `the timer ${act.id} fired after a Delete`;
      const overtaken = own.slice(index + 1).find((later) => holdsBack(evidence, later, deed, dueMs));
      if (overtaken) yield `the timer ${act.id} fired ahead of its stream time, before ${overtaken.act.id}`;
    }
    if (act.returns === "DELETE") pending.clear();
    if (act.clears) pending.delete(act.clears);
    if (act.sets)
      pending.set(act.sets.name, { id: act.sets.act.id, dueMs: run.timeMs + act.sets.inMs, by: deed });
  }
  for (const { id, by } of pending.values())
    if (!wipes.some(({ endMs }) => endMs >= by.root.startMs)) yield `the timer ${id} never fired`;
}

/** Whether the timer had to wait for that deed: a record from before its due time, or a message which that led to. */
function holdsBack(
  { source, skewMs }: Evidence,
  { act, root, timedMs }: Deed,
  timer: Deed,
  dueMs: number,
): boolean {
  const followsSource = timer.root.via === "source";
  if (timedMs > -Infinity || root.outcome !== "taken") return false;
  if (root.via === "source" && !followsSource) return false;
  // A keyed source's record fires timers itself, and answers only for the records before it.
  if (followsSource && source.keyed && (root.via !== "source" || root.act !== act)) return false;
  return root.endMs < dueMs + (followsSource ? source.latenessMs : 0) - skewMs;
}

function* checkFlushes({ flushes, source, skewMs }: Evidence, deeds: readonly Deed[]): Generator<string> {
  for (const { startMs, endMs, sourceMs } of flushes) {
    const missed = deeds.find(({ root, run, timedMs }) => {
      const streamMs = (root.via === "source" ? sourceMs - source.latenessMs : startMs) - skewMs;
      return root.outcome === "taken" && root.endMs < startMs && timedMs <= streamMs && run.landedMs > endMs;
    });
    if (missed) yield `a deep flush ended before ${missed.act.id}, which ${missed.root.act.id} led to`;
  }
}
