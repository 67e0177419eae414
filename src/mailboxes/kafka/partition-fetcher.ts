import type { Consumer } from "kafkajs";
import { sleep } from "../../model/environment.js";
import { backoffMs } from "../../model/retry.js";
import { Failure } from "../../model/failure.js";
import { AssignedPartition } from "../assigned-partition.js";
import type { RecordBatch } from "../log.js";
import { failureOf } from "./kafka-errors.js";
import { batchOf, type FetchedBatch } from "./kafkajs-records.js";
import type { Subscription } from "./subscription.js";
import { REMADE_NOTE, CommitNote, type NoteLookups } from "./commit-note.js";

/** Longer than a poll. A topic that was out of sight for longer may have been made again meanwhile. */
const UNSEEN_MS = 750;
/** The fingerprint is also looked up this long after a delivery or a commit. */
const CHECK_DELAY_MS = 2000;
/** A leader's move takes a failure or two, and is no news. */
const QUIET_FAILURES = 2;
/** Equals no offset, so the consumer is told again where to fetch. */
const ASTRAY = -1;

export interface FetcherOwner {
  readonly consumer: Consumer;
  readonly lookups: NoteLookups;
  /** Sends nothing once `signal` has aborted. */
  commit(
    partition: number,
    offset: number,
    note: string | null,
    signal?: AbortSignal,
  ): Promise<Failure | undefined>;
  /** The partition's assignment has ended, and the group must deal it again. */
  remade(partition: number): void;
}

/** Keeps the consumer's position and pause for one partition in step with its assignment. */
export class PartitionFetcher {
  readonly assigned: AssignedPartition;
  /** Since when the consumer has had it paused. It is handed over paused. */
  pausedAtMs: number | undefined;
  readonly #subscription: Subscription;
  readonly #owner: FetcherOwner;
  readonly #note: CommitNote;
  /** Where the consumer will fetch next. */
  #position: number | undefined;
  #seenAtMs = -Infinity;
  /** Reasons to look for the fingerprint before delivering. A count, since one may arise while a check is under way. */
  #doubts = 1;
  #checking: Promise<Failure | undefined> | undefined;
  #cancelCheck: (() => void) | undefined;
  #resting = false;
  #failures = 0;
  #failure: Failure | undefined;

  constructor(subscription: Subscription, owner: FetcherOwner, partition: number) {
    const { environment } = subscription;
    this.#subscription = subscription;
    this.#owner = owner;
    this.#note = new CommitNote(owner.lookups, partition);
    this.pausedAtMs = environment.clock.elapsedMs();
    this.assigned = new AssignedPartition(partition, subscription.nextEpoch(), {
      wake: () => {
        if (this.#position === undefined) this.#checkLater();
        this.#steer();
      },
      commit: async (offset) => {
        this.#note.committing();
        const failure = await owner.commit(partition, offset, this.#note.text, this.assigned.signal);
        if (this.#note.text) this.#checkLater();
        return failure;
      },
    });
    this.assigned.signal.addEventListener("abort", () => this.#cancelCheck?.());
  }

  get failure(): Failure | undefined {
    return this.#failures > QUIET_FAILURES && this.assigned.wanted ? this.#failure : undefined;
  }

  /** A fetch has answered for this partition. */
  seen(empty: boolean): void {
    const nowMs = this.#subscription.environment.clock.elapsedMs();
    if (nowMs - this.#seenAtMs > UNSEEN_MS) this.doubt();
    this.#seenAtMs = nowMs;
    if (!empty) return;
    this.#failures = 0;
    this.#steer();
  }

  /** Nothing more is delivered until the fingerprint has been found. */
  doubt(): void {
    this.#doubts++;
  }

  /** The broker drops a group's offsets with their topic. */
  offsetVanished(): void {
    if (!this.#note.text) return;
    this.doubt();
    void this.#check();
  }

  async take(fetched: FetchedBatch, resolveOffset: (offset: string) => void): Promise<void> {
    // A check that is under way may have looked before this batch was fetched.
    if (this.#doubts > 0) await this.#checking;
    const failure = this.#doubts > 0 && this.assigned.wanted ? await this.#check() : undefined;
    if (failure) return void this.#rest(failure);
    const from = this.assigned.wanted;
    if (from?.offset === Number(fetched.fetchedOffset)) {
      let batch: RecordBatch;
      try {
        batch = batchOf(fetched.rawMessages, fetched.topic, fetched.partition, from.offset);
      } catch (error) {
        return void this.#rest(failureOf(error, fetched.topic));
      }
      const { records } = batch;
      if (records.length > 0) this.#note.delivered(records.at(records.length - 1));
      this.#failures = 0;
      this.#position = batch.nextOffset;
      resolveOffset(String(batch.nextOffset - 1));
      this.#checkLater();
      this.assigned.deliver(from, batch);
    } else if (from) {
      this.#position = ASTRAY;
    }
    this.#steer();
  }

  /** The broker's word is checked against the watermarks, since it may be about an earlier position. */
  async outOfRange(): Promise<void> {
    const from = this.assigned.wanted;
    if (!from || this.#resting) return this.#steer();
    this.#resting = true;
    this.#steer();
    const all = (await this.#check()) ?? (await this.#subscription.admin.watermarks());
    this.#resting = false;
    const range = all instanceof Failure ? undefined : all[this.assigned.partition];
    if (!range || (from.offset >= range.start && from.offset <= range.end)) {
      return this.#rest(all instanceof Failure ? all : undefined);
    }
    this.assigned.outOfRange(from, range);
    this.#steer();
  }

  /** Seeks, pauses or resumes the consumer, to match what the assignment wants. */
  #steer(): void {
    if (this.assigned.signal.aborted) return;
    const { consumer } = this.#owner;
    const { topic, environment } = this.#subscription;
    const { partition } = this.assigned;
    const from = this.#resting ? undefined : this.assigned.wanted;
    if (from && from.offset !== this.#position) {
      consumer.seek({ topic, partition, offset: String(from.offset) });
      this.#position = from.offset;
    }
    if (from && this.pausedAtMs !== undefined) {
      consumer.resume([{ topic, partitions: [partition] }]);
      this.pausedAtMs = undefined;
    } else if (!from && this.pausedAtMs === undefined) {
      consumer.pause([{ topic, partitions: [partition] }]);
      this.pausedAtMs = environment.clock.elapsedMs();
    }
  }

  /** Leaves this partition out for a while. The others go on. */
  async #rest(failure: Failure | undefined): Promise<void> {
    const { clock, random } = this.#subscription.environment;
    this.#failure = failure;
    this.#resting = true;
    this.#steer();
    const waitMs = backoffMs(random, ++this.#failures, { maxMs: 1000 });
    await sleep(clock, waitMs, this.assigned.signal);
    this.#resting = false;
    this.#steer();
  }

  #checkLater(): void {
    if (this.assigned.signal.aborted) return;
    this.#cancelCheck ??= this.#subscription.environment.clock.after(CHECK_DELAY_MS, () => {
      this.#cancelCheck = undefined;
      void this.#check().then((failure) => failure && this.#checkLater());
    });
  }

  #check(): Promise<Failure | undefined> {
    return (this.#checking ??= this.#lookForFingerprint().finally(() => (this.#checking = undefined)));
  }

  async #lookForFingerprint(): Promise<Failure | undefined> {
    const doubts = this.#doubts;
    const stands = await this.#note.stands();
    if (stands instanceof Failure) return stands;
    if (stands) this.#doubts -= doubts;
    if (stands || this.assigned.signal.aborted) return undefined;
    this.assigned.revoke();
    // Should this fail, the stored offset still has its fingerprint, and the next holder finds the same.
    await this.#owner.commit(this.assigned.partition, 0, REMADE_NOTE);
    this.#owner.remade(this.assigned.partition);
    return undefined;
  }
}
