import { createActor } from "xstate";
import type { Assignment } from "../../mailboxes/log.js";
import { sleep } from "../../model/environment.js";
import { backoffMs } from "../../model/retry.js";
import { Failure } from "../../model/failure.js";
import type { ConsumerContext } from "./consumer-context.js";
import { partitionChart, type PartitionEvent } from "./partition-chart.js";
import { type PartitionRegistry, type Registration, type Stop, stopAt } from "./partition-registry.js";
import type { PartitionReport, RunReport } from "./partition-report.js";
import { PartitionRun, type RunStart } from "./partition-run.js";
import { nextGeneration, type Standing, standingOf } from "./partition-standing.js";
import { stopByWitness } from "./witness.js";

const STOPPED_POLL_MS = 500;

export type ConsumerReport = RunReport & Pick<PartitionReport, "state" | "epoch" | "generation" | "stop">;

/** The actor of one assignment of one partition. It finds where to start, runs, and waits out a stop. */
export class PartitionConsumer {
  readonly closed: Promise<void>;
  readonly #context: ConsumerContext;
  readonly #assignment: Assignment;
  readonly #chart = createActor(partitionChart).start();
  readonly #closing = new AbortController();
  #run: PartitionRun | undefined;
  #registration: Registration | undefined;
  /** A stop that the Store does not know of yet. */
  #foundStop: Stop | undefined;
  /** The committed offset that looked wrong on the last look. */
  #suspect: { readonly committed: number | undefined } | undefined;
  #failure: Failure | undefined;

  constructor(context: ConsumerContext, assignment: Assignment) {
    this.#context = context;
    this.#assignment = assignment;
    assignment.signal.addEventListener("abort", () => this.abandon());
    if (assignment.signal.aborted) this.abandon();
    this.closed = this.#live();
  }

  /** Finishes and commits the records in flight, and then closes. */
  drain(): void {
    this.#closing.abort();
    this.#run?.drain();
  }

  abandon(): void {
    this.#closing.abort();
    this.#run?.end();
  }

  report(): ConsumerReport {
    const failure = this.#failure;
    return {
      state: this.#chart.getSnapshot().value,
      epoch: this.#assignment.epoch,
      generation: this.#registration?.generation,
      stop: this.#foundStop ?? this.#registration?.stop,
      ...(this.#run?.report() ?? {
        committedOffset: this.#context.view.lastCommitted[this.#assignment.partition],
        inFlight: 0,
        inFlightBytes: 0,
        readAheadBytes: 0,
        blocker: failure && { waitsFor: "start", failure },
      }),
    };
  }

  readonly #send = (type: PartitionEvent): void => {
    if (this.#chart.getSnapshot().status === "active") this.#chart.send({ type });
  };

  async #live(): Promise<void> {
    const { clock, random, logger } = this.#context.environment;
    const { signal } = this.#closing;
    for (let failures = 0; !signal.aborted;) {
      const step = await this.#step();
      if (signal.aborted) break;
      if (step instanceof Failure) {
        if (failures === 3)
          logger.warn({ ...this.#logFields(), cause: step.message }, "A partition cannot start");
        this.#failure = step;
        await sleep(clock, backoffMs(random, ++failures), signal);
        continue;
      }
      failures = 0;
      this.#failure = undefined;
      if (step) await this.#consume(step);
    }
    this.#send("close");
  }

  async #consume(start: RunStart): Promise<void> {
    this.#context.store.distrustCache();
    this.#send("run");
    this.#run = new PartitionRun(this.#context, this.#assignment, start, this.#send);
    this.#foundStop = await this.#run.ended;
    this.#run = undefined;
    this.#send("start");
  }

  /** Takes one step towards starting. Undefined means look again. */
  async #step(): Promise<RunStart | Failure | undefined> {
    const { partition } = this.#assignment;
    const standing = await standingOf(this.#context, partition);
    if (standing instanceof Failure) return standing;
    if (this.#closing.signal.aborted) return undefined;
    const { registry, registered, partitions, committed, watermarks } = standing;
    if (!registered) {
      const offset = committed ?? watermarks.start;
      const failure = committed === undefined ? await this.#assignment.commit(offset) : undefined;
      return failure ?? this.#register(standing, nextGeneration(this.#context, standing, offset));
    }

    const registration = (this.#registration = registered.registration);
    const { stop, resume_at: resumeAt, ...running } = registration;
    if (stop) this.#foundStop = undefined;
    if (resumeAt !== undefined) {
      return (await this.#assignment.commit(resumeAt)) ?? this.#register(standing, running);
    }
    if (stop) return this.#awaitOperator(registry, stop);

    const found =
      this.#foundStop ??
      stopAt(committed, watermarks) ??
      (await stopByWitness(this.#context.consumed, partition, standing));
    if (found instanceof Failure) return found;
    const suspect = this.#suspect;
    this.#suspect = found && { committed };
    if (!found && committed !== undefined) {
      return { partition, partitions, registry, source: registration.source, offset: committed };
    }
    // The previous holder's last commit may have landed between our two questions to the Log.
    if (!suspect || suspect.committed !== committed) return undefined;
    return this.#register(standing, { ...running, stop: found });
  }

  async #register(
    { registry, registered }: Standing,
    registration: Registration,
  ): Promise<Failure | undefined> {
    if (this.#closing.signal.aborted) return undefined;
    const written = await registry.write(registration, registered);
    return written instanceof Failure ? written : undefined;
  }

  async #awaitOperator(registry: PartitionRegistry, stop: Stop): Promise<undefined> {
    const { clock, logger } = this.#context.environment;
    const { signal } = this.#closing;
    logger.error({ ...this.#logFields(), cause: stop.cause }, `A partition has stopped. ${stop.message}`);
    this.#send("stop");
    while (!signal.aborted) {
      await sleep(clock, STOPPED_POLL_MS, signal);
      const row = signal.aborted ? undefined : await registry.read();
      if (row instanceof Failure) continue;
      if (!row?.registration.stop || row.registration.resume_at !== undefined) break;
    }
    this.#send("start");
    return undefined;
  }

  #logFields(): object {
    const { store, consumed } = this.#context;
    return { store: store.name, topic: consumed.topic, partition: this.#assignment.partition };
  }
}
