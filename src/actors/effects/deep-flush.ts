import { Failure } from "../../model/failure.js";
import { type Aim, sweep } from "../timers/sweep.js";
import type { Vigil } from "../topics/vigil.js";
import { settle } from "./settle.js";
import type { StoreEffects } from "./store-effects.js";

/**
 * Another sweep may fire a timer, and file the wake that this leads to, behind one of the flush's looks. And a timer that
 * cannot send may still become a dead letter. So one pass that finds nothing due is confirmed by another.
 */
const QUIET_PASSES = 2;

/**
 * Waits for the Store's sources as far as they reach now, for its Log, for the timers that are due by the stream times
 * which that gives, and for all that these send in turn. It fires those timers itself, so that it need not wait for the
 * process that keeps them. Gives the Stores that it has reached, or false when the vigil has ended.
 */
export async function flushDeeply(
  origin: StoreEffects,
  vigil: Vigil,
  sources = origin.sources,
): Promise<StoreEffects[] | false> {
  const wallMs = vigil.clock.nowMs();
  const topics = sources.map(({ name, view }) => [`the source ${name}`, view] as const);
  if (!(await vigil.untilConsumed([...topics, [`the Log of Store ${origin.name}`, origin.logView]])))
    return false;
  // Each stream time is read once, or a source that goes on would keep giving the flush more timers.
  const aims = new Map<StoreEffects, Map<string, Aim>>();
  for (let stores = [origin], quietPasses = 0; ;) {
    const reached = await settle(stores, (name) => origin.network.of(name), vigil);
    if (!reached) return false;
    stores = reached;
    let woke = false;
    for (const store of stores) {
      const own = aims.get(store) ?? new Map<string, Aim>();
      aims.set(store, own);
      const swept = await vigil.until(`the timers of Store ${store.name}`, () =>
        sweepDue(store, wallMs, own, vigil),
      );
      if (!swept) return false;
      woke ||= swept.woke;
    }
    quietPasses = woke ? 0 : quietPasses + 1;
    if (quietPasses === QUIET_PASSES) return !vigil.signal.aborted && stores;
  }
}

async function sweepDue(
  store: StoreEffects,
  wallMs: number,
  aims: Map<string, Aim>,
  vigil: Vigil,
): Promise<{ woke: boolean } | Failure> {
  const layout = await store.layout.read();
  if (!layout || layout instanceof Failure) return layout ?? { woke: false };
  const heads = await store.wakes.heads();
  if (heads instanceof Failure) return heads;
  const clocks = new Map(heads.filter(({ atMs }) => atMs <= wallMs).map(({ clock, atMs }) => [clock, atMs]));
  const woke = await sweep(store.sweepParts(layout), { clocks, wallMs, aims }, vigil);
  return woke instanceof Failure ? woke : { woke };
}
