import { z } from "zod";
import type { Unflushed } from "../actors/acceptance/flush.js";
import type { StoreLog } from "../actors/log/store-log.js";
import { Failure } from "../model/failure.js";
import { Problem } from "../http/problem.js";
import { defineRoute, type Route } from "../http/route.js";
import { logOf } from "./services.js";
import { blockerJson } from "./partitions.js";

const DEFAULT_TIMEOUT_MS = 30_000;
const MAX_TIMEOUT_MS = 3_600_000;

export const flushRoutes: Route[] = [
  defineRoute({
    method: "POST",
    path: "/v1/flush",
    summary:
      "Wait until everything accepted so far is applied or dead-lettered. 504 names the partitions that are not",
    scope: "write",
    body: z.strictObject({
      store: z.string(),
      timeout_ms: z.int().min(1).max(MAX_TIMEOUT_MS).default(DEFAULT_TIMEOUT_MS),
    }),
    answer: z.object({ store: z.string(), partitions: z.int() }),
    forward: { store: ({ body }) => body.store, waitsMs: ({ body }) => body.timeout_ms },
    async handle({ body, caller }, services) {
      const log = logOf(services, body.store);
      if (log instanceof Problem) return log;
      const outcome = await log.flush(body.timeout_ms, caller);
      if (outcome instanceof Failure) return outcome;
      const { partitions, waiting, failure } = outcome;
      if (waiting.length === 0) return { store: log.name, partitions };
      const names = `partition${waiting.length > 1 ? "s" : ""} ${waiting.map(({ partition }) => partition).join(", ")}`;
      const cause = failure?.message ?? "`sluice partition list` shows what holds them back.";
      return new Problem(
        504,
        `After ${body.timeout_ms} ms the flush still waits for ${names} of ${log.topics.writes}. ${cause}`,
        {
          code: "DEADLINE_EXCEEDED",
          retryable: true,
          partitions: waitingJson(log, waiting),
        },
      );
    },
  }),
];

function waitingJson(log: StoreLog, waiting: readonly Unflushed[]): object[] {
  const held = log.report().partitions.filter(({ origin }) => origin === "log");
  return waiting.map(({ partition, markerOffset, committedOffset }) => {
    const blocker = held.find((report) => report.partition === partition)?.blocker;
    return {
      partition,
      marker_offset: markerOffset ?? null,
      committed_offset: committedOffset ?? null,
      blocked_by: blocker ? blockerJson(blocker) : null,
    };
  });
}
