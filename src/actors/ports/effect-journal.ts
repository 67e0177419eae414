import type { RowId } from "../../model/agenda.js";
import type { EffectRules, Outgoing } from "../../model/effects.js";
import type { Failure } from "../../model/failure.js";

/** What one commit of one document would send. */
export interface Filing {
  readonly uri: string;
  /** The row that the document's marks name so far. */
  readonly after: RowId | undefined;
  readonly items: readonly Outgoing[];
  readonly bytes: number;
}

/** What became of a commit: `unknown` leaves it to the relay to find out. */
export type Landing = "landed" | "missed" | "unknown";

export interface Filed {
  readonly kind: "filed";
  /** The commit must store it in the document's marks. */
  readonly id: RowId;
  /** Call it once. */
  close(landing: Landing): void;
}

export type NotFiled = { readonly kind: "rejected" | "unavailable"; readonly failure: Failure };

/** Where a commit's effects are kept, from before the commit until they have been passed on. */
export interface EffectJournal {
  readonly rules: EffectRules;
  /** The Store is known to have had an effect. */
  readonly inUse: boolean;
  /** It is not known to have had none, so a tombstone may hold timers. */
  readonly mayBeInUse: boolean;
  /** Why callers and sources must wait with their Merges: too many effects are pending. */
  readonly heldBack: Failure | undefined;
  /** As it was stored a moment ago. A failure, which is retryable, says that it is being read. */
  readonly streamTime: (clock: string) => number | Failure;
  /** Stores the effects durably. Only then may the commit be sent. */
  file(filing: Filing, lane: "caller" | "backlog"): Promise<Filed | NotFiled>;
}
