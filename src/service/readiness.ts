import type { Services } from "./services.js";

/** Whether the process should be sent work, and the state of each Store. */
export async function readiness({ admission, health, role }: Services) {
  const stores = admission.leaving ? {} : await health.stores();
  const states = Object.values(stores);
  const needed = Object.entries(stores).flatMap(([name, state]) =>
    health.optional.includes(name) ? [] : state,
  );
  // Every gateway sees the same engines, so one Store's outage would take them all out of a load balancer.
  const ready = (role === "gateway" && states.includes("ok")) || needed.every((state) => state === "ok");
  const status = admission.leaving ? "draining" : ready ? "ready" : "unready";
  return { status, role, stores } as const;
}
