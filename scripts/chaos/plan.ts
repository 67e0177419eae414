import { setTimeout as delay } from "node:timers/promises";
import { SeededRandom } from "../../test/fakes/seeded-random.js";
import type { Fault } from "./fault.js";

/** The load runs undisturbed by anything new for this long between two faults. */
const GAP_MS = [500, 2000] as const;

export interface PlannedFault {
  readonly fault: Fault;
  readonly gapMs: number;
  readonly seed: number;
}

export interface Strike {
  readonly kind: string;
  readonly startMs: number;
  endMs?: number;
}

export const nextSeed = (random: SeededRandom): number => random.between(0, 2 ** 31 - 1);

/** Deals rounds of all the faults, each in a new order, so that even a short run has every kind. */
export function planFaults(faults: readonly Fault[], count: number, random: SeededRandom): PlannedFault[] {
  const plan: PlannedFault[] = [];
  const round: Fault[] = [];
  while (plan.length < count) {
    if (round.length === 0) round.push(...faults);
    const fault = round.splice(random.between(0, round.length - 1), 1)[0]!;
    plan.push({ fault, gapMs: random.between(...GAP_MS), seed: nextSeed(random) });
  }
  return plan;
}

/** Starts the faults in order, each once its lane is free. Resolves, or throws, when none is under way. */
export async function carryOut(
  plan: readonly PlannedFault[],
  onStrike: (strike: Strike) => void,
): Promise<void> {
  const lanes = new Map<Fault["lane"], Promise<unknown>>();
  const errors: unknown[] = [];
  for (const { fault, gapMs, seed } of plan) {
    await lanes.get(fault.lane);
    await delay(gapMs);
    if (errors.length > 0) break;
    const strike: Strike = { kind: fault.kind, startMs: performance.now() };
    onStrike(strike);
    const healed = fault.inject(new SeededRandom(seed)).then(
      () => (strike.endMs = performance.now()),
      (error) => errors.push(error),
    );
    lanes.set(fault.lane, healed);
  }
  await Promise.all(lanes.values());
  if (errors.length > 0) throw errors[0];
}
