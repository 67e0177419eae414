import { assign, fromCallback, fromPromise, setup } from "xstate";
import { Failure } from "../../model/failure.js";
import { backoffMs } from "../../model/retry.js";
import type { Life } from "../supervision/life.js";
import { untaken } from "../supervision/supervised.js";
import type { Stop } from "./partition-registry.js";
import type { Found, PartitionStarter, Start } from "./partition-starter.js";

const STOPPED_POLL_MS = 500;
const WARN_AFTER_FAILURES = 4;

/** What a tenure tells the chart. `drained` has the reason, when the partition must wait for an operator. */
export type TenureEvent = { type: "pause" | "resume" | "halt" } | { type: "drained"; stop: Stop | undefined };

export interface PartitionWork {
  readonly life: Life;
  /** For the log. */
  readonly fields: object;
  readonly starter: PartitionStarter;
  /** Begins a tenure, and gives the function that ends it. */
  consume(start: Start): () => void;
  takeNoMore(): void;
}

interface Context extends PartitionWork {
  readonly found?: Found | undefined;
  /** Why the latest look failed, and how many have in a row. */
  readonly failure?: Failure | undefined;
  readonly failures: number;
}

/**
 * One assignment of one partition. A shutdown sends `drain`, and the loss of the assignment `close`.
 * `changed` says that what it was started under no longer holds.
 */
export const partitionChart = setup({
  types: {
    context: {} as Context,
    input: {} as PartitionWork,
    events: {} as TenureEvent | { type: "drain" | "close" | "changed" },
  },
  actors: {
    look: fromPromise(({ input }: { input: Context }) => input.starter.look()),
    poll: fromPromise(({ input }: { input: Context }) => input.starter.isStillStopped()),
    tenure: fromCallback(({ input }: { input: Context }) =>
      input.found?.kind === "start" ? input.consume(input.found) : undefined,
    ),
  },
  actions: { takeNoMore: ({ context }) => context.takeNoMore() },
  delays: { backoff: ({ context }) => backoffMs(context.life.random, context.failures) },
}).createMachine({
  id: "partition",
  context: ({ input }) => ({ ...input, failures: 0 }),
  initial: "looking",
  on: { drain: ".closed", close: ".closed", changed: {}, "*": untaken },
  states: {
    /** Finding its generation and its committed offset. */
    looking: {
      tags: "starting",
      invoke: {
        src: "look",
        input: ({ context }) => context,
        onDone: {
          target: "looked",
          actions: assign(({ context, event: { output } }) =>
            output instanceof Failure
              ? { found: undefined, failure: output, failures: context.failures + 1 }
              : { found: output, failure: undefined, failures: 0 },
          ),
        },
      },
    },
    looked: {
      always: [
        { guard: ({ context }) => context.failures > 0, target: "backoff" },
        { guard: ({ context }) => !context.starter.isCurrent, target: "looking" },
        { guard: ({ context }) => context.found?.kind === "start", target: "consuming" },
        { guard: ({ context }) => context.found?.kind === "stopped", target: "stopped" },
        { guard: ({ context }) => context.found?.kind === "suspended", target: "suspended" },
        { target: "looking" },
      ],
    },
    backoff: {
      tags: "starting",
      entry: ({ context: { life, fields, failure, failures } }) => {
        if (failures === WARN_AFTER_FAILURES)
          life.logger.warn({ ...fields, cause: failure?.message }, "A partition cannot start");
      },
      after: { backoff: "looking" },
    },
    consuming: {
      invoke: { src: "tenure", input: ({ context }) => context },
      initial: "running",
      on: {
        halt: ".halting",
        changed: { target: ".halting", actions: "takeNoMore" },
        drain: { target: ".leaving", actions: "takeNoMore" },
      },
      states: {
        running: { tags: "running", on: { pause: "paused" } },
        /** Taking no records, while those in flight go on. */
        paused: { tags: "paused", on: { resume: "running" } },
        /** Its position is in doubt, or its source has changed. It finishes what it has, and looks again. */
        halting: {
          tags: "draining",
          on: {
            halt: {},
            changed: {},
            drained: {
              target: "#partition.looking",
              actions: ({ context, event }) => (context.starter.foundStop = event.stop),
            },
          },
        },
        /** Finishing the records in flight before a shutdown. */
        leaving: { tags: "draining", on: { halt: {}, changed: {}, drained: "#partition.closed" } },
      },
    },
    /** Its source is paused, and it has nothing in flight. */
    suspended: { tags: "suspended", on: { changed: "looking" } },
    /** Waiting for an operator, whose order comes through the partition's row. */
    stopped: {
      tags: "stopped",
      entry: ({ context: { life, fields, starter } }) => {
        const { cause, message } = starter.registration?.stop ?? {};
        life.logger.error({ ...fields, cause }, `A partition has stopped. ${message}`);
      },
      initial: "waiting",
      states: {
        waiting: { after: { [STOPPED_POLL_MS]: "polling" } },
        polling: {
          invoke: {
            src: "poll",
            input: ({ context }) => context,
            onDone: [
              { guard: ({ event }) => event.output, target: "waiting" },
              { target: "#partition.looking" },
            ],
          },
        },
      },
    },
    closed: { type: "final" },
  },
});
