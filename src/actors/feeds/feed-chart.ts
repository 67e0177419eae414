import { createMachine } from "xstate";

export type FeedChartEvent = "assign" | "revoke" | "publish" | "rest" | "fail" | "stop";

/** A feed actor. It is `passive` in a process that holds no partition of the Log, and there only notes changes. */
export const feedChart = createMachine({
  id: "feed",
  types: {} as { events: { type: FeedChartEvent } },
  initial: "passive",
  on: { stop: ".stopped", revoke: ".passive" },
  states: {
    passive: { on: { assign: "waiting" } },
    waiting: { on: { publish: "publishing", fail: "blocked" } },
    publishing: { on: { rest: "waiting", fail: "blocked" } },
    blocked: { on: { rest: "waiting" } },
    stopped: { type: "final" },
  },
});
