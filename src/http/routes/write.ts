import { z } from "zod";
import type { Caller } from "../../actors/ports/store-port.js";
import { encodeWriteAnswer } from "../../model/wire/answers.js";
import { type Failure, unavailable } from "../../model/failure.js";
import { COMPLETION_MODES, failed, type Operation, type Result } from "../../model/operation.js";
import { RequestProblem } from "../../model/wire/request-context.js";
import { parseWriteRequest, type WriteRequest } from "../../model/wire/write-request.js";
import { dialectAt, gather, OPAQUE_SPANS_STORES, type Part, partsByStore } from "../../service/by-store.js";
import { writeAtGateway } from "../gateway/scatter.js";
import { problemOf } from "../problem.js";
import { type Answer, defineRoute, Encoded, type Route, type RouteRequest } from "../route.js";
import { MEDIA_TYPES } from "../route-request.js";
import type { Services } from "../../service/services.js";
import { documentShape, failureShape, operationShape, programsShape } from "../../service/shapes.js";

export const writeRoutes: Route[] = [
  defineRoute({
    method: "POST",
    path: "/v1/write",
    summary: "Put, merge and delete documents. Each operation has its own result",
    scope: "write",
    bringsWork: true,
    rawBody: z.strictObject({
      completion_mode: z.enum(COMPLETION_MODES),
      programs: programsShape.optional(),
      transaction: z
        .strictObject({
          source: z.string(),
          txid: z.union([z.int().min(0), z.string().regex(/^\d+$/)]),
          mode: z.enum(["strict", "opaque"]),
        })
        .optional(),
      operations: z.array(operationShape).min(1),
    }),
    answer: z.object({
      results: z.array(
        z.object({
          status: z.enum(["APPLIED", "ACCEPTED", "PRECONDITION_FAILED", "FAILED"]),
          failure: failureShape.optional(),
          duplicate: z.literal(true).optional(),
          receipt: z.string().optional(),
          document: documentShape.optional(),
          document_failure: failureShape.optional().describe("It was applied, and its document is left out"),
        }),
      ),
    }),
    handle: write,
    handleAtGateway: writeAtGateway,
  }),
];

const SHORT_ANSWER_BYTES = 256;

const addressOf = (operation: Operation): Operation["address"] => operation.address;

function write(request: RouteRequest, services: Services): Answer | Promise<Answer> {
  const { fullStores } = services.admission;
  const stillFull = fullStores.refusal(request.bytes, services.stores);
  if (stillFull) return problemOf(stillFull);
  const parsed = parseWriteRequest(request.bytes, request.encoding, services.requestContext);
  if (parsed instanceof RequestProblem) return parsed;
  const parts = partsByStore(services, parsed.operations, addressOf);
  if (parts.length > 1 && parsed.transaction?.mode === "opaque") return OPAQUE_SPANS_STORES;
  const { answerEncoding, caller } = request;
  const answer = answerer(services, parts, answerEncoding);

  // The usual request is valid and for one Store, and then that Store's results are the answer.
  const [first] = parts;
  if (first?.items.length === parsed.operations.length) {
    const refusal = refusalOf(first, parsed);
    if (refusal === undefined) return submit(first, parsed, caller).then(answer);
    const { actor } = first.store;
    // A feed holds back its own path, which says nothing of the Store's others.
    if (!first.items.some(({ address }) => actor.heldBack(address.path)))
      fullStores.note(actor.name, parsed.mode, { failure: refusal, bodyBytes: request.bytes.length });
    return problemOf(refusal);
  }
  return writeParts(parts, parsed, caller, answer);
}

/** A Store that is full fails its own operations. Only when all are is the request itself refused. */
async function writeParts(
  parts: readonly Part<Operation>[],
  parsed: WriteRequest,
  caller: Caller,
  answer: (results: readonly Result[]) => Answer,
): Promise<Answer> {
  const refusals = parts.map((part) => refusalOf(part, parsed));
  if (refusals[0] && !refusals.includes(undefined)) return problemOf(refusals[0]);
  return answer(
    await gather(
      parsed.operations,
      parts,
      failed,
      (part, at) => refusals[at] ?? submit(part, parsed, caller),
    ),
  );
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

function answerer(
  services: Services,
  parts: readonly Part<Operation>[],
  encoding: RouteRequest["answerEncoding"],
) {
  return (results: readonly Result[]): Encoded => {
    services.metrics.writes.countParts(parts, results);
    const body = encodeWriteAnswer(
      results,
      encoding,
      (place) => dialectAt(parts, place),
      services.maxAnswerDocumentBytes,
    );
    // Node sends text in one write with its headers, and bytes in a costlier gathered one.
    const short = encoding === "json" && body.length <= SHORT_ANSWER_BYTES;
    return new Encoded(short ? body.toString() : body, MEDIA_TYPES[encoding]);
  };
}
