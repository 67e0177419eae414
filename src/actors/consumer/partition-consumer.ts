import type { Assignment } from "../../mailboxes/log.js";
import type { Life } from "../supervision/life.js";
import { Supervised } from "../supervision/supervised.js";
import type { ConsumerContext } from "./consumer-context.js";
import { partitionChart, type PartitionWork } from "./partition-chart.js";
import type { PartitionReport, Progress } from "./partition-report.js";
import { PartitionStarter } from "./partition-starter.js";
import { PartitionTenure } from "./partition-tenure.js";

export type ConsumerReport = Progress & Pick<PartitionReport, "state" | "epoch" | "generation" | "stop">;

/** The actor of one assignment of one partition. After a bug it starts again from the committed offset. */
export class PartitionConsumer {
  readonly #context: ConsumerContext;
  readonly #assignment: Assignment;
  readonly #actor: Supervised<typeof partitionChart>;
  #tenure: PartitionTenure | undefined;
  /** When it was assigned, or its last tenure ended. */
  #startingSinceMs: number;

  constructor(context: ConsumerContext, assignment: Assignment) {
    const { store, consumed, environment } = context;
    const fields = { store: store.name, topic: consumed.topic, partition: assignment.partition };
    this.#context = context;
    this.#assignment = assignment;
    this.#startingSinceMs = environment.clock.elapsedMs();
    this.#actor = new Supervised(partitionChart, { kind: "partition", fields, environment }, (life) =>
      this.#work(life, fields),
    );
    this.#actor.start();
    assignment.signal.addEventListener("abort", () => this.abandon());
  }

  /** Finishes and commits the records in flight, and then closes. */
  drain(): Promise<void> {
    return this.#actor.stop({ type: "drain" });
  }

  /** Finishes and commits the records in flight, and then starts afresh. */
  changed(): void {
    this.#actor.send({ type: "changed" });
  }

  revive(): boolean {
    return this.#actor.revive();
  }

  abandon(): void {
    void this.#actor.stop({ type: "close" });
  }

  report(): ConsumerReport {
    const { state, snapshot, bug } = this.#actor;
    const { starter, failure = bug } = snapshot?.context ?? {};
    const waitedMs = Math.round(this.#context.environment.clock.elapsedMs() - this.#startingSinceMs);
    return {
      state,
      epoch: this.#assignment.epoch,
      generation: starter?.registration?.generation,
      stop: starter?.foundStop ?? starter?.registration?.stop,
      ...(this.#tenure?.report() ?? {
        committedOffset: this.#context.view.lastCommitted[this.#assignment.partition],
        inFlight: 0,
        inFlightBytes: 0,
        readAheadBytes: 0,
        blocker: failure && { waitsFor: "start", waitedMs, failure },
      }),
    };
  }

  #work(life: Life, fields: object): PartitionWork {
    const liveContext = () => ({ ...this.#context, environment: life });
    return {
      life,
      fields,
      starter: new PartitionStarter(liveContext(), this.#assignment),
      takeNoMore: () => this.#tenure?.takeNoMore(),
      consume: (start) => {
        const context = liveContext();
        context.store.distrustCache();
        const tenure = (this.#tenure = new PartitionTenure(context, this.#assignment, start, this.#actor));
        life.clock.defer(() => tenure.begin());
        return life.guard(() => {
          this.#tenure = undefined;
          this.#startingSinceMs = life.clock.elapsedMs();
          tenure.end();
        });
      },
    };
  }
}
