// A gateway reaches its engines over HTTP alone. It carries the calls of another transport there as bytes that HTTP does
// not look into, so that an engine answers them exactly as it would on that transport's own port.

import type { Caller } from "../actors/ports/store-port.js";
import type { Failure } from "../model/failure.js";
import type { Work } from "./admission.js";
import type { Services } from "./services.js";

export interface TunnelledRequest {
  readonly bytes: Buffer;
  readonly caller: Caller;
  readonly idempotencyKey?: string | undefined;
}

/** The engine's end. */
export interface TunnelledMethod extends Work {
  readonly name: string;
  /** With `onward`, the answer comes from there and not from the Stores of `services`. */
  answer(request: TunnelledRequest, services: Services, onward?: Tunnel): Promise<Buffer>;
}

/** What became of the items that went to one engine. `refused` ones are certain not to have started. */
export type TunnelOutcome =
  | { readonly kind: "answered"; readonly bytes: Buffer }
  | { readonly kind: "refused" | "failed"; readonly failure: Failure };

export interface TunnelCall<Item> {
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
  settle(items: readonly Item[], outcome: TunnelOutcome): void;
}

/** The gateway's end. */
export interface Tunnel {
  /** Resolves when every item has been settled, each once. */
  send<Item>(store: string, items: readonly Item[], call: TunnelCall<Item>): Promise<void>;
}
