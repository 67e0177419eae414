import { sleep } from "../../model/environment.js";
import { backoffMs } from "../../model/retry.js";
import { type Failure, unavailable } from "../../model/failure.js";
import type { AppendOutcome, OutgoingRecord } from "../log.js";
import { RECORD_FRAMING_BYTES, recordBytes } from "../record-size.js";
import type { KafkaContext } from "./kafka-client.js";
import { errorType, failureOf, isPassing, isUnanswered } from "./kafka-errors.js";
import type { SharedProducer } from "./shared-producer.js";

/** Under a broker's default limit. A topic with a lower one halves it. */
const BATCH_BYTES = 1_000_000;
/** The time that kafkajs takes to group a send's records grows with their square. */
const BATCH_RECORDS = 1000;
const LOGGED_AFTER_FAILURES = 5;

const RECORD_AT_FAULT = new Set<unknown>(["MESSAGE_TOO_LARGE", "RECORD_LIST_TOO_LARGE", "INVALID_RECORD"]);
const PRODUCER_FORGOTTEN = new Set<unknown>([
  "OUT_OF_ORDER_SEQUENCE_NUMBER",
  "UNKNOWN_PRODUCER_ID",
  "INVALID_PRODUCER_EPOCH",
]);
/** Given before anything is written. A leader that steps down may have written first, so that is not among them. */
const NOT_WRITTEN = new Set<unknown>([
  ...RECORD_AT_FAULT,
  ...PRODUCER_FORGOTTEN,
  "NOT_ENOUGH_REPLICAS",
  "TOPIC_AUTHORIZATION_FAILED",
  "CLUSTER_AUTHORIZATION_FAILED",
  "UNKNOWN_TOPIC_OR_PARTITION",
]);

interface Call {
  readonly records: readonly OutgoingRecord[];
  readonly offsets: number[];
  /** How many records after those with offsets are in a batch that may have been written. */
  uncertain: number;
  readonly finish: (failure?: Failure) => void;
}

interface Batch {
  readonly parts: readonly { readonly call: Call; readonly count: number }[];
  readonly records: readonly OutgoingRecord[];
  readonly bytes: number;
}

const WITHDRAWN = Object.assign(new Error("a caller gave up before its records were sent"), {
  retriable: false,
});

/**
 * The queue of one partition. One batch is in flight, and one whose fate is unknown is sent again with the same
 * records. kafkajs gives it the same sequence, which the broker answers with the first copy's offsets.
 */
export class PartitionProducer {
  readonly #context: KafkaContext;
  readonly #producer: SharedProducer;
  readonly #topic: string;
  readonly #partition: number;
  /** Those not answered yet, in order. */
  readonly #calls = new Set<Call>();
  /** Sent, and neither acknowledged nor refused. */
  #doubtful: Batch | undefined;
  #batchBytes = BATCH_BYTES;
  #sending = false;
  #trouble: { readonly sinceMs: number; failure: Failure; count: number } | undefined;

  constructor(context: KafkaContext, producer: SharedProducer, partition: number) {
    this.#context = context;
    this.#producer = producer;
    this.#topic = producer.topic;
    this.#partition = partition;
  }

  append(records: readonly OutgoingRecord[]): Promise<AppendOutcome> {
    const { requestTimeoutMs } = this.#context.settings;
    return new Promise((resolve) => {
      const call: Call = {
        records,
        offsets: [],
        uncertain: 0,
        finish: (failure) => {
          if (!this.#calls.delete(call)) return;
          cancel();
          resolve({ offsets: call.offsets, failure, uncertain: call.uncertain });
        },
      };
      const cancel = this.#context.environment.clock.after(requestTimeoutMs, () =>
        call.finish(
          this.#trouble?.failure ?? unavailable(`Kafka did not answer within ${requestTimeoutMs} ms`),
        ),
      );
      this.#calls.add(call);
      if (!this.#sending) void this.#sendAll();
    });
  }

  async #sendAll(): Promise<void> {
    this.#sending = true;
    while (this.#calls.size > 0) {
      try {
        await this.#sendNext();
        if (this.#trouble) this.#recover();
      } catch (error) {
        await this.#backOff(error);
      }
    }
    this.#batchBytes = BATCH_BYTES;
    this.#sending = false;
  }

  async #sendNext(): Promise<void> {
    await this.#producer.ready(this.#partition);
    if (this.#doubtful?.parts.every(({ call }) => !this.#calls.has(call))) this.#fence();
    if (this.#calls.size === 0) return;

    const batch = this.#doubtful ?? this.#gather();
    let offset: number;
    try {
      offset = await this.#producer.send(this.#partition, batch.records, (write) =>
        this.#attempt(batch, write),
      );
    } catch (error) {
      if (error === WITHDRAWN) return;
      if (!NOT_WRITTEN.has(errorType(error))) throw error;
      return this.#doubtful ? this.#refusedAgain(batch, error) : this.#refused(batch, error);
    }
    this.#doubtful = undefined;
    for (const { call, count } of batch.parts) {
      if (this.#calls.has(call))
        for (let index = 0; index < count; index++) call.offsets.push(offset + index);
      offset += count;
      call.uncertain = 0;
      if (call.offsets.length === call.records.length) call.finish();
    }
  }

  /** Only here do the records leave the process, so only here can they become uncertain. */
  async #attempt(batch: Batch, write: () => Promise<unknown>): Promise<unknown> {
    const resent = this.#doubtful !== undefined;
    if (!resent && batch.parts.some(({ call }) => !this.#calls.has(call))) throw WITHDRAWN;
    this.#doubtful = batch;
    for (const { call, count } of batch.parts) call.uncertain = count;
    try {
      return await write();
    } catch (error) {
      if (!resent && NOT_WRITTEN.has(errorType(error))) {
        this.#doubtful = undefined;
        for (const { call } of batch.parts) call.uncertain = 0;
      }
      throw error;
    }
  }

  #gather(): Batch {
    const parts: Batch["parts"][number][] = [];
    const records: OutgoingRecord[] = [];
    let bytes = 0;
    let full = false;
    for (const call of this.#calls) {
      const before = records.length;
      for (let index = call.offsets.length, record; (record = call.records[index]); index++) {
        const size = recordBytes(record) + RECORD_FRAMING_BYTES;
        full = records.length === BATCH_RECORDS || (records.length > 0 && bytes + size > this.#batchBytes);
        if (full) break;
        bytes += size;
        records.push(record);
      }
      if (records.length > before) parts.push({ call, count: records.length - before });
      if (full) break;
    }
    return { parts, records, bytes };
  }

  /** Nothing was written. A batch with a bad record is halved until that record is alone. */
  #refused(batch: Batch, error: unknown): void {
    if (PRODUCER_FORGOTTEN.has(errorType(error))) this.#fence();
    if (!RECORD_AT_FAULT.has(errorType(error))) throw error;
    if (batch.records.length > 1) this.#batchBytes = batch.bytes / 2;
    else batch.parts[0]?.call.finish(failureOf(error, this.#topic));
  }

  /** This copy was not written, which says nothing of the first. Under a new sequence it could be stored twice. */
  #refusedAgain(batch: Batch, error: unknown): void {
    if (isPassing(error)) throw error;
    const failure = unavailable(
      `Kafka's acknowledgement was lost, and it answered a resend with ${errorType(error)}`,
    );
    for (const { call } of batch.parts) call.finish(failure);
  }

  #fence(): void {
    this.#doubtful = undefined;
    this.#producer.fence(this.#partition);
  }

  async #backOff(error: unknown): Promise<void> {
    const { clock, random, logger } = this.#context.environment;
    const failure = failureOf(error, this.#topic);
    const trouble = (this.#trouble ??= { sinceMs: clock.elapsedMs(), failure, count: 0 });
    trouble.failure = failure;
    this.#producer.forget();
    if (++trouble.count === LOGGED_AFTER_FAILURES) {
      logger.warn(
        { topic: this.#topic, partition: this.#partition, cause: failure.message },
        "cannot append to Kafka",
      );
    }
    const mayPass = isUnanswered(error) || isPassing(error) || PRODUCER_FORGOTTEN.has(errorType(error));
    // In an outage that has already outlasted a call, callers hear at once. A doubt is still worth its full time.
    const outage = clock.elapsedMs() - trouble.sinceMs > this.#context.settings.requestTimeoutMs;
    for (const call of this.#calls) if (!mayPass || (outage && call.uncertain === 0)) call.finish(failure);
    if (this.#calls.size > 0)
      await sleep(clock, backoffMs(random, trouble.count, { firstMs: 5, maxMs: 250 }));
  }

  #recover(): void {
    if (this.#trouble && this.#trouble.count >= LOGGED_AFTER_FAILURES) {
      const fields = { topic: this.#topic, partition: this.#partition };
      this.#context.environment.logger.info(fields, "appending to Kafka again");
    }
    this.#trouble = undefined;
  }
}
