import type { Address } from "../../model/address.js";
import type { Cause } from "../../model/effects.js";
import type { Failure } from "../../model/failure.js";
import type { Operation } from "../../model/operation.js";
import type { Provenance } from "../../model/records/dead-letter.js";
import type { Once } from "../ports/store-port.js";

/** Set by the decoder of the Store's own Log, from the headers of a writer's record or a replay. */
export interface Lineage {
  readonly once: Once;
  readonly replayOf?: Provenance | undefined;
}

export type Decoded =
  | {
      readonly kind: "operation";
      /** Valid for the Store that the topic feeds. */
      readonly operation: Operation;
      /** The same on every delivery. */
      readonly observedAtMs: number;
      readonly movesNoClock?: boolean | undefined;
      readonly lineage?: Lineage | undefined;
      /** Of a message, or a replay. */
      readonly cause?: Cause | undefined;
    }
  /** The record asks for no change. Its time still moves its source's on. */
  | { readonly kind: "nothing"; readonly observedAtMs?: number; readonly movesNoClock?: boolean | undefined }
  /**
   * The record is dead-lettered. Give `address` when another process might decode it, by a newer version or
   * configuration: the failure is then stored with the document's marks, and the two cannot decide differently.
   */
  | {
      readonly kind: "bad";
      readonly failure: Failure;
      readonly address?: Address | undefined;
      readonly lineage?: Lineage | undefined;
    }
  /** Something that the decoder needs is down. The record and those behind it wait, and it is decoded again. */
  | { readonly kind: "outage"; readonly failure: Failure };
