import type { Clock } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import { AssignedPartition } from "../assigned-partition.js";
import { stillJoining } from "../log-failures.js";
import type { Assignment, Membership, RecordBatch } from "../log.js";
import type { TopicTable } from "./topic-table.js";

const DELIVERY_BYTES = 1024 * 1024;
const RETRY_MS = 250;

interface Member {
  readonly onAssigned: (assignment: Assignment) => void;
}

export interface GroupHost {
  readonly clock: Clock;
  readonly table: TopicTable;
  nextEpoch(): number;
  read(topic: string, partition: number, offset: number, maxBytes: number): RecordBatch | Failure;
}

/** A group on one topic of the embedded Log. All of its members are in this process. */
export class LocalGroup {
  readonly #host: GroupHost;
  readonly #members = new Set<Member>();
  #assigned: AssignedPartition[] = [];
  #rebalances = 0;
  #failure: Failure | undefined;
  #deliveryDue = false;

  constructor(
    host: GroupHost,
    readonly name: string,
    readonly topic: string,
  ) {
    this.#host = host;
    this.#failure = stillJoining(name);
  }

  join(onAssigned: Member["onAssigned"]): Membership {
    const member = { onAssigned };
    const failure = (): Failure | undefined => this.#failure;
    this.#members.add(member);
    void this.#rebalance();
    return {
      get failure() {
        return failure();
      },
      leave: async () => {
        if (this.#members.delete(member)) await this.#rebalance();
      },
    };
  }

  close(): Promise<void> {
    this.#members.clear();
    return this.#rebalance();
  }

  /** One batch for each partition a turn, so that a backlog does not hold up I/O. */
  wake(): void {
    if (this.#deliveryDue) return;
    this.#deliveryDue = true;
    this.#host.clock.defer(() => {
      this.#deliveryDue = false;
      for (const assigned of this.#assigned) this.#deliver(assigned);
    });
  }

  #deliver(assigned: AssignedPartition): void {
    const from = assigned.wanted;
    const state = this.#host.table.partition(this.topic, assigned.partition);
    if (!from || state instanceof Failure || from.offset === state.end) return;
    const { start, end } = state;
    if (from.offset < start || from.offset > end) return assigned.outOfRange(from, { start, end });
    const batch = this.#host.read(this.topic, assigned.partition, from.offset, DELIVERY_BYTES);
    // Damage does not heal, so a failure stands until the members change.
    if (batch instanceof Failure) this.#failure = batch;
    else if (assigned.deliver(from, batch)) this.wake();
  }

  async #rebalance(): Promise<void> {
    const rebalance = ++this.#rebalances;
    for (const assigned of this.#assigned.splice(0)) assigned.revoke();
    if (this.#members.size === 0) return;
    const { table, clock } = this.#host;
    const state = table.get(this.topic);
    // Queued behind the old assignments' commits, so the new ones start from those.
    const failure = state instanceof Failure ? state : await table.addGroup(this.topic, this.name);
    if (rebalance !== this.#rebalances) return;
    this.#failure = failure;
    if (failure || state instanceof Failure) {
      clock.after(RETRY_MS, () => void (rebalance === this.#rebalances && this.#rebalance()));
      return;
    }
    const members = [...this.#members];
    this.#assigned = state.partitions.map(
      (_, partition) =>
        new AssignedPartition(partition, this.#host.nextEpoch(), {
          wake: () => this.wake(),
          commit: (offset) => table.commit(this.topic, this.name, partition, offset),
        }),
    );
    for (const assigned of this.#assigned) members[assigned.partition % members.length]?.onAssigned(assigned);
  }
}
