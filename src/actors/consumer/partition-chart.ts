import { setup } from "xstate";

export type PartitionEvent = "start" | "run" | "pause" | "stop" | "drain" | "close";

/** The life of one assignment of one partition. */
export const partitionChart = setup({ types: { events: {} as { type: PartitionEvent } } }).createMachine({
  id: "partition",
  initial: "starting",
  on: { close: ".closed" },
  states: {
    /** Finding its generation and its committed offset. */
    starting: { on: { run: "running", stop: "stopped" } },
    running: { on: { pause: "paused", drain: "draining" } },
    /** Taking no records, while those in flight go on. */
    paused: { on: { run: "running", drain: "draining" } },
    /** Finishing the records in flight, before a shutdown or a stop. */
    draining: { on: { start: "starting" } },
    /** Waiting for an operator. */
    stopped: { on: { start: "starting" } },
    closed: { type: "final" },
  },
});
