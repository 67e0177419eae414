import { assign, fromPromise, setup } from "xstate";
import type { Failure } from "../../model/failure.js";
import { untaken } from "../supervision/supervised.js";

const PROBE_MS = 2000;

export interface StoreWork {
  readonly sweepMs: number;
  /** Some address actor has work. */
  isBusy(): boolean;
  sweep(): void;
  hasActors(): boolean;
  ping(): Promise<Failure | undefined>;
  drain(): Promise<void>;
}

/** A lone caller makes the Store busy and idle once a request, so the chart hears of that only on a `look`. */
type StoreEvent = { type: "look" | "stop" } | { type: "called"; failure: Failure | undefined };

/** A store-batch actor. `outage` is why the latest backend call failed whole, while no call or probe has worked since. */
export const storeChart = setup({
  types: {
    context: {} as { work: StoreWork; outage: Failure | undefined },
    input: {} as StoreWork,
    events: {} as StoreEvent,
  },
  guards: {
    down: ({ context }) => context.outage !== undefined,
    up: ({ context }) => context.outage === undefined,
    busy: ({ context }) => context.work.isBusy(),
    rested: ({ context }) => !context.work.isBusy(),
  },
  delays: { sweep: ({ context }) => context.work.sweepMs },
  actors: {
    ping: fromPromise(({ input }: { input: StoreWork }) => input.ping()),
    drain: fromPromise(({ input }: { input: StoreWork }) => input.drain()),
  },
}).createMachine({
  id: "store-batch",
  context: ({ input }) => ({ work: input, outage: undefined }),
  initial: "serving",
  on: { look: {}, called: { actions: assign({ outage: ({ event }) => event.failure }) }, "*": untaken },
  states: {
    serving: {
      type: "parallel",
      on: { stop: "draining" },
      states: {
        calls: {
          initial: "idle",
          states: {
            idle: {
              tags: "idle",
              always: [
                { guard: "down", target: "degraded" },
                { guard: "busy", target: "batching" },
              ],
            },
            batching: {
              tags: "batching",
              always: [
                { guard: "down", target: "degraded" },
                { guard: "rested", target: "idle" },
              ],
            },
            /**
             * With no traffic no call would show the recovery, so the Store is pinged. While there is work, its own
             * calls decide: a ping succeeds though the one collection that the work needs is blocked.
             */
            degraded: {
              tags: "degraded",
              always: { guard: "up", target: "idle" },
              initial: "waiting",
              states: {
                waiting: {
                  after: {
                    [PROBE_MS]: [
                      { guard: "rested", target: "probing" },
                      { target: "waiting", reenter: true },
                    ],
                  },
                },
                probing: {
                  invoke: {
                    src: "ping",
                    input: ({ context }) => context.work,
                    onDone: {
                      target: "waiting",
                      actions: assign({ outage: ({ event }) => event.output }),
                    },
                  },
                },
              },
            },
          },
        },
        /** The sweep runs only while there are actors, so an unused Store sets no timer. */
        sweep: {
          initial: "off",
          states: {
            off: { always: { guard: ({ context }) => context.work.hasActors(), target: "due" } },
            due: { after: { sweep: { target: "off", actions: ({ context }) => context.work.sweep() } } },
          },
        },
      },
    },
    draining: { invoke: { src: "drain", input: ({ context }) => context.work, onDone: "stopped" } },
    stopped: { type: "final" },
  },
});
