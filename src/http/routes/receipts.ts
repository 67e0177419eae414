import { z } from "zod";
import { wireFailure } from "../../model/wire/answers.js";
import { Failure } from "../../model/failure.js";
import { parseReceipt } from "../../model/records/receipt.js";
import { Problem } from "../problem.js";
import { defineRoute, type Route } from "../route.js";
import { logOf } from "../../service/services.js";
import { failureShape } from "../../service/shapes.js";

export const receiptRoutes: Route[] = [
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
      const receipt = parseReceipt(params.receipt);
      if (receipt instanceof Failure) return receipt;
      const log = logOf(services, receipt.store);
      if (log instanceof Problem) return log;
      const found = await log.receipt(receipt, caller);
      if (found instanceof Failure) return found;
      if (found.status === "GONE") {
        return new Problem(410, `What became of that operation can no longer be told: ${found.reason}.`);
      }
      return { status: found.status, ...("failure" in found && { failure: wireFailure(found.failure) }) };
    },
  }),
];
