import { createMachine } from "xstate";

export type StoreEvent = { type: "work" | "rest" | "fail" | "recover" | "stop" | "stopped" };

/** A store-batch actor. It is `degraded` from a backend call that failed whole until one that works. */
export const storeChart = createMachine({
  id: "store-batch",
  types: {} as { events: StoreEvent },
  initial: "idle",
  states: {
    idle: { on: { work: "batching", fail: "degraded", stop: "draining" } },
    batching: { on: { rest: "idle", fail: "degraded", stop: "draining" } },
    degraded: { on: { recover: "idle", stop: "draining" } },
    draining: { on: { stopped: "stopped" } },
    stopped: { type: "final" },
  },
});
