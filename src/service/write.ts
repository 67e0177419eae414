import type { Keyed } from "../actors/ports/keyed-request.js";
import type { Caller } from "../actors/ports/store-port.js";
import { ANSWER_COPIES } from "../actors/store/sync-write.js";
import { Failure, unavailable } from "../model/failure.js";
import { KEY_PATTERN, KEY_RULE } from "../model/idempotency-key.js";
import { type Lease, noRoomFor } from "../model/memory-budget.js";
import { failed, type Operation, type Result } from "../model/operation.js";
import type { WriteRequest } from "../model/wire/write-request.js";
import { gather, OPAQUE_SPANS_STORES, type Part, partsByStore } from "./by-store.js";
import { BadField } from "./refusal.js";
import type { ServedStore, Services } from "./services.js";

const addressOf = (operation: Operation): Operation["address"] => operation.address;

/** Who sends a write, and under which idempotency key. */
export interface Sender {
  readonly caller: Caller;
  readonly idempotencyKey?: string | undefined;
}

const KEY_FIELD = "Idempotency-Key";

/**
 * One result for each operation, in order. A Store that is full, or has the key for another request, fails its own
 * operations. Only when all do is the request itself refused, and nothing of a refused request is written.
 */
export function write(
  services: Services,
  request: WriteRequest,
  sender: Sender,
): Promise<Result[] | Failure> | Failure {
  const { operations } = request;
  const { idempotencyKey: key } = sender;
  if (key !== undefined && !KEY_PATTERN.test(key))
    return new BadField("INVALID_ARGUMENT", KEY_FIELD, KEY_RULE);
  const parts = partsByStore(services, operations, addressOf);
  if (parts.length > 1 && request.transaction?.mode === "opaque") return OPAQUE_SPANS_STORES;
  const refusals = parts.map((part) => refusalOf(part, request, key));
  if (refusals[0] && !refusals.includes(undefined)) return refusals[0];
  const start = (part: Part<Operation>): Promise<Result[] | Failure> =>
    key === undefined
      ? submit(part.store, part.items, request, sender.caller)
      : submitKeyed(services, part, request, sender.caller, key);
  // The usual request is valid and for one Store, and then that Store's results are the answer.
  const submitted =
    parts[0]?.items.length === operations.length
      ? start(parts[0])
      : gatherUnlessRefused(operations, parts, (part, at) => refusals[at] ?? start(part));
  return submitted.then((results) => {
    if (!(results instanceof Failure)) services.metrics.writes.countAll(operations, addressOf, results);
    return results;
  });
}

async function gatherUnlessRefused(
  operations: WriteRequest["operations"],
  parts: readonly Part<Operation>[],
  start: (part: Part<Operation>, at: number) => Promise<Result[] | Failure> | Failure,
): Promise<Result[] | Failure> {
  const outcomes = await Promise.all(parts.map(async (part, at) => start(part, at)));
  const [first] = outcomes;
  if (first instanceof Failure && outcomes.every((outcome) => outcome instanceof Failure)) return first;
  return gather(operations, parts, failed, (_, at) => {
    const outcome = outcomes[at] ?? [];
    return outcome instanceof Failure ? outcome : Promise.resolve(outcome);
  });
}

function refusalOf(
  { store, items }: Part<Operation>,
  { mode }: WriteRequest,
  key: string | undefined,
): Failure | undefined {
  const { actor, log } = store;
  if (key !== undefined && !actor.exactlyOnce) {
    const message = `An idempotency key needs marks, and Store ${actor.name} has exactly_once: false.`;
    return new BadField("INVALID_ARGUMENT", KEY_FIELD, message);
  }
  if (mode !== "RETURN_AFTER_ACCEPTED") return actor.refusal(items);
  // A keyed request waits in the Store's queue for its row first.
  return log?.refusal(items) ?? (key === undefined ? undefined : actor.refusal(items));
}

async function submitKeyed(
  { requestContext }: Services,
  { store, items }: Part<Operation>,
  request: WriteRequest,
  caller: Caller,
  key: string,
): Promise<Result[] | Failure> {
  const { memory } = caller;
  const requestBytes = memory?.bytes ?? 0;
  const results = await store.actor.keys.write({
    key,
    mode: request.mode,
    transaction: request.transaction,
    operations: items,
    isConfigured: (program) => requestContext.program(program.name)?.source === program.source,
    run: (operations, keyed) => submit(store, operations, request, caller, keyed),
  });
  return memory && !(results instanceof Failure) ? withinBudget(results, memory, requestBytes) : results;
}

/** A repeat's documents come from the key's row, so no write has counted them. */
function withinBudget(results: Result[], memory: Lease, requestBytes: number): Result[] {
  let needed = requestBytes;
  return results.map((result) => {
    if (result.status !== "APPLIED" || !result.document) return result;
    const { document, ...rest } = result;
    needed += document.length * ANSWER_COPIES;
    if (needed <= memory.bytes || memory.tryResize(needed)) return result;
    return { ...rest, documentDropped: noRoomFor("Returning the document", memory, needed) };
  });
}

function submit(
  store: ServedStore,
  items: readonly Operation[],
  { mode, transaction }: WriteRequest,
  caller: Caller,
  keyed?: Keyed,
): Promise<Result[]> {
  if (mode !== "RETURN_AFTER_ACCEPTED") {
    return store.actor.write(items, { visible: mode === "WAIT_UNTIL_VISIBLE", caller, transaction, keyed });
  }
  if (store.log) return store.log.accept(items, keyed);
  const { name } = store.actor;
  const noLog = unavailable(
    `The Store "${name}" has no Log, which RETURN_AFTER_ACCEPTED needs. Configure stores.${name}.log, or use WAIT_UNTIL_APPLIED.`,
  );
  return Promise.resolve(items.map(() => failed(noLog)));
}
