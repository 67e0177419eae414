import { z } from "zod";
import { type ClockReport, outlookOf, reportClocks } from "../actors/effects/outlook.js";
import type { EffectsReport } from "../actors/effects/store-effects.js";
import type { Address } from "../model/address.js";
import { clockOf, type Outgoing, type Timer } from "../model/effects.js";
import { Failure } from "../model/failure.js";
import type { ActorEntry } from "./actor-list.js";
import { inTime } from "./in-time.js";
import { type ServedStore, type Services, storesOf } from "./services.js";
import { failureOrNull, failureShape, timeOrNull, uriShape } from "./shapes.js";

const blocked = {
  blocked_ms: z.int().describe("How long it has been failing, or waiting"),
  blocked_by: failureShape.nullable(),
};

export const relaysShape = z.object({
  stores: z.array(
    z.object({
      store: z.string(),
      pending: z.int().describe("Messages and events that wait in the Store, from all processes"),
      oldest_pending_at: z.string().nullable(),
      stream_times: z.array(
        z.object({
          source: z.string().nullable().describe("Null for the Log's"),
          time: z.string().nullable(),
          next_timer_at: z.string().nullable().describe("No timer that follows it is due earlier"),
          held_by: z.string().nullable(),
        }),
      ),
      failure: failureShape.nullable().describe("Why the stream times could not be read"),
    }),
  ),
  relays: z.array(
    z.object({ store: z.string(), relay: z.int(), state: z.string(), batch: z.int().nullable(), ...blocked }),
  ),
  timers: z.array(
    z.object({ store: z.string(), state: z.string(), waits_for: z.string().nullable(), ...blocked }),
  ),
});

export type RelaysJson = z.output<typeof relaysShape>;

export const outlookShape = z.object({
  timers: z.array(
    z.object({
      name: z.string().nullable().describe("Null for the expiry"),
      at: z.string(),
      program: z.string().nullable(),
      source: z.string().nullable().describe("Whose stream time it waits for, beside the Log's"),
    }),
  ),
  undelivered: z
    .array(z.union([z.object({ to: uriShape, hops: z.int() }), z.object({ output: z.string() })]))
    .describe("The latest of its messages and events that have not left the Store, oldest first"),
  more_undelivered: z.boolean(),
});

/** The relays and timer keepers that run in this process, and how each Store with a Log stands. */
export async function listRelays(
  services: Services,
  store: string | undefined,
): Promise<RelaysJson | Failure> {
  const served = storesOf(services, store);
  if (served instanceof Failure) return served;
  const all = served.flatMap(({ log }) => log?.effects ?? []);
  const { clock } = services.environment;
  const stores = all.map(async (effects) => {
    const clocks = await inTime(clock, () => reportClocks(effects, clock));
    const { pending, oldestPendingMs } = effects.report();
    return {
      store: effects.name,
      pending,
      oldest_pending_at: timeOrNull(oldestPendingMs),
      stream_times: clocks instanceof Failure ? [] : clocks.map(clockJson),
      failure: failureOrNull(clocks instanceof Failure ? clocks : undefined),
    };
  });
  const reports = all.map((effects) => effects.report());
  return {
    stores: await Promise.all(stores),
    relays: reports.flatMap(relaysJson),
    timers: reports.flatMap(timersJson),
  };
}

/** For the list of actors. */
export function effectEntries({ log }: ServedStore, kind: "relay" | "timers"): ActorEntry[] {
  const report = log?.effects?.report();
  const entries = report ? (kind === "relay" ? relaysJson(report) : timersJson(report)) : [];
  return entries.map((entry) => ({ kind, ...entry, last_failure: entry.blocked_by }));
}

/** From the Store, so that it needs no live actor. While that does not answer, `known` are the actor's timers. */
export async function outlookJson(
  services: Services,
  { actor, log }: ServedStore,
  address: Address,
  known: readonly Timer[],
): Promise<z.output<typeof outlookShape>> {
  const effects = log?.effects;
  const read = effects?.inUse
    ? await inTime(services.environment.clock, () => outlookOf(actor, effects, address))
    : undefined;
  const {
    timers = known,
    undelivered = [],
    hasMore = false,
  } = read && !(read instanceof Failure) ? read : {};
  return {
    timers: timers.toSorted((a, b) => a.atMs - b.atMs).map(timerJson),
    undelivered: undelivered.map(itemJson),
    more_undelivered: hasMore,
  };
}

function relaysJson({ store, relays }: EffectsReport): RelaysJson["relays"] {
  return relays.map(({ relay, state, sequence, blockedMs, failure }) => ({
    store,
    relay,
    state,
    batch: sequence ?? null,
    blocked_ms: blockedMs,
    blocked_by: failureOrNull(failure),
  }));
}

function timersJson({ store, timers }: EffectsReport): RelaysJson["timers"] {
  if (!timers) return [];
  const { state, waitsFor = null, blockedMs, failure } = timers;
  return [{ store, state, waits_for: waitsFor, blocked_ms: blockedMs, blocked_by: failureOrNull(failure) }];
}

function clockJson({ clock, timeMs, nextWakeMs, heldBy }: ClockReport) {
  return {
    source: clock || null,
    time: timeOrNull(timeMs),
    next_timer_at: timeOrNull(nextWakeMs),
    held_by: heldBy ?? null,
  };
}

function timerJson(timer: Timer) {
  const { name, atMs, program = null } = timer;
  return { name: name || null, at: new Date(atMs).toISOString(), program, source: clockOf(timer) || null };
}

function itemJson(item: Outgoing) {
  return item[0] === "message" ? { to: item[1], hops: item[2] } : { output: item[1] };
}
