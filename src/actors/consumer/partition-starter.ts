import type { Assignment } from "../../mailboxes/log.js";
import { Failure } from "../../model/failure.js";
import type { PartitionPlace } from "../topics/consumed-topic.js";
import type { LiveContext } from "./consumer-context.js";
import { enrol, stopByFormerGroup } from "./former-groups.js";
import { type PartitionRegistry, type Registration, type Stop, stopAt } from "./partition-registry.js";
import { nextGeneration, type Standing, standingOf } from "./partition-standing.js";
import { Rests } from "./rests.js";
import { stopByWitness } from "./witness.js";

export interface Start extends PartitionPlace {
  readonly kind: "start";
  readonly registry: PartitionRegistry;
  /** Of the marks that this generation leaves. */
  readonly markName: string;
  readonly offset: number;
}

export type Found = Start | { readonly kind: "again" | "stopped" | "suspended" };

const AGAIN = { kind: "again" } as const;

/** Brings a partition's row and its group's offset into agreement, and so finds where to start, or why not to. */
export class PartitionStarter {
  readonly #context: LiveContext;
  readonly #assignment: Assignment;
  #registry: PartitionRegistry | undefined;
  /** The committed offset that looked wrong on the last look. */
  #suspect: { readonly committed: number | undefined } | undefined;
  /** The groups that came to the partition before ours, once ours is listed among them. */
  #earlierGroups: string[] | undefined;
  /** Of the source's switch, at the latest look. */
  #edition: number | undefined;
  registration: Registration | undefined;
  /** A stop that the Store does not know of yet. */
  foundStop: Stop | undefined;

  constructor(context: LiveContext, assignment: Assignment) {
    this.#context = context;
    this.#assignment = assignment;
  }

  /** The source has not been paused, resumed or moved since the latest look. */
  get isCurrent(): boolean {
    return this.#edition === this.#context.switch?.known?.edition;
  }

  /** Takes one step towards starting. */
  async look(): Promise<Found | Failure> {
    const { partition } = this.#assignment;
    // Whoever moves a source writes its partitions' rows and then its switch, so this order misses no move.
    const setting = await this.#context.switch?.read();
    if (setting instanceof Failure) return setting;
    this.#edition = setting?.edition;
    const standing = await standingOf(this.#context, partition);
    if (standing instanceof Failure) return standing;
    if (this.#context.environment.signal.aborted) return AGAIN;
    const { registry, registered, partitions, committed, watermarks } = standing;
    this.#registry = registry;
    if (!this.#earlierGroups) {
      const earlier = await enrol(this.#context, standing);
      if (earlier instanceof Failure) return earlier;
      this.#earlierGroups = earlier;
    }
    if (!registered) return this.#firstRegistration(standing, this.#earlierGroups);

    const registration = (this.registration = registered.registration);
    const { stop, resume_at: resumeAt, ...running } = registration;
    if (stop) this.foundStop = undefined;
    if (resumeAt !== undefined) {
      return (await this.#assignment.commit(resumeAt)) ?? this.#register(standing, running);
    }
    if (setting?.paused_at_ms !== undefined) {
      const { store, consumed } = this.#context;
      const failure = await new Rests(store.store.rows, consumed.name).note(partition, setting.edition);
      return failure ?? { kind: stop ? "stopped" : "suspended" };
    }
    if (stop) return { kind: "stopped" };

    const found =
      this.foundStop ??
      stopAt(committed, watermarks) ??
      (await stopByWitness(this.#context.consumed, partition, standing));
    if (found instanceof Failure) return found;
    const suspect = this.#suspect;
    this.#suspect = found && { committed };
    if (!found && committed !== undefined) {
      return {
        kind: "start",
        partition,
        partitions,
        registry,
        markName: registration.source,
        offset: committed,
      };
    }
    // The previous holder's last commit may have landed between our two questions to the Log.
    if (!suspect || suspect.committed !== committed) return AGAIN;
    return this.#register(standing, { ...running, stop: found });
  }

  async isStillStopped(): Promise<boolean> {
    if (!this.isCurrent) return false;
    const row = await this.#registry?.read();
    if (row instanceof Failure) return true;
    return row?.registration.stop !== undefined && row.registration.resume_at === undefined;
  }

  async #firstRegistration(standing: Standing, earlierGroups: readonly string[]): Promise<Found | Failure> {
    const { committed, watermarks } = standing;
    const stop = await stopByFormerGroup(this.#context, standing, earlierGroups);
    if (stop instanceof Failure) return stop;
    const first =
      committed === undefined && !stop ? await this.#context.consumed.firstOffsets?.() : undefined;
    if (first instanceof Failure) return first;
    const offset = committed ?? first?.[this.#assignment.partition] ?? watermarks.start;
    const failure = committed === undefined && !stop ? await this.#assignment.commit(offset) : undefined;
    return failure ?? this.#register(standing, { ...nextGeneration(this.#context, standing, offset), stop });
  }

  async #register({ registry, registered }: Standing, registration: Registration): Promise<Found | Failure> {
    if (this.#context.environment.signal.aborted) return AGAIN;
    const written = await registry.write(registration, registered);
    return written instanceof Failure ? written : AGAIN;
  }
}
