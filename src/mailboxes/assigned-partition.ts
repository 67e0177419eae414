import type { Failure } from "../model/failure.js";
import { PARTITION_REVOKED } from "./log-failures.js";
import type { Assignment, Receiver, RecordBatch, Watermarks } from "./log.js";

/** Where delivery stands. Each move makes a new one, so a reply to an older cursor is recognised and dropped. */
export interface Cursor {
  readonly offset: number;
  readonly receiver: Receiver;
}

export interface PartitionDriver {
  /** The partition wants records. They must not be delivered from inside this call. */
  wake(): void;
  commit(offset: number): Promise<Failure | undefined>;
}

/** The part of an assignment that all drivers share: its position, its pause and its end. */
export class AssignedPartition implements Assignment {
  readonly #revocation = new AbortController();
  readonly #driver: PartitionDriver;
  readonly signal: AbortSignal = this.#revocation.signal;
  #cursor: Cursor | undefined;
  #paused = false;

  constructor(
    readonly partition: number,
    readonly epoch: number,
    driver: PartitionDriver,
  ) {
    this.#driver = driver;
  }

  /** Undefined while nothing may be delivered. */
  get wanted(): Cursor | undefined {
    return this.#paused || this.signal.aborted ? undefined : this.#cursor;
  }

  start(offset: number, receiver: Receiver): void {
    this.#cursor = { offset, receiver };
    if (this.wanted) this.#driver.wake();
  }

  pause(): void {
    this.#paused = true;
  }

  resume(): void {
    if (!this.#paused) return;
    this.#paused = false;
    if (this.wanted) this.#driver.wake();
  }

  commit(offset: number): Promise<Failure | undefined> {
    return this.signal.aborted ? Promise.resolve(PARTITION_REVOKED) : this.#driver.commit(offset);
  }

  /** Hands over what was read at `from`. Returns the cursor after it, unless the batch was dropped. */
  deliver(from: Cursor, batch: RecordBatch): Cursor | undefined {
    if (!this.#standsAt(from) || batch.nextOffset <= from.offset) return undefined;
    const next = { offset: batch.nextOffset, receiver: from.receiver };
    this.#cursor = next;
    from.receiver.batch(batch);
    return next;
  }

  outOfRange(from: Cursor, watermarks: Watermarks): void {
    if (!this.#standsAt(from)) return;
    this.#cursor = undefined;
    from.receiver.outOfRange(from.offset, watermarks);
  }

  revoke(): void {
    this.#revocation.abort();
  }

  #standsAt(cursor: Cursor): boolean {
    return cursor === this.#cursor && !this.signal.aborted;
  }
}
