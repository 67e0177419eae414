import type { Act } from "./acts.js";

// What the checks of effects go by. All times are on the world's wall clock.

/** An act that a client or a producer handed over. */
export interface Root {
  readonly act: Act;
  readonly via: "write" | "log" | "source";
  /** `taken` is applied for a write, and else on its topic. */
  readonly outcome: "taken" | "refused" | "unknown";
  readonly startMs: number;
  readonly endMs: number;
}

/** A plain Delete, which clears timers and emits nothing. */
export type Wipe = Pick<Root, "outcome" | "startMs" | "endMs"> & { readonly key: string };

/** A deep flush that has ended. */
export interface Flush {
  readonly startMs: number;
  readonly endMs: number;
  /** The least, over the source's partitions, of the latest record's time at the start. */
  readonly sourceMs: number;
}

/** The first copy of an event: that act was carried out. */
export interface Run {
  readonly id: string;
  readonly key: string;
  /** `ctx.time`. */
  readonly timeMs: number;
  readonly landedMs: number;
  /** Its place in its partition. */
  readonly offset: number;
}

export interface Evidence {
  readonly roots: readonly Root[];
  readonly wipes: readonly Wipe[];
  readonly flushes: readonly Flush[];
  /** By the act's id, in each partition's order. */
  readonly runs: ReadonlyMap<string, Run>;
  /** The ids of the acts that are dead letters. */
  readonly lettered: ReadonlySet<string>;
  readonly accounts: ReadonlyMap<string, { readonly balance: number; readonly ids: readonly string[] }>;
  readonly source: { readonly latenessMs: number; readonly keyed: boolean };
  /** No node's clock is further from the world's. */
  readonly skewMs: number;
}
