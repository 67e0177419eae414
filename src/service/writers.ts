import { z } from "zod";
import type { StoreLog } from "../actors/log/store-log.js";
import { BadOperation } from "../actors/writers/writer-actor.js";
import { UNKNOWN_WRITER, WriterRefusal } from "../actors/writers/writer-state.js";
import { Failure, invalid } from "../model/failure.js";
import type { Operation } from "../model/operation.js";
import { quote } from "../model/quote.js";
import { RequestProblem } from "../model/wire/request-context.js";
import { parseWriterBatch } from "../model/wire/write-request.js";
import { storeOfBatch } from "../http/gateway/writer-batch-store.js";
import { Problem, problemOf } from "../http/problem.js";
import { type Answer, defineRoute, type Route, type RouteRequest } from "../http/route.js";
import { logOf, type Services } from "./services.js";
import type { ActorEntry } from "./actor-list.js";
import { failureOrNull, operationShape, programsShape } from "./shapes.js";

const epochShape = z.int().min(0);
const idParams = z.object({ id: z.string() });
const storeQuery = z.strictObject({
  store: z.string().optional().describe("The writer's Store. Without it, the operations or the epoch tell"),
});

export const writerRoutes: Route[] = [
  defineRoute({
    method: "POST",
    path: "/v1/writers",
    summary: "Open a writer, and fence its earlier epoch",
    scope: "write",
    bringsWork: true,
    body: z.strictObject({ writer_id: z.string(), store: z.string() }),
    answer: z.object({
      epoch: epochShape,
      next_sequence: z.int(),
      unfinished: z
        .literal(true)
        .optional()
        .describe("That batch was begun: send it again, or send the next"),
    }),
    forward: { store: ({ body }) => body.store },
    async handle({ body }, services) {
      const log = logOf(services, body.store);
      if (log instanceof Problem) return log;
      const opened = await log.writers.open(body.writer_id);
      if (opened instanceof Failure) return opened;
      if (opened instanceof WriterRefusal) return refusalProblem(opened);
      const { epoch, nextSequence, unfinished } = opened;
      return { epoch, next_sequence: nextSequence, ...(unfinished && { unfinished }) };
    },
  }),
  defineRoute({
    method: "POST",
    path: "/v1/writers/:id/records",
    summary:
      "Publish a batch to the Log, once however often it is sent. 409 when fenced, closed or out of sequence",
    scope: "write",
    bringsWork: true,
    params: idParams,
    query: storeQuery,
    rawBody: z.strictObject({
      epoch: epochShape,
      sequence: z.int().min(0),
      programs: programsShape.optional(),
      operations: z.array(operationShape.omit({ return_document: true })),
    }),
    answer: z.object({
      offsets: z.array(z.object({ partition: z.int(), first_offset: z.int(), last_offset: z.int() })),
      duplicate: z.literal(true).optional().describe("It was finished before, and nothing was appended"),
    }),
    forward: {
      store: ({ query, bytes, encoding }) => query.store ?? storeOfBatch(bytes, encoding),
    },
    handle: publish,
  }),
  defineRoute({
    method: "POST",
    path: "/v1/writers/:id/close",
    summary: "Close a writer",
    scope: "write",
    bringsWork: true,
    params: idParams,
    query: storeQuery,
    body: z.strictObject({ epoch: epochShape }),
    answer: z.object({}),
    forward: { store: ({ query }) => query.store },
    async handle({ params: { id }, query, body: { epoch } }, services) {
      const log = await writersLog(services, query.store, id, epoch);
      if (log instanceof Problem) return log;
      const refusal = await log.writers.close(id, epoch);
      return refusal instanceof WriterRefusal ? refusalProblem(refusal) : (refusal ?? {});
    },
  }),
];

async function publish(
  request: RouteRequest<{ id: string }, { store?: string }>,
  services: Services,
): Promise<Answer> {
  const { id } = request.params;
  const batch = parseWriterBatch(request.bytes, request.encoding, services.requestContext);
  if (batch instanceof RequestProblem) return batch;
  const { epoch, sequence } = batch;
  const operations: Operation[] = [];
  let { store } = request.query;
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
  if (log instanceof Problem) return log;
  const outcome = await log.writers.publish(id, { epoch, sequence, operations });
  if (outcome instanceof WriterRefusal) return refusalProblem(outcome);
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
): Promise<StoreLog | Problem> {
  if (store !== undefined) return logOf(services, store);
  const logs = [...services.stores.values()].flatMap(({ log }) => log ?? []);
  if (logs.length === 1 && logs[0]) return logs[0];
  const epochs = await Promise.all(logs.map((log) => log.writers.epochOf(id)));
  const matching = logs.filter((_, index) => epochs[index] === epoch);
  const failure = epochs.find((found) => found instanceof Failure);
  if (matching.length === 0 && failure) return problemOf(failure);
  const [log, ...others] =
    matching.length > 0 ? matching : logs.filter((_, index) => epochs[index] !== undefined);
  if (!log) return refusalProblem(UNKNOWN_WRITER);
  if (others.length === 0) return log;
  const names = [log, ...others].map(({ name }) => name).join(", ");
  const detail = `Several Stores have a writer of that id: ${names}. Name one with ?store=.`;
  return new Problem(400, detail, { code: "INVALID_ARGUMENT", field: "store" });
}

function badOperation(index: number, failure: Failure): Problem {
  const { status, members } = problemOf(failure);
  const detail = `Operation ${index} cannot be logged, so none of the batch was. ${failure.message}`;
  return new Problem(status, detail, { ...members, field: `operations.${index}`, index });
}

function refusalProblem({ reason, message, expected, outcomeUnknown }: WriterRefusal): Problem {
  return new Problem(expected ? 409 : 404, message, {
    code: expected ? "CONFLICT" : "NOT_FOUND",
    retryable: false,
    ...(outcomeUnknown && { outcome_unknown: true }),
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
