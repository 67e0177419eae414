// What can follow from a write once it is resolved: a dead letter, messages, timers and a feed's event.

import { type Letter, positionText } from "../../actors/dead-letters/dead-letter-reader.js";
import { type ClockReport, outlookOf, reportClocks } from "../../actors/effects/outlook.js";
import type { StoreEffects } from "../../actors/effects/store-effects.js";
import type { Feed } from "../../actors/feeds/feed.js";
import type { StoreLog } from "../../actors/log/store-log.js";
import type { StoreActor } from "../../actors/store/store-actor.js";
import { type Address, SCHEME } from "../../model/address.js";
import { clockOf, LOG_CLOCK, type Outgoing, type Timer } from "../../model/effects.js";
import type { Clock } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import { partitionOf } from "../../model/records/partitioner.js";
import { counted, type Finding } from "./findings.js";

const MAX_SHOWN = 10;

/** Adds them as it finds them, so that a search which runs out of time still tells what it found. */
export async function findLetters(
  log: StoreLog,
  wanted: (letter: Letter) => boolean,
  found: Finding[],
  signal: AbortSignal,
): Promise<Failure | undefined> {
  let count = 0;
  for await (const step of log.deadLetters.walk({}, undefined)) {
    if (step instanceof Failure) return step;
    if (signal.aborted || count === MAX_SHOWN) break;
    if (!step.letter || !wanted(step.letter)) continue;
    found.push(ofLetter(log.name, step.letter));
    count++;
  }
  return undefined;
}

function ofLetter(store: string, { position, status, note }: Letter): Finding {
  const name = positionText(position);
  const what = `The dead letter ${name}, from ${note.origin} ${note.name}, is ${status}. ${note.message}`;
  if (status !== "open")
    return { at: "dead_letter", name, status: status === "replaying" ? "moving" : "done", what };
  const mayHoldProgram = note.origin === "log" && !note.sender && note.message.startsWith("Lua program");
  const caveat = mayHoldProgram
    ? "An accepted Merge keeps its program, so if that is at fault, mend it and send the write again. Otherwise mend"
    : "Mend";
  const advice = `${caveat} the cause, then: sluice dlq replay ${store} ${name}. To give it up: sluice dlq dismiss ${store} ${name}`;
  return { at: "dead_letter", name, status: "failed", what, advice };
}

export async function inEffects(
  actor: StoreActor,
  effects: StoreEffects | undefined,
  address: Address,
  clock: Clock,
): Promise<Finding[] | Failure> {
  if (!effects?.inUse) return [];
  const outlook = await outlookOf(actor, effects, address);
  if (outlook instanceof Failure) return outlook;
  const nowMs = clock.nowMs();
  const timers = outlook.timers.toSorted((a, b) => a.atMs - b.atMs).slice(0, MAX_SHOWN);
  const clocks = timers.some(({ atMs }) => atMs <= nowMs) ? await reportClocks(effects, clock) : [];
  if (clocks instanceof Failure) return clocks;
  return [
    ...atRelay(effects, address, outlook.undelivered),
    ...timers.map((timer) => ofTimer(timer, clocks, nowMs)),
  ];
}

function atRelay(effects: StoreEffects, { uri }: Address, items: readonly Outgoing[]): Finding[] {
  const [first] = items;
  if (!first) return [];
  const index = partitionOf(uri, effects.layout.known?.relays ?? 1);
  const relay = effects.report().relays.find((each) => each.relay === index);
  const place = { at: "relay", name: String(index) } as const;
  const what = `Relay ${index} has yet to pass on ${items.length} of its messages and events, the first for ${first[1]}.`;
  if (!relay)
    return [{ ...place, status: "unknown", what, advice: "Check that a worker runs: sluice relay list" }];
  if (!relay.failure) return [{ ...place, status: "moving", what }];
  const advice = "Mend the cause. The relay tries again by itself, and `sluice relay list` follows it.";
  return [{ ...place, status: "held", what: `${what} ${relay.failure.message}`, advice }];
}

function ofTimer(timer: Timer, clocks: readonly ClockReport[], nowMs: number): Finding {
  const place = { at: "timer", name: timer.name } as const;
  const due = `${timer.name ? `The timer ${timer.name}` : "Its expiry"} is set for ${new Date(timer.atMs).toISOString()}.`;
  if (timer.atMs > nowMs) return { ...place, status: "scheduled", what: due };
  const behind = [clockOf(timer), LOG_CLOCK]
    .map((name) => clocks.find(({ clock }) => clock === name))
    .find((report) => report?.heldBy && (report.timeMs ?? -Infinity) < timer.atMs);
  if (!behind)
    return { ...place, status: "moving", what: `${due} It fires once stream time has reached that.` };
  const stands =
    behind.timeMs === undefined ? "has not begun" : `stands at ${new Date(behind.timeMs).toISOString()}`;
  return {
    ...place,
    status: "held",
    what: `${due} It waits for the stream time of ${behind.clock || "the Log"}, which ${stands}: ${behind.heldBy}.`,
    advice: "Timers follow the stream, not the wall. `sluice relay list` and `sluice source list` follow it.",
  };
}

/** A feed's backlog is known by its size, and not by key. */
export function inFeed(feed: Feed, { store, path }: Address): Finding[] {
  const report = feed.report();
  const { name, backlog, blockedBy, pausedAtMs } = report;
  const reads = report.store === store && report.path === path;
  if (backlog === 0 || !(reads || report.to === `${SCHEME}${store}/${path}`)) return [];
  const place = { at: "feed", name } as const;
  const what = `The feed ${name}, which ${reads ? "follows" : "fills"} its path, has ${counted(backlog, "change")} to publish.`;
  if (pausedAtMs !== undefined)
    return [
      { ...place, status: "held", what: `${what} It is paused.`, advice: `sluice feed resume ${name}` },
    ];
  if (!blockedBy) return [{ ...place, status: "moving", what }];
  const advice = "Mend the cause. The feed tries again by itself, and `sluice feed list` follows it.";
  return [{ ...place, status: "held", what: `${what} ${blockedBy.message}`, advice }];
}
