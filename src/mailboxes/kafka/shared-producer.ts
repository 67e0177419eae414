import type { Producer } from "kafkajs";
import type { OutgoingRecord } from "../log.js";
import { KafkaClient, type KafkaContext } from "./kafka-client.js";
import { NotYetError } from "./kafka-errors.js";
import { interceptProduce, type ProduceRequest, type ProducingBroker } from "./kafkajs-internals.js";
import { kafkajs } from "./private-kafkajs.js";

const ALL_REPLICAS = -1;
const MAX_EPOCH = 32_000;
/** From here kafkajs starts again at 0, which the broker takes only under a new epoch. */
const MAX_SEQUENCE = 2 ** 31 - 1;

/** Runs around each try at writing a batch. */
export type Attempt = (write: () => Promise<unknown>) => Promise<unknown>;

interface PartitionState {
  attempt?: Attempt | undefined;
  epoch: number;
  /** The first sequence of the latest batch, as the broker got it. */
  lastSent: number;
  /** The sequence of kafkajs at which this epoch began. Undefined when the next batch begins one. */
  firstSequence: number | undefined;
  /** Set once the epochs of the producer's own id are used up. */
  producerId?: number;
}

/** One idempotent kafkajs producer, shared by some partitions of a topic. Each may have one send in flight. */
export class SharedProducer {
  readonly #client: KafkaClient<Producer>;
  readonly #timeoutMs: number;
  readonly #partitions = new Map<number, PartitionState>();
  #connected: Promise<void> | undefined;

  constructor(
    context: KafkaContext,
    readonly topic: string,
  ) {
    this.#timeoutMs = Math.ceil(context.settings.requestTimeoutMs / 2);
    this.#client = new KafkaClient(context, topic, (kafka) =>
      kafka.producer({
        idempotent: true,
        allowAutoTopicCreation: false,
        createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
        // The least that kafkajs allows. The caller resends for as long as its records are wanted.
        retry: { retries: 1, initialRetryTime: 5 },
      }),
    );
    interceptProduce(this.#client.cluster, (request, broker) => this.#produce(request, broker));
  }

  async ready(partition: number): Promise<void> {
    await this.#client.partition(partition);
    // Two connects at once would each take a producer id.
    await (this.#connected ??= this.#client.role.connect().catch((error: unknown) => {
      this.#connected = undefined;
      throw error;
    }));
  }

  /** Resolves to the offset of the first record. */
  async send(partition: number, records: readonly OutgoingRecord[], attempt: Attempt): Promise<number> {
    const state = this.#state(partition);
    const messages = records.map(({ key, value, headers = {}, timeMs }) => ({
      partition,
      key,
      value,
      headers,
      ...(timeMs !== undefined && { timestamp: String(timeMs) }),
    }));
    state.attempt = attempt;
    const reply = await this.#client.role
      .send({ topic: this.topic, messages, acks: ALL_REPLICAS, timeout: this.#timeoutMs })
      .finally(() => (state.attempt = undefined));
    // A send resolves even when it found no leader to write to.
    const offset = Number(reply[0]?.baseOffset);
    if (!(offset >= 0)) throw new NotYetError("the broker's acknowledgement names no offset");
    return offset;
  }

  /**
   * Gives the partition's next batch a higher epoch. Once the broker has seen that, it refuses the old one, so a batch
   * that was given up cannot land behind later ones. Under a new producer's id it could.
   */
  fence(partition: number): void {
    this.#state(partition).firstSequence = undefined;
  }

  forget(): void {
    this.#client.forget();
  }

  close(): void {
    this.#client.destroy();
  }

  #state(partition: number): PartitionState {
    let state = this.#partitions.get(partition);
    if (!state) this.#partitions.set(partition, (state = { epoch: 0, lastSent: 0, firstSequence: 0 }));
    return state;
  }

  async #produce(request: ProduceRequest, broker: ProducingBroker): Promise<unknown> {
    const batch = request.topicData[0]?.partitions[0];
    const state = batch && this.#partitions.get(batch.partition);
    if (!batch || !state?.attempt) throw new Error("kafkajs sends a batch that nobody asked for");
    const { attempt } = state;
    const sequence = batch.firstSequence ?? 0;
    if (state.firstSequence === undefined) {
      if (state.epoch === MAX_EPOCH) {
        state.producerId = (await broker.initProducerId({})).producerId;
        state.epoch = 0;
      }
      state.epoch++;
      state.firstSequence = sequence;
    }
    // After a failed send across that point, kafkajs counts back from 0, so the resend keeps its first number.
    const firstSequence = sequence < state.firstSequence ? state.lastSent : sequence - state.firstSequence;
    state.lastSent = firstSequence;
    const reply = await attempt(() =>
      broker.produce({
        ...request,
        ...(state.producerId !== undefined && { producerId: state.producerId }),
        producerEpoch: state.epoch,
        topicData: [{ topic: this.topic, partitions: [{ ...batch, firstSequence }] }],
      }),
    );
    if (sequence < state.firstSequence || sequence + batch.messages.length >= MAX_SEQUENCE)
      this.fence(batch.partition);
    return reply;
  }
}
