import type { Projection } from "../../lua/projection.js";
import type { Log, TopicSpec } from "../../mailboxes/log.js";
import type { EventFormat } from "./feed-event.js";
import type { StorePort } from "../ports/store-port.js";

/** A topic that Sluice creates if it is missing. */
export interface OutputSpec {
  readonly log: Log;
  readonly topic: TopicSpec;
}

export type Destination =
  | ({ readonly kind: "topic"; readonly format: EventFormat } & OutputSpec)
  /** `markersTo` is that Store's Log. `store` is left out in a process that does not publish. */
  | {
      readonly kind: "store";
      readonly storeName: string;
      readonly store: StorePort | undefined;
      readonly path: string;
      readonly markersTo?: OutputSpec | undefined;
    };

export interface FeedSettings {
  /** Letters, digits, `.`, `_` and `-`, at most 64. Its rows in the Store go by it. */
  readonly name: string;
  readonly path: string;
  readonly destination: Destination;
  readonly projection: Projection;
  /** What is watched, as expressions. Without it, every change counts. */
  readonly watch: Projection["select"];
  readonly delayMs: number;
  readonly maxOutstanding: number;
  readonly markers: boolean;
  /** A flush has it publish at once, whether or not markers go on, and a deep flush waits for that. */
  readonly flushed?: boolean | undefined;
  /** After this long, a commit whose outcome nobody saw is taken to have landed or failed. */
  readonly graceMs: number;
}

export const DEFAULT_FEED_SETTINGS = {
  delayMs: 1000,
  maxOutstanding: 1_000_000,
  markers: false,
  graceMs: 60_000,
};
