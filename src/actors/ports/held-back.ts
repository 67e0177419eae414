import type { Failure } from "../../model/failure.js";
import type { Operation } from "../../model/operation.js";
import type { StorePort } from "./store-port.js";

/** Why a caller's operation must wait: a feed or the relays are too far behind. Only a Merge can add to the relays' work. */
export function whyHeldBack(store: StorePort, { address, action }: Operation): Failure | undefined {
  return store.heldBack(address.path) ?? (action === "merge" ? store.effects?.heldBack : undefined);
}
