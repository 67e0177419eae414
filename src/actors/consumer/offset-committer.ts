import type { Assignment } from "../../mailboxes/log.js";
import { retry } from "../../model/retry.js";
import { Failure } from "../../model/failure.js";
import type { Life } from "../supervision/life.js";
import type { TopicView } from "../topics/topic-view.js";

export interface CommitListener {
  /** Stores what must be stored before that offset is. */
  prepare(offset: number): Promise<Failure | undefined> | undefined;
  committed(): void;
  /** The group's offset is gone, as it is once the topic has been deleted. Nothing more is committed. */
  vanished(): void;
}

/** Commits one partition's offset: one commit at a time, only forwards, and until it works. */
export class OffsetCommitter {
  readonly #assignment: Assignment;
  readonly #view: TopicView;
  readonly #life: Life;
  readonly #signal: AbortSignal;
  readonly #listener: CommitListener;
  #committed: number;
  #wanted: number;
  #state: "idle" | "busy" | "vanished" = "idle";
  #failure: Failure | undefined;
  /** When the latest commit was first tried. */
  triedSinceMs = 0;

  constructor(
    assignment: Assignment,
    offset: number,
    view: TopicView,
    life: Life,
    signal: AbortSignal,
    listener: CommitListener,
  ) {
    this.#assignment = assignment;
    this.#committed = this.#wanted = offset;
    this.#view = view;
    this.#life = life;
    this.#signal = signal;
    this.#listener = listener;
  }

  get committed(): number {
    return this.#committed;
  }

  get wanted(): number {
    return this.#wanted;
  }

  get busy(): boolean {
    return this.#state === "busy";
  }

  get failure(): Failure | undefined {
    return this.#failure;
  }

  request(offset: number): void {
    if (offset <= this.#wanted) return;
    this.#wanted = offset;
    if (this.#state === "idle") this.#catchUp().catch(this.#life.crash);
  }

  async #catchUp(): Promise<void> {
    const signal = this.#signal;
    this.#state = "busy";
    while (this.#committed < this.#wanted && !signal.aborted) {
      this.triedSinceMs = this.#life.clock.elapsedMs();
      const outcome = await retry(this.#life, () => this.#commit(), {
        signal,
        onFailure: (failure) => void (this.#failure = failure),
      });
      this.#failure = undefined;
      if (outcome !== "vanished") continue;
      this.#state = "vanished";
      return this.#listener.vanished();
    }
    this.#state = "idle";
    this.#listener.committed();
  }

  async #commit(): Promise<Failure | "vanished" | undefined> {
    // A commit onto a topic that was made again would wipe out the only sign of that.
    const offsets = await this.#view.committed();
    if (offsets instanceof Failure) return offsets;
    if (this.#signal.aborted) return undefined;
    const stored = offsets[this.#assignment.partition];
    if (stored === undefined) return "vanished";
    const offset = this.#wanted;
    const preparing = this.#listener.prepare(offset);
    const unprepared = preparing && (await preparing);
    if (unprepared || this.#signal.aborted) return unprepared;
    const failure = stored < offset ? await this.#assignment.commit(offset) : undefined;
    if (!failure) this.#committed = offset;
    return failure;
  }
}
