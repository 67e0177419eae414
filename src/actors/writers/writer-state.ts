// A writer's stored state, and every rule for changing it, without I/O. Opening a writer raises its epoch, which
// fences the producer that had it before. Batches come one at a time, in sequence. Each is reserved in the row with
// its hash before any of it is appended, and finished with its offsets after. So after a crash a resend is known for
// what it is, and appends only the records that the Log lacks.

import { z } from "zod";
import { invariant } from "../../model/invariant.js";

/** How many finished batches keep their hash, and how many offset ranges all but the latest may keep. */
const REMEMBERED_BATCHES = 8;
const REMEMBERED_RANGES = 32;
const REMEMBERED_GIVEN_UP = 16;

const count = z.int().nonnegative();
const rangeSchema = z.tuple([count, count, count]);

/** A partition, and the first and last offset of a batch on it. */
export type OffsetRange = z.infer<typeof rangeSchema>;

const reservationSchema = z.object({
  epoch: count,
  hash: z.string(),
  at_ms: z.number(),
  /** How many partitions the Log had, so that a resend places each record as the first try did. */
  partitions: count,
  /** Pairs of a partition and an offset that no record of the batch lies before. */
  from: z.array(z.tuple([count, count])),
});

export type Reservation = z.infer<typeof reservationSchema>;

export const writerStateSchema = z.object({
  /** The id with a random incarnation. It names the writer's marks, and is kept across epochs. */
  name: z.string(),
  epoch: count,
  status: z.enum(["open", "closed", "failed"]),
  /** The first sequence that is neither finished nor given up. */
  next: count,
  /** Of the batch `next`, from before it is appended until its offsets are stored. */
  reserved: reservationSchema.optional(),
  /** The latest first. */
  finished: z.array(
    z.object({ sequence: count, hash: z.string(), offsets: z.array(rangeSchema).optional() }),
  ),
  given_up: z.array(count),
  expires_at_ms: z.number(),
});

export type WriterState = z.infer<typeof writerStateSchema>;

export type RefusalReason =
  "unknown" | "fenced" | "closed" | "failed" | "out_of_sequence" | "different_body" | "given_up";

/** The request does not fit the writer's state. Unless `outcomeUnknown`, it has changed nothing. */
export class WriterRefusal {
  constructor(
    readonly reason: RefusalReason,
    readonly message: string,
    readonly expected?: { readonly epoch: number; readonly nextSequence: number },
    readonly outcomeUnknown = false,
  ) {}

  /** For a publish that the change of state overtook. */
  afterAppend(): WriterRefusal {
    const message = `${this.message} This batch was under way, and may be in the Log.`;
    return new WriterRefusal(this.reason, message, this.expected, true);
  }
}

export interface BatchIdentity {
  readonly epoch: number;
  readonly sequence: number;
  readonly hash: string;
}

export type Verdict =
  | WriterRefusal
  /** The offsets are undefined for a batch that is too old to be remembered. */
  | { readonly kind: "duplicate"; readonly offsets: readonly OffsetRange[] | undefined }
  | { readonly kind: "new" }
  | { readonly kind: "resend"; readonly reservation: Reservation };

export const UNKNOWN_WRITER = new WriterRefusal(
  "unknown",
  "There is no such writer: it was never opened, or it was idle for so long that it expired. Open it.",
);

/** The first epoch is the time, so that it also fences the epochs of an earlier incarnation that has expired. */
export function firstState(name: string, nowMs: number): WriterState {
  return {
    name,
    epoch: Math.floor(nowMs),
    status: "open",
    next: 0,
    finished: [],
    given_up: [],
    expires_at_ms: 0,
  };
}

export function reopened(state: WriterState): WriterState {
  return { ...state, epoch: state.epoch + 1, status: "open" };
}

export function epochRefusal(state: WriterState, epoch: number): WriterRefusal | undefined {
  if (epoch === state.epoch) return undefined;
  const cause = epoch < state.epoch ? "is fenced: the writer has been opened again" : "was never given out";
  return refuse(state, "fenced", `Epoch ${epoch} ${cause}. Its epoch is now ${state.epoch}.`);
}

export function judge(state: WriterState, { epoch, sequence, hash }: BatchIdentity): Verdict {
  const fenced = epochRefusal(state, epoch);
  if (fenced) return fenced;
  if (state.status === "closed") return refuse(state, "closed", "The writer is closed. Open it again.");
  const { next, reserved } = state;
  if (state.status === "failed") {
    const message = `The writer failed while batch ${next} was being appended. Open it, and send that batch again.`;
    return refuse(state, "failed", message);
  }
  if (sequence < next) return judgeEarlier(state, sequence, hash);
  // Within its own epoch an unfinished batch may still be on its way, and must not be given up by accident.
  const mayGiveUp = reserved !== undefined && reserved.epoch < epoch;
  if (sequence > next + (mayGiveUp ? 1 : 0)) {
    const unfinished = reserved ? ", which is not finished. Send one batch at a time" : "";
    return refuse(
      state,
      "out_of_sequence",
      `Sequence ${sequence} leaves a gap: expected ${next}${unfinished}.`,
    );
  }
  if (!reserved || sequence > next) return { kind: "new" };
  if (reserved.hash === hash) return { kind: "resend", reservation: reserved };
  return refuse(
    state,
    "different_body",
    `Batch ${next} was begun with other operations, and some may be in the Log. Send those again, ` +
      `or give it up by sending sequence ${next + 1}${mayGiveUp ? "" : " after opening the writer again"}.`,
  );
}

function judgeEarlier(state: WriterState, sequence: number, hash: string): Verdict {
  const expected = `The next sequence is ${state.next}.`;
  if (state.given_up.includes(sequence)) {
    return refuse(
      state,
      "given_up",
      `Batch ${sequence} was given up, and may be in the Log in part. ${expected}`,
    );
  }
  const batch = state.finished.find((finished) => finished.sequence === sequence);
  if (!batch || batch.hash === hash) return { kind: "duplicate", offsets: batch?.offsets };
  return refuse(state, "different_body", `Sequence ${sequence} was used for other operations. ${expected}`);
}

/** The state in which a batch that was judged new, or a resend, is the one in flight. */
export function reserving(
  state: WriterState,
  sequence: number,
  reserved: Reservation | undefined,
): WriterState {
  const skips = sequence === state.next + 1 && state.reserved !== undefined;
  invariant(sequence === state.next || skips, "a writer's sequence passes over only a batch that was begun");
  const givenUp = skips ? [state.next, ...state.given_up] : state.given_up;
  return { ...state, next: sequence, reserved, given_up: givenUp.slice(0, REMEMBERED_GIVEN_UP) };
}

export function finishing(state: WriterState, hash: string, offsets: OffsetRange[]): WriterState {
  let ranges = 0;
  const earlier = state.finished.slice(0, REMEMBERED_BATCHES - 1).map((batch) => {
    ranges += batch.offsets?.length ?? 0;
    return ranges <= REMEMBERED_RANGES ? batch : { sequence: batch.sequence, hash: batch.hash };
  });
  const finished = [{ sequence: state.next, hash, offsets }, ...earlier];
  return { ...state, next: state.next + 1, reserved: undefined, finished };
}

function refuse({ epoch, next }: WriterState, reason: RefusalReason, message: string): WriterRefusal {
  return new WriterRefusal(reason, message, { epoch, nextSequence: next });
}
