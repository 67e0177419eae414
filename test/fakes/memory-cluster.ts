import { MemoryCluster as PlainCluster } from "../../src/mailboxes/memory/memory-cluster.js";

export { MemoryPartition } from "../../src/mailboxes/memory/memory-cluster.js";

/** The broker in memory, with the things that can happen to a real one. */
export class MemoryCluster extends PlainCluster {
  deleteTopic(name: string): void {
    this.topics.delete(name);
    this.rebalanceReaders(name);
  }

  /** Offsets start again at 0, and what groups had committed is gone. */
  recreateTopic(name: string): void {
    const count = this.topics.get(name)?.partitions.length ?? 1;
    this.deleteTopic(name);
    this.createTopic(name, count);
  }

  /** Leaves a gap, as transaction markers and aborted records do. */
  skipOffsets(topic: string, partition: number, count: number): void {
    this.partition(topic, partition).end += count;
    this.announce(topic);
  }

  /** Drops the records below `offset`, consumed or not, as retention does. */
  truncate(topic: string, partition: number, offset: number): void {
    const target = this.partition(topic, partition);
    target.start = Math.max(target.start, Math.min(offset, target.end));
    target.records = target.records.filter((record) => record.offset >= target.start);
    this.announce(topic);
  }

  /** Drops what is older than `retentionMs`. */
  expire(topic: string): void {
    const oldestMs = this.environment.clock.nowMs() - (this.options.retentionMs ?? Infinity);
    this.topics.get(topic)?.partitions.forEach(({ records, end }, partition) => {
      this.truncate(
        topic,
        partition,
        records.find((record) => record.timestampMs >= oldestMs)?.offset ?? end,
      );
    });
  }
}
