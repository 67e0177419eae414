import PQueue from "p-queue";
import type { Environment } from "../../model/environment.js";
import { Failure, overloaded, withUnknownOutcome } from "../../model/failure.js";
import type { Operation } from "../../model/operation.js";
import { WRITER_HEADER, writerTagText } from "../../model/records/writer-tag.js";
import type { Acceptor } from "../acceptance/acceptor.js";
import { Supervised } from "../supervision/supervised.js";
import type { LogTopics, OpenTopics } from "../topics/log-topics.js";
import type { PlacedRecord } from "../topics/publish.js";
import type { LogCounters } from "../consumer/partition-report.js";
import type { BatchAppender, TaggedBatch } from "../topics/batch-appender.js";
import { batchHash } from "./batch-hash.js";
import { type PublishSteps, type Reserved, writerChart } from "./writer-chart.js";
import { CONTENDED, ROW_TRIES, type WriterRow, type WriterRows } from "./writer-rows.js";
import {
  type BatchIdentity,
  finishing,
  judge,
  type OffsetRange,
  type Reservation,
  reserving,
  UNKNOWN_WRITER,
  WriterRefusal,
  type WriterState,
} from "./writer-state.js";

/** A writer sends one batch at a time, so only resends of it ever wait. */
const MAILBOX_CAPACITY = 8;

export interface WriterParts {
  readonly rows: WriterRows;
  readonly topics: LogTopics;
  readonly acceptor: Acceptor;
  readonly appender: BatchAppender;
  readonly counters: LogCounters;
  readonly environment: Environment;
}

export interface Batch {
  readonly epoch: number;
  readonly sequence: number;
  readonly operations: readonly Operation[];
}

export interface Published {
  /** Empty for a duplicate that is too old to be remembered. */
  readonly offsets: readonly OffsetRange[];
  readonly duplicate: boolean;
}

/** One operation can never be logged, so none of its batch was. */
export class BadOperation {
  constructor(
    readonly index: number,
    readonly failure: Failure,
  ) {}
}

export type PublishOutcome = Published | WriterRefusal | BadOperation | Failure;

export interface WriterReport {
  readonly id: string;
  /** A state of the writer chart. */
  readonly state: string;
  readonly mailbox: number;
  readonly operations: number;
  readonly batches: number;
  readonly conflicts: number;
  /** As this process last saw it. */
  readonly stored: WriterState | undefined;
  readonly lastFailure: Failure | undefined;
}

/** Publishes one writer's batches, one at a time: reserve, append, store the offsets, answer. */
export class WriterActor {
  readonly #id: string;
  readonly #parts: WriterParts;
  readonly #mailbox = new PQueue({ concurrency: 1 });
  readonly #totals = { operations: 0, batches: 0, conflicts: 0 };
  /** Saves a read. Only a conditional write ever rests on it, so a stale one costs a conflict and no more. */
  #cached: WriterRow | undefined;
  #lastFailure: Failure | undefined;
  #publishing: Supervised<typeof writerChart> | undefined;

  constructor(id: string, parts: WriterParts) {
    this.#id = id;
    this.#parts = parts;
  }

  get idle(): boolean {
    return this.#mailbox.size + this.#mailbox.pending === 0;
  }

  remember(row: WriterRow): void {
    this.#cached = row;
  }

  report(): WriterReport {
    return {
      id: this.#id,
      state: this.#publishing?.state ?? "idle",
      mailbox: this.#mailbox.size,
      ...this.#totals,
      stored: this.#cached?.state,
      lastFailure: this.#lastFailure,
    };
  }

  async publish(batch: Batch): Promise<PublishOutcome> {
    if (this.#mailbox.size >= MAILBOX_CAPACITY) {
      return overloaded(`${MAILBOX_CAPACITY} batches already wait for this writer. Send one at a time.`);
    }
    return this.#mailbox.add(() => this.#publish(batch));
  }

  /** A bug ends one publish as a crash of the process would: the stored reservation lets a resend finish it. */
  async #publish({ epoch, sequence, operations }: Batch): Promise<PublishOutcome> {
    const { appender, counters, environment } = this.#parts;
    const identity = { epoch, sequence, hash: batchHash(operations) };
    let outcome: PublishOutcome | undefined;
    const steps: PublishSteps = {
      reserve: async () => {
        const reserved = await this.#reserve(identity, operations);
        if ("reservation" in reserved) return reserved;
        outcome = reserved;
        return undefined;
      },
      append: ({ tagged, reservation, resend }) => appender.append(tagged, reservation.from, resend),
      record: async ({ row }, offsets) => void (outcome = await this.#record(identity, row, offsets)),
    };
    const fields = { writer: this.#id };
    const actor = (this.#publishing = new Supervised(
      writerChart,
      { kind: "writer", fields, environment, maxBugs: 1 },
      () => steps,
    ));
    actor.start();
    await actor.ended;
    void actor.stop();
    this.#publishing = undefined;
    outcome ??= withUnknownOutcome(new Failure("INTERNAL", "Sluice met a bug. Send the same batch again."));
    if (outcome instanceof Failure) this.#lastFailure = outcome;
    if ("offsets" in outcome && !outcome.duplicate) {
      counters.accepted += operations.length;
      this.#totals.operations += operations.length;
      this.#totals.batches++;
    }
    return outcome;
  }

  async #reserve(
    identity: BatchIdentity,
    operations: readonly Operation[],
  ): Promise<Reserved | PublishOutcome> {
    const { topics, appender, environment } = this.#parts;
    const { epoch, sequence, hash } = identity;
    const open = topics.known ?? (await topics.open());
    if (open instanceof Failure) return topics.outage(open);
    for (let tries = 0; tries < ROW_TRIES; tries++) {
      const row = await this.#rowFor(identity);
      if (row instanceof Failure) return row;
      const { state } = row;
      if (!state) return UNKNOWN_WRITER;
      const verdict = judge(state, identity);
      const refused = verdict instanceof WriterRefusal;
      if (refused && verdict.reason !== "different_body") return verdict;
      if (!refused && verdict.kind === "duplicate" && verdict.offsets)
        return this.#duplicate(row, state, verdict.offsets);

      const earlier = !refused && verdict.kind === "resend" ? verdict.reservation : undefined;
      const plan = earlier ?? {
        at_ms: Math.floor(environment.clock.nowMs()),
        partitions: open.writes.partitions,
      };
      const tagged = this.#tag(state.name, sequence, operations, open, plan);
      // A bad batch never took its sequence, and the producer's next batch did. So a producer that sends both again
      // must hear that the first is bad, and not that it differs or is a duplicate, or it falls out of step.
      if (tagged instanceof BadOperation) return tagged;
      if (refused) return verdict;
      if (verdict.kind === "duplicate") return this.#duplicate(row, state, []);
      const from = earlier?.from ?? (await appender.starts(tagged.records));
      if (from instanceof Failure) return from;
      const reservation = { ...plan, epoch, hash, from };
      const written = await this.#write(reserving(state, sequence, reservation), row);
      if (written instanceof Failure) return written;
      if (written !== "conflict") return { row: written, tagged, reservation, resend: earlier !== undefined };
    }
    return CONTENDED;
  }

  /** The cached row serves only for a batch that it takes to be new, since a commit will then confirm it. */
  async #rowFor(identity: BatchIdentity): Promise<WriterRow | Failure> {
    const cached = this.#cached;
    if (!cached?.state || cached.state.expires_at_ms <= this.#parts.environment.clock.nowMs())
      return this.#read();
    const verdict = judge(cached.state, identity);
    return verdict instanceof WriterRefusal || verdict.kind !== "new" ? this.#read() : cached;
  }

  /** The write keeps a producer that is only sending old batches again from expiring. */
  async #duplicate(row: WriterRow, state: WriterState, offsets: readonly OffsetRange[]): Promise<Published> {
    if (this.#parts.rows.halfExpired(state)) await this.#write(state, row);
    return { offsets, duplicate: true };
  }

  #tag(
    writer: string,
    sequence: number,
    operations: readonly Operation[],
    open: OpenTopics,
    { at_ms, partitions }: Pick<Reservation, "at_ms" | "partitions">,
  ): TaggedBatch | BadOperation {
    const asReserved = { ...open, writes: { ...open.writes, partitions } };
    const records: PlacedRecord[] = [];
    for (const [rank, operation] of operations.entries()) {
      const headers = { [WRITER_HEADER]: writerTagText({ writer, sequence, rank }) };
      const record = this.#parts.acceptor.prepare(operation, asReserved, at_ms, headers);
      if (record instanceof Failure) return new BadOperation(rank, record);
      records.push(record);
    }
    return { writer, sequence, header: WRITER_HEADER, records };
  }

  /** Stores the offsets, or that the writer has failed. */
  async #record(
    identity: BatchIdentity,
    reserved: WriterRow,
    offsets: OffsetRange[] | Failure,
  ): Promise<PublishOutcome> {
    let storeFailure: Failure | undefined;
    for (let tries = 0; tries < ROW_TRIES; tries++) {
      const row = tries === 0 ? reserved : await this.#read();
      if (row instanceof Failure) {
        storeFailure = row;
        break;
      }
      const { state } = row;
      if (!state) return UNKNOWN_WRITER.afterAppend();
      // Meanwhile the writer may have been opened again, or a resend elsewhere may have finished the batch.
      const verdict = judge(state, identity);
      if (verdict instanceof WriterRefusal) return verdict.afterAppend();
      // After a write that failed, it is taken to be that write which finished the batch.
      if (verdict.kind === "duplicate") return { offsets: verdict.offsets ?? [], duplicate: !storeFailure };
      const next: WriterState =
        offsets instanceof Failure
          ? { ...state, status: "failed" }
          : finishing(reserving(state, identity.sequence, undefined), identity.hash, offsets);
      const written = await this.#write(next, row);
      if (written === "conflict") continue;
      if (offsets instanceof Failure) break;
      if (!(written instanceof Failure)) return { offsets, duplicate: false };
      storeFailure = written;
    }
    const { code, message } = offsets instanceof Failure ? offsets : (storeFailure ?? CONTENDED);
    const advice =
      offsets instanceof Failure
        ? "The writer has failed, and some of the batch may be in the Log. Open it, and send the same batch again."
        : "The batch is in the Log, but its offsets are not stored. Send the same batch again.";
    return withUnknownOutcome(new Failure(code, `${advice} The cause: ${message}`));
  }

  async #read(): Promise<WriterRow | Failure> {
    const row = await this.#parts.rows.read(this.#id);
    this.#cached = row instanceof Failure ? undefined : row;
    return row;
  }

  async #write(state: WriterState, over: WriterRow): Promise<WriterRow | "conflict" | Failure> {
    const written = await this.#parts.rows.write(this.#id, state, over);
    if (written === "conflict") this.#totals.conflicts++;
    this.#cached = written === "conflict" || written instanceof Failure ? undefined : written;
    return written;
  }
}
