import { setup } from "xstate";

export type WriterEvent = "reserve" | "append" | "record" | "answer";

/** One publish of a writer in this process. Whether it is open, closed or failed is kept in the Store. */
export const writerChart = setup({ types: { events: {} as { type: WriterEvent } } }).createMachine({
  id: "writer",
  initial: "idle",
  states: {
    idle: { on: { reserve: "reserving" } },
    /** Checking the epoch and sequence, and storing the reservation. */
    reserving: { on: { append: "appending", answer: "idle" } },
    appending: { on: { record: "recording" } },
    /** Storing the offsets, or that the writer has failed. */
    recording: { on: { answer: "idle" } },
  },
});
