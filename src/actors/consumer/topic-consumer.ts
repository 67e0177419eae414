import type { Assignment, Membership } from "../../mailboxes/log.js";
import { sleep, within } from "../../model/environment.js";
import type { Failure } from "../../model/failure.js";
import { type Chore, chore } from "../supervision/supervised.js";
import type { RecordDecoder } from "../topics/consumed-topic.js";
import type { ConsumerContext } from "./consumer-context.js";
import type { Definitions } from "./definitions.js";
import { type ConsumerReport, PartitionConsumer } from "./partition-consumer.js";
import type { PartitionReport } from "./partition-report.js";

const END_OFFSETS_REFRESH_MS = 5000;
/** Inspection is needed most when the Log is down, so it answers from what it last knew. */
const INSPECT_WAIT_MS = 1000;

/** This process's membership of one topic's group, with an actor for each partition that it is assigned. */
export class TopicConsumer {
  readonly context: ConsumerContext;
  readonly #consumers = new Map<number, PartitionConsumer>();
  readonly #endOffsets: Chore;
  #membership: Membership | undefined;

  constructor(context: ConsumerContext) {
    const { consumed, environment } = context;
    this.context = context;
    this.#endOffsets = chore({ kind: "topic", fields: { topic: consumed.topic }, environment }, (signal) =>
      this.#followEndOffsets(signal),
    );
    context.switch?.onChange(() => this.#changed());
  }

  get failure(): Failure | undefined {
    return this.#membership?.failure;
  }

  start(): void {
    if (this.#membership || this.#endOffsets.stopping) return;
    const { log, group, topic } = this.context.consumed;
    this.#membership = log.join(group, topic, (assignment) => this.#assigned(assignment));
    this.#endOffsets.start();
  }

  /** Commits what resolves in time, and only then leaves the group. */
  async stop(): Promise<void> {
    void this.#endOffsets.stop();
    const consumers = [...this.#consumers.values()];
    const { environment, settings } = this.context;
    await within(
      environment.clock,
      settings.drainTimeoutMs,
      Promise.all(consumers.map((consumer) => consumer.drain())),
    );
    for (const consumer of consumers) consumer.abandon();
    await this.#membership?.leave();
  }

  /** Each partition finishes what it has taken, gives back the offsets that it has not, and goes on under these. */
  redefine(decoder: RecordDecoder, definitions: Definitions | undefined): void {
    this.context.consumed = { ...this.context.consumed, decoder };
    this.context.definitions = definitions;
    this.#changed();
  }

  /** False unless this process holds the partition, and its actor has `failed`. */
  revive(partition: number): boolean {
    return this.#consumers.get(partition)?.revive() ?? false;
  }

  /** The partitions that this process holds. */
  report(): PartitionReport[] {
    return [...this.#consumers]
      .sort(([a], [b]) => a - b)
      .map(([partition, consumer]) => this.#report(partition, consumer.report()));
  }

  /** Every partition, with offsets fresh from the Log. */
  async inspect(): Promise<PartitionReport[]> {
    const { view, environment } = this.context;
    await within(environment.clock, INSPECT_WAIT_MS, Promise.all([view.committed(), view.watermarks()]));
    const partitions = new Set([...view.lastWatermarks.keys(), ...this.#consumers.keys()]);
    return [...partitions].map((partition) =>
      this.#report(
        partition,
        this.#consumers.get(partition)?.report() ?? {
          state: "elsewhere",
          committedOffset: view.lastCommitted[partition],
          inFlight: 0,
          inFlightBytes: 0,
          readAheadBytes: 0,
        },
      ),
    );
  }

  #changed(): void {
    for (const consumer of this.#consumers.values()) consumer.changed();
  }

  #report(partition: number, report: ConsumerReport): PartitionReport {
    const { store, consumed, view } = this.context;
    const { origin, name, topic, group } = consumed;
    const watermarks = view.lastWatermarks[partition];
    const endOffset = watermarks && Math.max(watermarks.end, report.resolvedOffset ?? 0);
    const from = report.committedOffset ?? watermarks?.start ?? 0;
    const lag = endOffset === undefined ? undefined : Math.max(0, endOffset - from);
    return { store: store.name, origin, name, topic, group, partition, ...report, endOffset, lag };
  }

  #assigned(assignment: Assignment): void {
    const { partition, signal } = assignment;
    if (this.#endOffsets.stopping || signal.aborted) return;
    const consumer = new PartitionConsumer(this.context, assignment);
    this.#consumers.set(partition, consumer);
    signal.addEventListener("abort", () => {
      if (this.#consumers.get(partition) === consumer) this.#consumers.delete(partition);
    });
    this.context.consumed.assigned?.(partition, signal);
  }

  /** A paused partition fetches nothing, and its lag must still be seen to grow. */
  async #followEndOffsets(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      if (this.#consumers.size > 0) await this.context.view.watermarks();
      await sleep(this.context.environment.clock, END_OFFSETS_REFRESH_MS, signal);
    }
  }
}
