// A gateway reaches its engines over HTTP alone. It carries the calls of another transport there as bytes that HTTP does
// not look into, so that an engine answers them exactly as it would on that transport's own port.

import type { Caller } from "../actors/ports/store-port.js";
import type { Failure } from "../model/failure.js";
import type { Work } from "./admission.js";
import type { Services } from "./services.js";

export interface RelayedRequest {
  readonly bytes: Buffer;
  readonly caller: Caller;
  readonly idempotencyKey?: string | undefined;
}

/** The engine's end. */
export interface RelayedMethod extends Work {
  readonly name: string;
  /** With `onward`, the answer comes from there and not from the Stores of `services`. */
  answer(request: RelayedRequest, services: Services, onward?: Relay): Promise<Buffer>;
}

/** What became of the items that went to one engine. `refused` ones are certain not to have started. */
export type RelayOutcome =
  | { readonly kind: "answered"; readonly bytes: Buffer }
  | { readonly kind: "refused" | "failed"; readonly failure: Failure };

export interface RelayCall<Item> {
  readonly method: string;
  /** A call that is lost on the way may have changed something. */
  readonly writes: boolean;
  readonly authorization: string | undefined;
  readonly idempotencyKey: string | undefined;
  /** Hangs up on the engines, which then drop what has not started. */
  readonly signal: AbortSignal;
  /** Items of one key go to one engine, in order. */
  keyOf(item: Item): string;
  bodyOf(items: readonly Item[]): Buffer;
  settle(items: readonly Item[], outcome: RelayOutcome): void;
}

/** The gateway's end. */
export interface Relay {
  /** Resolves when every item has been settled, each once. */
  send<Item>(store: string, items: readonly Item[], call: RelayCall<Item>): Promise<void>;
}
