import { z } from "zod";
import { Failure } from "../../model/failure.js";
import { parseReceipt } from "../../model/records/receipt.js";
import { wireFailure } from "../../model/wire/answers.js";
import { backfill } from "../../service/feeds.js";
import { deepFlush, flush } from "../../service/flush.js";
import { resumeOrderShape, resumePartition } from "../../service/partitions.js";
import { followReceipt } from "../../service/receipts.js";
import { failureShape } from "../../service/shapes.js";
import { resumeAtGateway } from "../gateway/resume.js";
import { Problem } from "../problem.js";
import { defineRoute, type Route } from "../route.js";

const DEFAULT_TIMEOUT_MS = 30_000;
const MAX_TIMEOUT_MS = 3_600_000;

/** Following and steering what flows through Logs and feeds. */
export const streamRoutes: Route[] = [
  defineRoute({
    method: "GET",
    path: "/v1/receipts/:receipt",
    summary: "What became of an accepted operation. 410 once that can no longer be told",
    scope: "read",
    bringsWork: true,
    params: z.object({ receipt: z.string() }),
    answer: z.object({
      status: z.enum(["PENDING", "APPLIED", "DEAD_LETTERED"]),
      failure: failureShape.optional(),
    }),
    forward: {
      store({ params }) {
        const receipt = parseReceipt(params.receipt);
        return receipt instanceof Failure ? undefined : receipt.store;
      },
    },
    async handle({ params, caller }, services) {
      const found = await followReceipt(services, params.receipt, caller);
      if (found instanceof Failure) return found;
      if (found.status === "GONE") {
        return new Problem(410, `What became of that operation can no longer be told: ${found.reason}.`);
      }
      return { status: found.status, ...("failure" in found && { failure: wireFailure(found.failure) }) };
    },
  }),
  defineRoute({
    method: "POST",
    path: "/v1/flush",
    summary:
      "Wait until everything accepted so far is applied or dead-lettered. 504 names the partitions that are not",
    scope: "write",
    body: z.strictObject({
      store: z.string(),
      timeout_ms: z.int().min(1).max(MAX_TIMEOUT_MS).default(DEFAULT_TIMEOUT_MS),
      deep: z
        .boolean()
        .optional()
        .describe("Also wait for the sources, due timers, and every message and event that follows"),
    }),
    answer: z.object({ store: z.string(), partitions: z.int() }),
    forward: { store: ({ body }) => body.store, waitsMs: ({ body }) => body.timeout_ms },
    handle: ({ body, caller }, services) =>
      (body.deep ? deepFlush : flush)(services, body.store, body.timeout_ms, caller),
  }),
  defineRoute({
    method: "POST",
    path: "/v1/partitions/resume",
    summary: "Restart a partition that has stopped. 409 when it has not",
    scope: "admin",
    body: resumeOrderShape,
    answer: z.object({
      status: z.enum(["RESUMED", "REQUESTED"]).describe("REQUESTED until a worker has taken the order up"),
      offset: z.int(),
      generation: z.int(),
    }),
    handle: ({ body }, services) => resumePartition(services, body),
    handleAtGateway: resumeAtGateway,
  }),
  defineRoute({
    method: "POST",
    path: "/v1/feeds/:name/backfill",
    summary:
      "Have the feed emit the next documents of its path. Call it until it is done; 429 while the backlog is full",
    scope: "admin",
    bringsWork: true,
    params: z.object({ name: z.string() }),
    query: z.strictObject({ restart: z.stringbool().default(false).describe("`true` begins again") }),
    answer: z.object({
      listed: z.int().describe("Documents so far, over all calls"),
      skipped: z.int().describe("Those whose key no address can spell"),
      done: z.boolean(),
    }),
    forward: { store: () => undefined },
    handle: ({ params, query }, services) => backfill(services, params.name, query.restart),
  }),
];
