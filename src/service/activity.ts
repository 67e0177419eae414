import type { Services } from "./services.js";

/** What a process has done since it was last asked. */
export interface Activity {
  /** The share of that time for which its event loop was not idle. */
  readonly busyShare: number;
  /** Folded by each of its busiest address actors. */
  readonly operations: readonly (readonly [uri: string, count: number])[];
}

const ADDRESSES_OF_A_STORE = 64;

/** It reads what actors count anyway, so no operation pays for it. */
export function activityMeter({ stores }: Pick<Services, "stores">): () => Activity {
  let loop = performance.eventLoopUtilization();
  const meters = [...stores.values()].map(({ actor }) => {
    let totals = new Map<string, number>();
    /** The most that an actor can have had which missed the last list. */
    let unlisted = 0;
    return (): Activity["operations"] => {
      const busiest = actor.busiest("operations", ADDRESSES_OF_A_STORE);
      const counts = busiest.map(({ uri, operations }) => {
        const before = totals.get(uri) ?? unlisted;
        return [uri, operations - before] as const;
      });
      totals = new Map(busiest.map(({ uri, operations }) => [uri, operations]));
      unlisted = busiest[ADDRESSES_OF_A_STORE - 1]?.operations ?? 0;
      return counts.filter(([, count]) => count > 0);
    };
  });
  return () => {
    const before = loop;
    loop = performance.eventLoopUtilization();
    const busyShare = performance.eventLoopUtilization(loop, before).utilization;
    return { busyShare, operations: meters.flatMap((meter) => meter()) };
  };
}
