import { assign, fromPromise, setup, stateIn } from "xstate";
import type { Failure } from "../../model/failure.js";
import { backoffMs } from "../../model/retry.js";
import type { Life } from "../supervision/life.js";
import { untaken } from "../supervision/supervised.js";

const BACKOFF = { firstMs: 100, maxMs: 5000 };
const LONGEST_NAP_MS = 3600_000;
/** Lets a publish that is nearly done remove its rows. A target that hangs must not hold up a shutdown. */
export const STOP_MS = 2000;

export interface FeedWork {
  readonly life: Life;
  readonly name: string;
  /** Claims the partitions that are newly held, and so learns when they are due. */
  claim(): Promise<Failure | undefined>;
  /** Infinity when there is nothing to wait for. */
  dueInMs(): number;
  publish(): Promise<Failure | undefined>;
}

interface Context extends FeedWork {
  /** Why the latest try failed, and how many have in a row. */
  readonly failure?: Failure | undefined;
  readonly failures: number;
}

/** A feed actor. `changed` says that a partition, a marker or a pause has come or gone, which only a resting feed must hear. */
export const feedChart = setup({
  types: { context: {} as Context, input: {} as FeedWork, events: {} as { type: "changed" | "stop" } },
  actors: {
    claim: fromPromise(({ input }: { input: Context }) => input.claim()),
    publish: fromPromise(({ input }: { input: Context }) => input.publish()),
  },
  guards: { isLast: stateIn({ publishing: "last" }) },
  delays: {
    due: ({ context }) => Math.min(LONGEST_NAP_MS, Math.max(0, Math.ceil(context.dueInMs()))),
    backoff: ({ context }) => backoffMs(context.life.random, context.failures, BACKOFF),
  },
}).createMachine({
  id: "feed",
  context: ({ input }) => ({ ...input, failures: 0 }),
  initial: "claiming",
  on: { changed: {}, stop: ".stopped", "*": untaken },
  states: {
    claiming: {
      tags: "waiting",
      invoke: {
        src: "claim",
        input: ({ context }) => context,
        onDone: [
          { guard: ({ context, event }) => !event.output && context.dueInMs() <= 0, target: "publishing" },
          { target: "tried", actions: assign({ failure: ({ event }) => event.output }) },
        ],
      },
    },
    publishing: {
      tags: "publishing",
      entry: assign({ failure: undefined }),
      invoke: {
        src: "publish",
        input: ({ context }) => context,
        onDone: [
          { guard: "isLast", target: "stopped" },
          { target: "tried", actions: assign({ failure: ({ event }) => event.output }) },
        ],
      },
      initial: "ordinary",
      on: { stop: ".last" },
      states: { ordinary: {}, last: { after: { [STOP_MS]: "#feed.stopped" } } },
    },
    tried: {
      entry: assign({ failures: ({ context }) => (context.failure ? context.failures + 1 : 0) }),
      always: [
        { guard: ({ context }) => context.failures > 0, target: "blocked" },
        { guard: ({ context }) => context.dueInMs() === Infinity, target: "passive" },
        { target: "waiting" },
      ],
    },
    /** Nothing is due: this process holds no partition of the Log, or the feed is paused, or sleeps until it has a change. */
    passive: { on: { changed: "claiming" } },
    waiting: { on: { changed: "claiming" }, after: { due: "claiming" } },
    blocked: {
      entry: ({ context: { life, name, failure, failures } }) => {
        if (failures === 1)
          life.logger.warn({ feed: name, reason: failure?.message }, "A feed cannot publish");
      },
      after: { backoff: "claiming" },
    },
    stopped: { type: "final" },
  },
});
