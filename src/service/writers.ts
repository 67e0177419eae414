import type { StoreLog } from "../actors/log/store-log.js";
import { BadOperation } from "../actors/writers/writer-actor.js";
import { UNKNOWN_WRITER, WriterRefusal } from "../actors/writers/writer-state.js";
import { Failure, invalid } from "../model/failure.js";
import type { Operation } from "../model/operation.js";
import { quote } from "../model/quote.js";
import type { WriterBatch } from "../model/wire/write-request.js";
import { BadField, Refusal } from "./refusal.js";
import { logOf, type Services } from "./services.js";
import type { ActorEntry } from "./actor-list.js";
import { failureOrNull } from "./shapes.js";

/** Opens a writer, and fences its earlier epoch. */
export async function openWriter(services: Services, store: string, id: string) {
  const log = logOf(services, store);
  if (log instanceof Failure) return log;
  const opened = await log.writers.open(id);
  if (opened instanceof Failure) return opened;
  if (opened instanceof WriterRefusal) return failureOf(opened);
  const { epoch, nextSequence, unfinished } = opened;
  return { epoch, next_sequence: nextSequence, ...(unfinished && { unfinished }) };
}

export async function closeWriter(services: Services, store: string | undefined, id: string, epoch: number) {
  const log = await writersLog(services, store, id, epoch);
  if (log instanceof Failure) return log;
  const refusal = await log.writers.close(id, epoch);
  return refusal instanceof WriterRefusal ? failureOf(refusal) : (refusal ?? {});
}

/** Puts a batch on the Log, once however often it is sent. One bad operation fails it whole. */
export async function publish(services: Services, store: string | undefined, id: string, batch: WriterBatch) {
  const { epoch, sequence } = batch;
  const operations: Operation[] = [];
  for (const [index, operation] of batch.operations.entries()) {
    if (operation instanceof Failure) return badOperation(index, operation);
    store ??= operation.address.store;
    if (operation.address.store !== store) {
      return badOperation(
        index,
        invalid(`A writer keeps to one Store, and this batch is for ${quote(store)}.`),
      );
    }
    operations.push(operation);
  }
  const log = await writersLog(services, store, id, epoch);
  if (log instanceof Failure) return log;
  const outcome = await log.writers.publish(id, { epoch, sequence, operations });
  if (outcome instanceof WriterRefusal) return failureOf(outcome);
  if (outcome instanceof BadOperation) return badOperation(outcome.index, outcome.failure);
  if (outcome instanceof Failure) return outcome;
  return {
    offsets: outcome.offsets.map(([partition, first, last]) => ({
      partition,
      first_offset: first,
      last_offset: last,
    })),
    ...(outcome.duplicate && { duplicate: true }),
  };
}

/** Where a request names no Store, it is the one that knows the id, or among several the one with that epoch. */
async function writersLog(
  services: Services,
  store: string | undefined,
  id: string,
  epoch: number,
): Promise<StoreLog | Failure> {
  if (store !== undefined) return logOf(services, store);
  const logs = [...services.stores.values()].flatMap(({ log }) => log ?? []);
  if (logs.length === 1 && logs[0]) return logs[0];
  const epochs = await Promise.all(logs.map((log) => log.writers.epochOf(id)));
  const matching = logs.filter((_, index) => epochs[index] === epoch);
  const failure = epochs.find((found) => found instanceof Failure);
  if (matching.length === 0 && failure) return failure;
  const [log, ...others] =
    matching.length > 0 ? matching : logs.filter((_, index) => epochs[index] !== undefined);
  if (!log) return failureOf(UNKNOWN_WRITER);
  if (others.length === 0) return log;
  const names = [log, ...others].map(({ name }) => name).join(", ");
  const message = `Several Stores have a writer of that id: ${names}. Name one with ?store=.`;
  return new BadField("INVALID_ARGUMENT", "store", message);
}

function badOperation(index: number, failure: Failure): Failure {
  const message = `Operation ${index} cannot be logged, so none of the batch was. ${failure.message}`;
  return new Refusal(failure, { field: `operations.${index}`, index }, message);
}

function failureOf({ reason, message, expected, outcomeUnknown }: WriterRefusal): Failure {
  return new Refusal(new Failure(expected ? "CONFLICT" : "NOT_FOUND", message, false, outcomeUnknown), {
    reason,
    ...(expected && { epoch: expected.epoch, next_sequence: expected.nextSequence }),
  });
}

/** The writers that this process has served lately, for the list of actors. */
export function writerEntries(log: StoreLog): ActorEntry[] {
  return log.writers
    .report()
    .map(({ id, state, mailbox, operations, batches, conflicts, stored, lastFailure }) => ({
      kind: "writer",
      store: log.name,
      name: id,
      state,
      mailbox,
      operations,
      commits: batches,
      conflicts,
      status: stored?.status ?? null,
      epoch: stored?.epoch ?? null,
      next_sequence: stored?.next ?? null,
      last_failure: failureOrNull(lastFailure),
    }));
}
