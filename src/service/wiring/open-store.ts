import type { StoreActor } from "../../actors/store/store-actor.js";
import type { StoreLog } from "../../actors/log/store-log.js";
import type { Environment } from "../../model/environment.js";
import type { Target } from "../../model/wire/request-context.js";
import type { Backends } from "./backends.js";
import type { PlannedStore } from "./plan.js";

/** A Store with its actors. */
export interface OpenedStore {
  readonly planned: PlannedStore;
  readonly actor: StoreActor;
  readonly log: StoreLog | undefined;
}

/** What sources and feeds are attached to. */
export interface StreamParts {
  readonly stores: ReadonlyMap<string, OpenedStore>;
  readonly backends: Backends;
  readonly environment: Environment;
}

/** What an operation is checked against, whether it comes from a request or from a source. */
export function targetOf({ rules, store }: StoreActor): Target {
  return { rules, check: (address) => store.check(address) };
}
