import type { Role } from "./wiring/plan.js";
import type { Feed } from "../actors/feeds/feed.js";
import type { StoreActor } from "../actors/store/store-actor.js";
import type { StoreLog } from "../actors/log/store-log.js";
import type { Environment } from "../model/environment.js";
import { quote } from "../model/quote.js";
import type { RequestContext } from "../model/wire/request-context.js";
import type { Admission } from "./admission.js";
import type { Gateway } from "../http/gateway/gateway.js";
import type { Health } from "./health.js";
import type { Metrics } from "./metrics/metrics.js";
import { Problem } from "../http/problem.js";

export interface ServedStore {
  readonly actor: StoreActor;
  readonly log: StoreLog | undefined;
  readonly feeds: readonly Feed[];
}

/** What a route can reach. */
export interface Services {
  readonly role: Role;
  readonly version: string;
  readonly environment: Environment;
  /** Empty in a gateway. */
  readonly stores: ReadonlyMap<string, ServedStore>;
  readonly gateway: Gateway | undefined;
  readonly requestContext: RequestContext;
  readonly maxAnswerDocumentBytes: number;
  readonly admission: Admission;
  readonly health: Health;
  readonly metrics: Metrics;
}

export function noSuchStore(name: string, known: Iterable<string>): Problem {
  const detail = `There is no Store ${quote(name)} here. This process has: ${[...known].join(", ")}.`;
  return new Problem(404, detail, { code: "NOT_FOUND", field: "store" });
}

export function storeOf({ stores }: Services, name: string): ServedStore | Problem {
  return stores.get(name) ?? noSuchStore(name, stores.keys());
}

/** The named Store, or all of them. */
export function storesOf(services: Services, name: string | undefined): ServedStore[] | Problem {
  if (name === undefined) return [...services.stores.values()];
  const store = storeOf(services, name);
  return store instanceof Problem ? store : [store];
}

export function logOf(services: Services, name: string): StoreLog | Problem {
  const store = storeOf(services, name);
  if (store instanceof Problem) return store;
  const detail = `The Store "${name}" has no Log. Configure stores.${name}.log.`;
  return store.log ?? new Problem(400, detail, { code: "INVALID_ARGUMENT", field: "store" });
}
