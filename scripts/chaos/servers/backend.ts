import type { Outcome } from "../checker/history.js";
import type { Fault } from "../fault.js";

/** A feed follows `fed`. The outside writer keeps to `plain`, since its writes cause no event. */
export const COLLECTIONS = ["fed", "plain"] as const;
export type Collection = (typeof COLLECTIONS)[number];

/** A document server, as Sluice reaches it through proxies, and as the fault run reaches it directly. */
export interface Backend extends AsyncDisposable {
  readonly storage: object;
  readonly faults: readonly Fault[];
  /** Whether a read shows only what no failover can undo, and never less than an earlier read. */
  readonly readsAreLinearizable: boolean;
  pathOf(collection: Collection): string;
  /** As another program would, to a document in `plain`. */
  appendFromOutside(key: string, id: string): Promise<Outcome>;
  /** Every document of both collections. */
  dump(): Promise<Record<string, string[]>>;
}
