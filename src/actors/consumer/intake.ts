import type { LogRecord } from "../../mailboxes/log.js";
import type { Address } from "../../model/address.js";
import { backoffMs } from "../../model/retry.js";
import { Failure } from "../../model/failure.js";
import type { Decoded, PartitionPlace, RecordDecoder } from "../topics/consumed-topic.js";
import type { LiveContext } from "./consumer-context.js";
import type { Blocker } from "./partition-report.js";

export const HELD_BACK_RETRY_MS = 100;

/** The tenure knows for how long. */
export type WaitCause = Omit<Blocker, "waitedMs">;

export type Admissible = Exclude<Decoded, { kind: "outage" }>;

/** A decoder that throws has a bug. Letting that end the process would end it again on every delivery. */
export function decodeSafely(
  decoder: RecordDecoder,
  record: LogRecord,
  place?: PartitionPlace,
): Decoded | Promise<Decoded> {
  try {
    const decoded = decoder.decode(record, place);
    return decoded instanceof Promise ? decoded.catch(crashed) : decoded;
  } catch (error) {
    return crashed(error);
  }
}

function crashed(error: unknown): Decoded {
  return { kind: "bad", failure: new Failure("INTERNAL", `Decoding the record failed: ${String(error)}`) };
}

/** Why an operation may not be taken now. The Log's own are never held back for the relays, which may be waiting for them. */
export function heldBack(
  { consumed, store }: LiveContext,
  { path, uri }: Address,
  maySend: boolean,
): WaitCause | undefined {
  const failure = store.heldBack(path);
  if (failure) return { waitsFor: "feed", uri, failure };
  const pending = consumed.time && maySend ? store.effects?.heldBack : undefined;
  return pending && { waitsFor: "relay", uri, failure: pending };
}

/** Decodes the record at the head of a partition, and holds it, with all behind it, until it may be admitted. */
export class Intake {
  readonly #context: LiveContext;
  readonly #place: PartitionPlace;
  readonly #wake: () => void;
  /** The head record's, kept over a wait. */
  #decoded: Decoded | undefined;
  #waiting = false;
  #outages = 0;
  #blocker: WaitCause | undefined;

  constructor(context: LiveContext, place: PartitionPlace, wake: () => void) {
    this.#context = context;
    this.#place = place;
    this.#wake = wake;
  }

  get blocker(): WaitCause | undefined {
    return this.#blocker;
  }

  /** Undefined means wait for `wake`, and then offer the same record again. */
  offer(record: LogRecord, decoder: RecordDecoder): Admissible | undefined {
    if (this.#waiting) return undefined;
    const { environment } = this.#context;
    const { offset } = record;
    const decoded = this.#decoded ?? decodeSafely(decoder, record, this.#place);
    this.#decoded = undefined;
    if (decoded instanceof Promise) {
      this.#waiting = true;
      this.#blocker ??= { waitsFor: "decoder", offset };
      decoded.then((result) => this.#resume(result)).catch(environment.crash);
      return undefined;
    }
    if (decoded.kind === "outage") {
      const delayMs = backoffMs(environment.random, ++this.#outages);
      return this.#wait(delayMs, undefined, { waitsFor: "decoder", offset, failure: decoded.failure });
    }
    if (decoded.kind === "operation") {
      const { address, action } = decoded.operation;
      const cause = heldBack(this.#context, address, action === "merge");
      if (cause) return this.#wait(HELD_BACK_RETRY_MS, decoded, { ...cause, offset });
    }
    this.#outages = 0;
    this.#blocker = undefined;
    return decoded;
  }

  #wait(delayMs: number, decoded: Decoded | undefined, blocker: WaitCause): undefined {
    this.#waiting = true;
    this.#blocker = blocker;
    this.#context.environment.clock.after(delayMs, () => this.#resume(decoded));
    return undefined;
  }

  #resume(decoded: Decoded | undefined): void {
    this.#decoded = decoded;
    this.#waiting = false;
    this.#wake();
  }
}
