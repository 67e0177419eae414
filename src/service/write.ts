import type { Caller } from "../actors/ports/store-port.js";
import { type Failure, unavailable } from "../model/failure.js";
import { failed, type Operation, type Result } from "../model/operation.js";
import type { WriteRequest } from "../model/wire/write-request.js";
import { gather, OPAQUE_SPANS_STORES, type Part, partsByStore } from "./by-store.js";
import type { Services } from "./services.js";

const addressOf = (operation: Operation): Operation["address"] => operation.address;

/**
 * One result for each operation, in order. A Store that is full fails its own operations. Only when all are is the
 * request itself refused, and a refusal comes at once, before anything is written.
 */
export function write(
  services: Services,
  request: WriteRequest,
  caller: Caller,
): Promise<Result[]> | Failure {
  const { operations } = request;
  const parts = partsByStore(services, operations, addressOf);
  if (parts.length > 1 && request.transaction?.mode === "opaque") return OPAQUE_SPANS_STORES;
  const refusals = parts.map((part) => refusalOf(part, request));
  if (refusals[0] && !refusals.includes(undefined)) return refusals[0];
  // The usual request is valid and for one Store, and then that Store's results are the answer.
  const submitted =
    parts[0]?.items.length === operations.length
      ? submit(parts[0], request, caller)
      : gather(operations, parts, failed, (part, at) => refusals[at] ?? submit(part, request, caller));
  return submitted.then((results) => {
    services.metrics.writes.countAll(operations, addressOf, results);
    return results;
  });
}

function refusalOf({ store, items }: Part<Operation>, { mode }: WriteRequest): Failure | undefined {
  return mode === "RETURN_AFTER_ACCEPTED" ? store.log?.refusal(items) : store.actor.refusal(items);
}

function submit(
  { store, items }: Part<Operation>,
  { mode, transaction }: WriteRequest,
  caller: Caller,
): Promise<Result[]> {
  if (mode !== "RETURN_AFTER_ACCEPTED") {
    return store.actor.write(items, { visible: mode === "WAIT_UNTIL_VISIBLE", caller, transaction });
  }
  if (store.log) return store.log.accept(items);
  const { name } = store.actor;
  const noLog = unavailable(
    `The Store "${name}" has no Log, which RETURN_AFTER_ACCEPTED needs. Configure stores.${name}.log, or use WAIT_UNTIL_APPLIED.`,
  );
  return Promise.resolve(items.map(() => failed(noLog)));
}
