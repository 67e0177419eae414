import { assign, fromPromise, setup } from "xstate";
import type { Failure } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import type { TaggedBatch } from "../topics/batch-appender.js";
import type { WriterRow } from "./writer-rows.js";
import type { OffsetRange, Reservation } from "./writer-state.js";

export interface Reserved {
  readonly row: WriterRow;
  readonly tagged: TaggedBatch;
  readonly reservation: Reservation;
  readonly resend: boolean;
}

export interface PublishSteps {
  /** Gives nothing when the batch has its answer already: it is refused, or a duplicate. */
  reserve(): Promise<Reserved | undefined>;
  append(reserved: Reserved): Promise<OffsetRange[] | Failure>;
  record(reserved: Reserved, offsets: OffsetRange[] | Failure): Promise<void>;
}

interface Context {
  readonly steps: PublishSteps;
  readonly reserved?: Reserved | undefined;
  readonly offsets: OffsetRange[] | Failure;
}

/** One publish of a writer in this process. Whether it is open, closed or failed is kept in the Store. */
export const writerChart = setup({
  types: { context: {} as Context, input: {} as PublishSteps },
  actors: {
    reserve: fromPromise(({ input }: { input: Context }) => input.steps.reserve()),
    append: fromPromise(async ({ input }: { input: Context }) => input.steps.append(reservedIn(input))),
    record: fromPromise(async ({ input }: { input: Context }) =>
      input.steps.record(reservedIn(input), input.offsets),
    ),
  },
}).createMachine({
  id: "writer",
  context: ({ input }) => ({ steps: input, offsets: [] }),
  initial: "reserving",
  states: {
    /** Checking the epoch and sequence, and storing the reservation. */
    reserving: {
      invoke: {
        src: "reserve",
        input: ({ context }) => context,
        onDone: [
          { guard: ({ event }) => !event.output, target: "idle" },
          { target: "appending", actions: assign({ reserved: ({ event }) => event.output }) },
        ],
      },
    },
    appending: {
      invoke: {
        src: "append",
        input: ({ context }) => context,
        onDone: { target: "recording", actions: assign({ offsets: ({ event }) => event.output }) },
      },
    },
    /** Storing the offsets, or that the writer has failed. */
    recording: { invoke: { src: "record", input: ({ context }) => context, onDone: "idle" } },
    idle: { type: "final" },
  },
});

function reservedIn({ reserved }: Context): Reserved {
  invariant(reserved, "a batch is reserved before it is appended");
  return reserved;
}
