import type { LogRecord, OutgoingRecord, RecordBatch, Watermarks } from "../log.js";
import { PackedRecords } from "../packed-records.js";
import { recordBytes } from "../record-size.js";
import type { Environment } from "../../model/environment.js";

export class MemoryPartition implements Watermarks {
  records: LogRecord[] = [];
  start = 0;
  end = 0;

  append({ key, value, headers = {} }: OutgoingRecord, timestampMs: number): number {
    const stored = Object.entries(headers).map(([name, content]) => [name, Buffer.from(content)] as const);
    this.records.push({ offset: this.end, timestampMs, key, value, headers: Object.fromEntries(stored) });
    return this.end++;
  }

  read(offset: number, maxBytes: number, maxRecords = Infinity): RecordBatch {
    const records: LogRecord[] = [];
    let bytes = 0;
    const first = this.records.findLastIndex((record) => record.offset < offset) + 1;
    for (const record of this.records.slice(first, first + maxRecords + 1)) {
      if (records.length >= maxRecords || (records.length > 0 && bytes >= maxBytes)) {
        return { records: PackedRecords.of(records), nextOffset: record.offset };
      }
      records.push(record);
      bytes += recordBytes({ key: record.key, value: record.value });
    }
    return { records: PackedRecords.of(records), nextOffset: Math.max(offset, this.end) };
  }
}

export interface MemoryTopic {
  readonly partitions: MemoryPartition[];
  /** By group, then by partition. They go with the topic, as Kafka's do. */
  readonly committed: Map<string, (number | undefined)[]>;
}

/** A member as its group's coordinator sees it. Each call reaches the member on its own node's clock. */
export interface GroupSeat {
  readonly group: string;
  readonly topic: string;
  revoke(): void;
  assign(generation: number, topic: MemoryTopic | undefined, partitions: number[]): void;
  recordsArrived(): void;
}

export interface MemoryClusterOptions {
  readonly name?: string;
  readonly maxRecordBytes?: number;
  /** Only reported, by `describe`. */
  readonly retentionMs?: number;
  /** The most records in one delivery. Ask a seeded generator, to vary where batches end. */
  readonly batchRecords?: () => number;
}

/** A broker's state, which each `MemoryLog` on it shares. It keeps every record. */
export class MemoryCluster {
  readonly topics = new Map<string, MemoryTopic>();
  /** Sees each offset commit as it is stored, for a simulator's invariants. */
  onCommit: ((group: string, topic: string, partition: number, offset: number) => void) | undefined;
  readonly #seats = new Set<GroupSeat>();
  readonly #generations = new Map<string, number>();

  constructor(
    readonly environment: Environment,
    readonly options: MemoryClusterOptions = {},
  ) {}

  createTopic(name: string, partitionCount: number): void {
    if (this.topics.has(name)) return;
    const partitions = Array.from({ length: partitionCount }, () => new MemoryPartition());
    this.topics.set(name, { partitions, committed: new Map() });
    this.rebalanceReaders(name);
  }

  partition(topic: string, partition: number): MemoryPartition {
    const found = this.topics.get(topic)?.partitions[partition];
    if (!found) throw new Error(`no partition ${partition} of ${topic}`);
    return found;
  }

  /** Appends at once, as another program's producer would. */
  produce(topic: string, partition: number, records: readonly OutgoingRecord[]): number[] {
    const target = this.partition(topic, partition);
    const offsets = records.map((record) =>
      target.append(record, record.timeMs ?? this.environment.clock.nowMs()),
    );
    this.announce(topic);
    return offsets;
  }

  committedOffset(group: string, topic: string, partition: number): number | undefined {
    return this.topics.get(topic)?.committed.get(group)?.[partition];
  }

  /** Sets a group's offset from outside, as an operator's rewind does. Undefined lets it expire. */
  setCommittedOffset(group: string, topic: string, partition: number, offset: number | undefined): void {
    const committed = this.topics.get(topic)?.committed;
    const offsets = committed?.get(group) ?? [];
    offsets[partition] = offset;
    committed?.set(group, offsets);
  }

  /** Takes every partition back and deals them out again, one seat further round each time. */
  rebalance(group: string): void {
    const generation = (this.#generations.get(group) ?? 0) + 1;
    this.#generations.set(group, generation);
    const seats = [...this.#seats].filter((seat) => seat.group === group);
    for (const seat of seats) seat.revoke();
    for (const seat of seats) {
      const peers = seats.filter((peer) => peer.topic === seat.topic);
      const topic = this.topics.get(seat.topic);
      const all = [...(topic?.partitions.keys() ?? [])];
      const dealt = all.filter((partition) => peers[(partition + generation) % peers.length] === seat);
      seat.assign(generation, topic, dealt);
    }
  }

  seat(seat: GroupSeat): void {
    this.#seats.add(seat);
    this.rebalance(seat.group);
  }

  /** The member is not told. */
  unseat(seat: GroupSeat): void {
    if (this.#seats.delete(seat)) this.rebalance(seat.group);
  }

  isCurrent(seat: GroupSeat, generation: number): boolean {
    return this.#seats.has(seat) && this.#generations.get(seat.group) === generation;
  }

  /** Everyone who fetches, whether or not their group still counts them. */
  readonly fetchers = new Set<GroupSeat>();

  protected announce(topic: string): void {
    for (const seat of this.fetchers) if (seat.topic === topic) seat.recordsArrived();
  }

  protected rebalanceReaders(topic: string): void {
    const readers = [...this.#seats].filter((seat) => seat.topic === topic);
    for (const group of new Set(readers.map((seat) => seat.group))) this.rebalance(group);
  }
}
