import { setTimeout as delay } from "node:timers/promises";
import type { SeededRandom } from "../../test/fakes/seeded-random.js";

export interface Fault {
  readonly kind: string;
  /** Faults of one lane take turns, so that a majority and a process of each role stay up. Lanes overlap. */
  readonly lane: "engines" | "workers" | "network" | "servers";
  /** Resolves once it has struck and all is healed. It throws where it could not strike. */
  inject(random: SeededRandom): Promise<void>;
}

interface Freezable {
  signal(signal: NodeJS.Signals): void;
}

export async function whileFrozen(victims: readonly Freezable[], act: () => Promise<unknown>): Promise<void> {
  for (const victim of victims) victim.signal("SIGSTOP");
  try {
    await act();
  } finally {
    for (const victim of victims) victim.signal("SIGCONT");
  }
}

/** Kills a leader while its followers are frozen, so that it dies with writes that it has not acknowledged. */
export function killMidWrite(
  leader: { kill(): Promise<unknown> },
  followers: readonly Freezable[],
  random: SeededRandom,
): Promise<void> {
  return whileFrozen(followers, async () => {
    await delay(random.between(100, 500));
    await leader.kill();
  });
}
