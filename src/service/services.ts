import type PQueue from "p-queue";
import type { Role } from "./wiring/plan.js";
import type { Output } from "../actors/effects/network.js";
import type { Feed } from "../actors/feeds/feed.js";
import type { StoreActor } from "../actors/store/store-actor.js";
import type { StoreLog } from "../actors/log/store-log.js";
import type { LocalTopic } from "../actors/topics/local-topics.js";
import type { Environment } from "../model/environment.js";
import { Failure } from "../model/failure.js";
import { quote } from "../model/quote.js";
import type { RequestContext } from "../model/wire/request-context.js";
import type { SqlRunner } from "../sql/run/sql-runner.js";
import type { Admission } from "./admission.js";
import type { Blueprint } from "./blueprint.js";
import type { Health } from "./health.js";
import type { Metrics } from "./metrics/metrics.js";
import { BadField } from "./refusal.js";
import type { Reloader } from "./reloader.js";
import type { Tokens } from "./tokens.js";

export interface ServedStore {
  readonly actor: StoreActor;
  readonly log: StoreLog | undefined;
  /** Only with an embedded Log: those of its topics that callers may reach. */
  readonly topics: ReadonlyMap<string, LocalTopic> | undefined;
  readonly feeds: readonly Feed[];
  /** Of the Store that `sql.into` names. */
  readonly sql?: SqlRunner | undefined;
}

/**
 * What every call of this layer takes first. A transport checks the token, asks `admission`, decodes the request, calls
 * one function of this folder and encodes what it gives. That is a value or a `Failure`: only a bug is thrown. A call
 * that can be cancelled also takes a `Caller`.
 */
export interface Services {
  readonly role: Role;
  readonly version: string;
  readonly environment: Environment;
  /** Empty in a gateway. */
  readonly stores: ReadonlyMap<string, ServedStore>;
  readonly outputs: ReadonlyMap<string, Output>;
  /** By the name of each source that SQL generated, its statement's. */
  readonly statementOfSource: ReadonlyMap<string, string>;
  /** Drawn anew at each call. */
  readonly blueprint: () => Blueprint;
  readonly requestContext: RequestContext;
  readonly maxAnswerDocumentBytes: number;
  readonly tokens: Tokens;
  readonly admission: Admission;
  /** Large bodies and answers are converted one at a time. Each that waits holds a lease, which bounds them. */
  readonly largeCodings: PQueue;
  readonly health: Health;
  readonly reloader: Reloader;
  readonly metrics: Metrics;
}

export function noSuchStore(name: string, known: Iterable<string>): Failure {
  const message = `There is no Store ${quote(name)} here. This process has: ${[...known].join(", ")}.`;
  return new BadField("NOT_FOUND", "store", message);
}

export function storeOf({ stores }: Services, name: string): ServedStore | Failure {
  return stores.get(name) ?? noSuchStore(name, stores.keys());
}

/** The named Store, or all of them. */
export function storesOf(services: Services, name: string | undefined): ServedStore[] | Failure {
  if (name === undefined) return [...services.stores.values()];
  const store = storeOf(services, name);
  return store instanceof Failure ? store : [store];
}

export function logOf(services: Services, name: string): StoreLog | Failure {
  const store = storeOf(services, name);
  if (store instanceof Failure) return store;
  const message = `The Store "${name}" has no Log. Configure stores.${name}.log.`;
  return store.log ?? new BadField("INVALID_ARGUMENT", "store", message);
}
