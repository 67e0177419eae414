import { backoffMs, sleep } from "../../model/environment.js";
import { type Failure, unavailable } from "../../model/failure.js";
import type { AppendOutcome, OutgoingRecord } from "../log.js";
import { encodeBatch, type ProducerStamp, RECORD_FRAMING_BYTES } from "../record-batch.js";
import { recordBytes } from "../record-size.js";
import type { BrokerConnection } from "./broker-connection.js";
import { type KafkaCluster, leaderOf } from "./kafka-cluster.js";
import { ConnectionError, errorType, failureOf, isPassing } from "./kafka-errors.js";
import { API_KEYS, Encoder, produceResponse } from "./kafkajs-protocol.js";

/** Under a broker's default limit. A topic with a lower one halves it. */
const BATCH_BYTES = 1_000_000;
/** A broker takes a connection's requests one at a time, each with its wait for the replicas. */
const LANES_PER_BROKER = 4;
const MAX_EPOCH = 32_000;
const MAX_SEQUENCE = 2 ** 30;
const ALL_REPLICAS = -1;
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
  readonly count: number;
  readonly bytes: Buffer;
}

/**
 * The idempotent producer of one partition. One batch is in flight, and one whose fate is unknown is sent again with
 * the same bytes and sequence, which the broker answers with the first copy's offsets.
 */
export class PartitionProducer {
  readonly #cluster: KafkaCluster;
  readonly #topic: string;
  readonly #partition: number;
  /** Those not answered yet, in order. */
  readonly #calls = new Set<Call>();
  #stamp: ProducerStamp | undefined;
  /** Sent, and neither acknowledged nor refused. */
  #doubtful: Batch | undefined;
  #batchBytes = BATCH_BYTES;
  #sending = false;
  #trouble: { readonly sinceMs: number; failure: Failure; count: number } | undefined;

  constructor(cluster: KafkaCluster, topic: string, partition: number) {
    this.#cluster = cluster;
    this.#topic = topic;
    this.#partition = partition;
  }

  append(records: readonly OutgoingRecord[]): Promise<AppendOutcome> {
    const { requestTimeoutMs } = this.#cluster.settings;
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
      const cancel = this.#cluster.environment.clock.after(requestTimeoutMs, () =>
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
        await this.#setBack(error);
      }
    }
    this.#batchBytes = BATCH_BYTES;
    this.#sending = false;
  }

  async #sendNext(): Promise<void> {
    const topic = await this.#cluster.topicWith(this.#topic, this.#partition);
    const lane = `produce ${this.#partition % LANES_PER_BROKER}`;
    const leader = await this.#cluster.connections.to(leaderOf(topic, this.#partition), lane);
    if (this.#doubtful?.parts.every(({ call }) => !this.#calls.has(call))) this.#newEpoch();
    const stamp = (this.#stamp ??= await this.#register(leader));
    if (this.#calls.size === 0) return;

    const resent = this.#doubtful !== undefined;
    const batch = (this.#doubtful ??= this.#gather(stamp));
    for (const { call, count } of batch.parts) call.uncertain = count;
    let offset: number;
    try {
      offset = await this.#produce(leader, batch.bytes);
    } catch (error) {
      if (!NOT_WRITTEN.has(errorType(error))) throw error;
      return resent ? this.#refusedAgain(batch, error) : this.#refused(batch, error);
    }
    this.#doubtful = undefined;
    this.#stamp = { ...stamp, sequence: stamp.sequence + batch.count };
    if (this.#stamp.sequence > MAX_SEQUENCE) this.#newEpoch();
    for (const { call, count } of batch.parts) {
      if (this.#calls.has(call))
        for (let index = 0; index < count; index++) call.offsets.push(offset + index);
      offset += count;
      call.uncertain = 0;
      if (call.offsets.length === call.records.length) call.finish();
    }
  }

  #gather(stamp: ProducerStamp): Batch {
    const parts: Batch["parts"][number][] = [];
    const records: OutgoingRecord[] = [];
    let room = this.#batchBytes;
    for (const call of this.#calls) {
      const before = records.length;
      for (let index = call.offsets.length, record; (record = call.records[index]); index++) {
        room -= recordBytes(record) + RECORD_FRAMING_BYTES;
        if (room < 0 && records.length > 0) break;
        records.push(record);
      }
      if (records.length > before) parts.push({ call, count: records.length - before });
      if (room < 0) break;
    }
    const bytes = encodeBatch(records, this.#cluster.environment.clock.nowMs(), stamp);
    return { parts, count: records.length, bytes };
  }

  /** Nothing was written. A batch with a bad record is halved until that record is alone. */
  #refused(batch: Batch, error: unknown): void {
    this.#doubtful = undefined;
    for (const { call } of batch.parts) call.uncertain = 0;
    if (PRODUCER_FORGOTTEN.has(errorType(error))) this.#newEpoch();
    if (!RECORD_AT_FAULT.has(errorType(error))) throw error;
    if (batch.count > 1) this.#batchBytes = batch.bytes.length / 2;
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

  /** Once the broker has seen the new epoch it refuses the old, so a late batch cannot land behind later ones. */
  #newEpoch(): void {
    const stamp = this.#stamp;
    this.#doubtful = undefined;
    this.#stamp =
      stamp && stamp.epoch < MAX_EPOCH ? { id: stamp.id, epoch: stamp.epoch + 1, sequence: 0 } : undefined;
  }

  async #setBack(error: unknown): Promise<void> {
    const { clock, random, logger } = this.#cluster.environment;
    const failure = failureOf(error, this.#topic);
    const trouble = (this.#trouble ??= { sinceMs: clock.elapsedMs(), failure, count: 0 });
    trouble.failure = failure;
    this.#cluster.forget(this.#topic);
    if (++trouble.count === LOGGED_AFTER_FAILURES) {
      logger.warn(
        { topic: this.#topic, partition: this.#partition, cause: failure.message },
        "cannot append to Kafka",
      );
    }
    const mayPass =
      error instanceof ConnectionError || isPassing(error) || PRODUCER_FORGOTTEN.has(errorType(error));
    // In an outage that has already outlasted a call, callers hear at once. A doubt is still worth its full time.
    const outage = clock.elapsedMs() - trouble.sinceMs > this.#cluster.settings.requestTimeoutMs;
    for (const call of this.#calls) if (!mayPass || (outage && call.uncertain === 0)) call.finish(failure);
    if (this.#calls.size > 0) await sleep(clock, backoffMs(random, trouble.count, 5, 250));
  }

  #recover(): void {
    if (this.#trouble && this.#trouble.count >= LOGGED_AFTER_FAILURES) {
      const fields = { topic: this.#topic, partition: this.#partition };
      this.#cluster.environment.logger.info(fields, "appending to Kafka again");
    }
    this.#trouble = undefined;
  }

  async #register(broker: BrokerConnection): Promise<ProducerStamp> {
    const { producerId, producerEpoch } = await broker.request("InitProducerId", { transactionalId: null });
    return { id: BigInt(producerId), epoch: producerEpoch, sequence: 0 };
  }

  /** Resolves to the offset of the batch's first record. */
  async #produce(leader: BrokerConnection, batch: Buffer): Promise<number> {
    const body = new Encoder(batch.length + 512)
      .writeString(null) // no transaction
      .writeInt16(ALL_REPLICAS)
      .writeInt32(Math.ceil(this.#cluster.settings.requestTimeoutMs / 2))
      .writeInt32(1) // one topic
      .writeString(this.#topic)
      .writeInt32(1) // one partition
      .writeInt32(this.#partition)
      .writeBytes(batch);
    const request = {
      apiKey: API_KEYS.Produce,
      apiName: "Produce",
      apiVersion: 7,
      encode: () => Promise.resolve(body),
    };
    const reply = await leader.send({ request, response: produceResponse });
    const offset = Number(reply.topics[0]?.partitions[0]?.baseOffset);
    if (!(offset >= 0)) throw new ConnectionError("the broker's acknowledgement names no offset");
    return offset;
  }
}
