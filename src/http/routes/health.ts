import { z } from "zod";
import { readiness } from "../../service/readiness.js";
import { Encoded, JSON_TYPE } from "../message.js";
import { defineRoute, type Route } from "../route.js";

export const healthRoutes: Route[] = [
  defineRoute({
    method: "GET",
    path: "/livez",
    summary: "Whether the process runs",
    scope: "public",
    answer: z.object({ status: z.literal("live") }),
    handle: () => ({ status: "live" }),
  }),
  defineRoute({
    method: "GET",
    path: "/readyz",
    summary: "Whether the process should be sent work: 200 when it is ready, else 503",
    scope: "public",
    answer: z.object({
      status: z.enum(["ready", "unready", "draining"]),
      role: z.string(),
      stores: z.record(z.string(), z.string()).describe("`ok`, or what is wrong"),
    }),
    async handle(_, services) {
      const answer = await readiness(services);
      const body = JSON.stringify(answer);
      return answer.status === "ready"
        ? new Encoded(body)
        : new Encoded(body, JSON_TYPE, 503, { "retry-after": "1" });
    },
  }),
  defineRoute({
    method: "GET",
    path: "/metrics",
    summary: "Metrics, in Prometheus's text format",
    scope: "read",
    handle: async (_, { metrics }) => new Encoded(await metrics.text(), metrics.registry.contentType),
  }),
];
