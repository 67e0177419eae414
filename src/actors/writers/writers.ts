import { escapeSegment } from "../../model/address.js";
import { Failure, invalid } from "../../model/failure.js";
import {
  type Batch,
  type PublishOutcome,
  WriterActor,
  type WriterParts,
  type WriterReport,
} from "./writer-actor.js";
import { CONTENDED, ROW_TRIES } from "./writer-rows.js";
import {
  epochRefusal,
  firstState,
  reopened,
  UNKNOWN_WRITER,
  WriterRefusal,
  type WriterState,
} from "./writer-state.js";

const MAX_ID_BYTES = 128;
const NAME_ID_LENGTH = 24;
const INCARNATION_BYTES = 9;
/** Idle actors beyond this many retire, the longest unused first. */
const MAX_ACTORS = 1000;
/** An open or a close must get through although publishes keep changing the row. */
const CHANGE_TRIES = 4 * ROW_TRIES;

export interface Opened {
  readonly epoch: number;
  readonly nextSequence: number;
  /** The batch `nextSequence` was begun, and some of it may be in the Log. */
  readonly unfinished: boolean;
}

/** The writers of one Store. Their state is in the Store, so any process can serve any of them. */
export class Writers {
  readonly #parts: WriterParts;
  readonly #store: { readonly name: string; readonly exactlyOnce: boolean };
  /** The longest unused first. */
  readonly #actors = new Map<string, WriterActor>();

  constructor(store: { readonly name: string; readonly exactlyOnce: boolean }, parts: WriterParts) {
    this.#store = store;
    this.#parts = parts;
  }

  /** It does not queue behind a publish, since a stuck publish is what it must fence. */
  async open(id: string): Promise<Opened | WriterRefusal | Failure> {
    const { clock, random } = this.#parts.environment;
    const incarnation = random.bytes(INCARNATION_BYTES).toString("base64url");
    const state = await this.#change(id, (stored) =>
      stored
        ? reopened(stored)
        : firstState(`${escapeSegment(id).slice(0, NAME_ID_LENGTH)}#${incarnation}`, clock.nowMs()),
    );
    if (state instanceof Failure || state instanceof WriterRefusal) return state;
    return { epoch: state.epoch, nextSequence: state.next, unfinished: state.reserved !== undefined };
  }

  async publish(id: string, batch: Batch): Promise<PublishOutcome> {
    const { acceptor } = this.#parts;
    const { operations } = batch;
    return (
      this.#unusable(id) ??
      acceptor.refusal(operations) ??
      acceptor.admit(operations, () => this.#actor(id).publish(batch))
    );
  }

  /** Closing a closed writer succeeds. */
  async close(id: string, epoch: number): Promise<WriterRefusal | Failure | undefined> {
    const state = await this.#change(id, (stored) =>
      stored ? (epochRefusal(stored, epoch) ?? { ...stored, status: "closed" }) : UNKNOWN_WRITER,
    );
    return state instanceof Failure || state instanceof WriterRefusal ? state : undefined;
  }

  /** Undefined when this Store has no such writer. */
  async epochOf(id: string): Promise<number | undefined | Failure> {
    if (this.#unusable(id)) return undefined;
    const row = await this.#parts.rows.read(id);
    return row instanceof Failure ? row : row.state?.epoch;
  }

  report(): WriterReport[] {
    return [...this.#actors.values()].map((actor) => actor.report());
  }

  #unusable(id: string): Failure | undefined {
    if (!this.#store.exactlyOnce) {
      return invalid(`Writers rest on marks, and the Store ${this.#store.name} has \`exactly_once: false\`.`);
    }
    // A URL cannot carry a dot segment, and a lone surrogate has no UTF-8.
    if (/^\.{0,2}$|\p{Cc}|\p{Cs}/u.test(id) || Buffer.byteLength(id) > MAX_ID_BYTES) {
      return invalid(
        `A writer id must be 1 to ${MAX_ID_BYTES} bytes of printable text, other than "." and "..".`,
      );
    }
    return undefined;
  }

  async #change(
    id: string,
    change: (stored: WriterState | undefined) => WriterState | WriterRefusal,
  ): Promise<WriterState | WriterRefusal | Failure> {
    const { rows } = this.#parts;
    const unusable = this.#unusable(id);
    if (unusable) return unusable;
    for (let tries = 0; tries < CHANGE_TRIES; tries++) {
      const row = await rows.read(id);
      if (row instanceof Failure) return row;
      const next = change(row.state);
      if (next instanceof WriterRefusal) return next;
      const written = await rows.write(id, next, row);
      if (written === "conflict") continue;
      if (written instanceof Failure) return written;
      this.#actor(id).remember(written);
      return next;
    }
    return CONTENDED;
  }

  #actor(id: string): WriterActor {
    const actors = this.#actors;
    const actor = actors.get(id) ?? new WriterActor(id, this.#parts);
    actors.delete(id);
    for (const [oldId, old] of actors) {
      if (actors.size < MAX_ACTORS) break;
      if (old.idle) actors.delete(oldId);
    }
    actors.set(id, actor);
    return actor;
  }
}
