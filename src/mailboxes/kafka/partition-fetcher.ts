import { backoffMs, sleep } from "../../model/environment.js";
import type { Failure } from "../../model/failure.js";
import type { AssignedPartition, Cursor } from "../assigned-partition.js";
import { ConnectionSet } from "./broker-connection.js";
import { CommittedRecords } from "./committed-records.js";
import { type FetchedPartition, requestFetch } from "./fetch-request.js";
import { type KafkaCluster, leaderOf } from "./kafka-cluster.js";
import { errorOfCode, errorType, failureOf } from "./kafka-errors.js";
import type { BrokerAddress } from "./kafka-options.js";
import { watermarks } from "./topic-admin.js";
import type { TopicMetadata } from "./topic-metadata.js";

const PARTITION_BYTES = 1024 * 1024;
const FETCH_BYTES = 4 * PARTITION_BYTES;
const WAIT_MS = { main: 1000, side: 25 } as const;
/** A leader's move takes a failure or two, and is no news. */
const QUIET_FAILURES = 2;

type Lane = keyof typeof WAIT_MS;

interface Slot {
  readonly assigned: AssignedPartition;
  /** The cursor that each lane is fetching from. */
  readonly fetching: Record<Lane, Cursor | undefined>;
  /** The last cursor that was found to stand at the end. */
  atEnd?: Cursor | undefined;
  resting: boolean;
  failures: number;
  failure?: Failure | undefined;
}

export interface TopicView {
  readonly topic: TopicMetadata;
  /** Loads the leaders again. It never rejects. */
  refresh(): Promise<void>;
}

/**
 * Fetches for the partitions of one generation. Each broker has a main lane, whose long poll answers as soon as a
 * record arrives. A partition that starts or resumes during that poll takes the side lane until the next one.
 */
export class PartitionFetcher {
  readonly #cluster: KafkaCluster;
  readonly #view: TopicView;
  readonly #signal: AbortSignal;
  readonly #connections: ConnectionSet;
  readonly #slots: Slot[] = [];
  readonly #busyLanes = new Set<string>();
  #dispatchDue = false;

  constructor(cluster: KafkaCluster, view: TopicView, signal: AbortSignal) {
    this.#cluster = cluster;
    this.#view = view;
    this.#signal = signal;
    this.#connections = new ConnectionSet(cluster.settings, cluster.environment);
    signal.addEventListener("abort", () => this.#connections.close());
  }

  get failure(): Failure | undefined {
    return this.#slots.find((slot) => slot.failures > QUIET_FAILURES && slot.assigned.wanted)?.failure;
  }

  add(assigned: AssignedPartition): void {
    this.#slots.push({
      assigned,
      fetching: { main: undefined, side: undefined },
      resting: false,
      failures: 0,
    });
  }

  wake(): void {
    if (this.#dispatchDue) return;
    this.#dispatchDue = true;
    this.#cluster.environment.clock.defer(() => {
      this.#dispatchDue = false;
      if (!this.#signal.aborted) this.#dispatch();
    });
  }

  #dispatch(): void {
    const byLeader = new Map<BrokerAddress, Slot[]>();
    for (const slot of this.#slots) {
      if (slot.resting || !slot.assigned.wanted) continue;
      try {
        const leader = leaderOf(this.#view.topic, slot.assigned.partition);
        byLeader.set(leader, byLeader.get(leader) ?? []);
        byLeader.get(leader)?.push(slot);
      } catch (error) {
        void this.#rest(slot, error);
      }
    }
    for (const [leader, slots] of byLeader) {
      // One that only waits in the side lane joins the long poll too, or the two would never meet again.
      this.#fill(leader, "main", slots, (slot, from) => slot.fetching.side !== from || slot.atEnd === from);
      this.#fill(leader, "side", slots, (slot, from) => slot.fetching.main !== from);
    }
  }

  #fill(
    leader: BrokerAddress,
    lane: Lane,
    slots: Slot[],
    takes: (slot: Slot, from: Cursor) => boolean,
  ): void {
    const name = `${lane} ${leader.host} ${leader.port}`;
    if (this.#busyLanes.has(name)) return;
    const taken = new Map<number, { slot: Slot; from: Cursor }>();
    for (const slot of slots) {
      const from = slot.assigned.wanted;
      if (!from || slot.fetching[lane] || !takes(slot, from)) continue;
      slot.fetching[lane] = from;
      taken.set(slot.assigned.partition, { slot, from });
    }
    if (taken.size === 0) return;
    this.#busyLanes.add(name);
    void this.#fetch(leader, lane, taken).finally(() => {
      for (const { slot } of taken.values()) slot.fetching[lane] = undefined;
      this.#busyLanes.delete(name);
      this.wake();
    });
  }

  async #fetch(
    leader: BrokerAddress,
    lane: Lane,
    taken: Map<number, { slot: Slot; from: Cursor }>,
  ): Promise<void> {
    const positions = [...taken].map(([partition, { from }]) => ({ partition, offset: from.offset }));
    const plan = {
      positions,
      waitMs: WAIT_MS[lane],
      partitionBytes: PARTITION_BYTES,
      totalBytes: FETCH_BYTES,
    };
    const timeoutMs = plan.waitMs + this.#cluster.settings.requestTimeoutMs;
    let reply: FetchedPartition[];
    try {
      reply = await requestFetch(await this.#connections.to(leader, lane), this.#view.topic, plan, timeoutMs);
    } catch (error) {
      for (const { slot } of taken.values()) void this.#rest(slot, error);
      return;
    }
    for (const fetched of reply) {
      const asked = taken.get(fetched.partition);
      if (!asked) continue;
      if (fetched.errorCode === 0) this.#deliver(asked.slot, asked.from, fetched);
      else void this.#rest(asked.slot, errorOfCode(fetched.errorCode), asked.from);
    }
  }

  #deliver(slot: Slot, start: Cursor, fetched: FetchedPartition): void {
    const reader = new CommittedRecords(this.#view.topic.name, fetched, start.offset);
    let from: Cursor | undefined = start;
    // Packed batches can be many times the fetch, so they go in portions, and a pause drops the rest.
    do {
      let batch;
      try {
        batch = reader.next(2 * PARTITION_BYTES);
      } catch (error) {
        return void this.#rest(slot, error);
      }
      if (!batch) break;
      from = slot.assigned.deliver(from, batch);
    } while (from && from === slot.assigned.wanted);
    slot.failures = 0;
    if (from && from.offset >= fetched.stableEnd) slot.atEnd = from;
    // A broker fills its reply in the order asked, so those just served go last.
    if (from !== start) this.#slots.push(...this.#slots.splice(this.#slots.indexOf(slot), 1));
  }

  /** Leaves one partition out for a while. The others go on. */
  async #rest(slot: Slot, error: unknown, from?: Cursor): Promise<void> {
    if (slot.resting || this.#signal.aborted) return;
    const { clock, random } = this.#cluster.environment;
    slot.resting = true;
    slot.failure = failureOf(error, this.#view.topic.name);
    await this.#view.refresh();
    if (from && errorType(error) === "OFFSET_OUT_OF_RANGE" && (await this.#confirmOutOfRange(slot, from))) {
      slot.failures = 0;
    } else {
      await sleep(clock, backoffMs(random, ++slot.failures, 20, 1000), this.#signal);
    }
    slot.resting = false;
    this.wake();
  }

  async #confirmOutOfRange({ assigned }: Slot, from: Cursor): Promise<boolean> {
    const [range] = await watermarks(this.#cluster, this.#view.topic, [assigned.partition]).catch(() => []);
    if (!range || (from.offset >= range.start && from.offset <= range.end)) return false;
    assigned.outOfRange(from, range);
    return true;
  }
}
