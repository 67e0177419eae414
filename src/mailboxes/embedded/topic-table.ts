import { Failure, overloaded } from "../../model/failure.js";
import { DiskGuard } from "../../model/disk-guard.js";
import { LOG_CLOSED, missingPartition, missingTopic } from "../log-failures.js";
import { setFirstOffset, StoredBatch } from "../record-batch.js";
import type { LogFile, PartitionState, TopicState } from "./log-file.js";

const MAX_QUEUED_CHANGES = 65_536;
const MAX_QUEUED_BYTES = 64 * 1024 * 1024;
/** Bounds how long one change holds the thread. The sweep removes the rest. */
const MAX_TRIMMED_BATCHES = 20_000;

interface Change {
  readonly guard: DiskGuard;
  apply(): void;
  settle(failure: Failure | undefined): void;
}

/**
 * The topics' states, and every change to them. Changes that wait share one transaction, and work on copies that
 * readers see only once it is durable.
 */
export class TopicTable {
  /** The topics that keep consumed records until they expire, or their room is needed. */
  readonly keepingConsumed = new Set<string>();
  readonly #file: LogFile;
  readonly #maxTopicBytes: number;
  readonly #durable = new Map<string, TopicState>();
  readonly #drafts = new Map<string, TopicState>();
  readonly #queue: Change[] = [];
  /** Commits and sweeps free pages, so they must not wait out the pauses of appends that find no room. */
  readonly #guards: { readonly appends: DiskGuard; readonly upkeep: DiskGuard };
  #queuedBytes = 0;
  #writing: Promise<void> | undefined;
  #closed = false;

  constructor(file: LogFile, folder: string, maxTopicBytes: number) {
    const guard = (): DiskGuard => new DiskGuard("the embedded Log cannot write", folder);
    this.#guards = { appends: guard(), upkeep: guard() };
    this.#file = file;
    this.#maxTopicBytes = maxTopicBytes;
    for (const topic of file.topics()) this.#durable.set(topic.name, topic);
  }

  get diskFailure(): Failure | undefined {
    return this.#guards.appends.failure ?? this.#guards.upkeep.failure;
  }

  get(topic: string): TopicState | Failure {
    return this.#closed ? LOG_CLOSED : (this.#durable.get(topic) ?? missingTopic(topic));
  }

  partition(topic: string, partition: number): PartitionState | Failure {
    const state = this.get(topic);
    return state instanceof Failure
      ? state
      : (state.partitions[partition] ?? missingPartition(topic, partition));
  }

  create(name: string, count: number): Promise<Failure | undefined> {
    return this.#enqueue(0, () => {
      if (this.#durable.has(name) || this.#drafts.has(name)) return undefined;
      const partitions = Array.from({ length: count }, () => ({ start: 0, end: 0, bytes: 0 }));
      this.#drafts.set(name, { name, partitions, groups: [] });
      return undefined;
    });
  }

  /** Resolves to the first record's offset. */
  append(topic: string, partition: number, batches: readonly Buffer[]): Promise<number | Failure> {
    const bytes = batches.reduce((sum, batch) => sum + batch.length, 0);
    return this.#enqueue(bytes, () => {
      const draft = this.#draft(topic);
      const { partitions } = draft;
      const state = partitions[partition];
      if (!state) return missingPartition(topic, partition);
      const isFull = (): boolean => {
        const held = partitions.reduce((sum, each) => sum + each.bytes, 0);
        return held > 0 && held + bytes > this.#maxTopicBytes;
      };
      if (draft.groups.length > 0 && isFull())
        partitions.forEach((_, each) => this.#trim(draft, each, Infinity));
      if (isFull()) {
        return overloaded(
          `topic ${topic} of the embedded Log is full at ${this.#maxTopicBytes} bytes: ` +
            "wait until its records are consumed or expire, or raise max_topic_bytes",
        );
      }
      const first = state.end;
      for (const encoded of batches) {
        setFirstOffset(encoded, state.end);
        const batch = new StoredBatch(encoded);
        this.#file.putBatch(topic, partition, batch);
        state.end = batch.nextOffset;
      }
      state.bytes += bytes;
      return first;
    });
  }

  /** From now on the topic keeps what this group has not consumed, however old. */
  addGroup(topic: string, group: string): Promise<Failure | undefined> {
    return this.#enqueue(0, () => void this.#offsetsOf(this.#draft(topic), group));
  }

  commit(topic: string, group: string, partition: number, offset: number): Promise<Failure | undefined> {
    return this.#enqueue(0, () => {
      const draft = this.#draft(topic);
      this.#offsetsOf(draft, group)[partition] = offset;
      this.#trim(draft, partition, -Infinity);
      return undefined;
    });
  }

  /** Removes what no group still needs. A topic that no group reads, or that keeps that, loses only what was written before `oldestMs`. */
  async sweep(oldestMs: number): Promise<void> {
    for (const topic of [...this.#durable.values()]) {
      for (const partition of topic.partitions.keys()) {
        if (this.#closed || this.#spent(topic, partition, oldestMs, 1).length === 0) continue;
        await this.#enqueue(0, () => this.#trim(this.#draft(topic.name), partition, oldestMs));
      }
    }
  }

  /** Finishes the changes that wait. */
  async close(): Promise<void> {
    this.#closed = true;
    await this.#writing;
  }

  #offsetsOf(draft: TopicState, name: string): (number | null)[] {
    let group = draft.groups.find((each) => each.name === name);
    if (!group) draft.groups.push((group = { name, committed: draft.partitions.map(() => null) }));
    return group.committed;
  }

  #trim(draft: TopicState, partition: number, oldestMs: number): void {
    const state = draft.partitions[partition];
    if (!state) return;
    for (const { nextOffset, bytes } of this.#spent(draft, partition, oldestMs, MAX_TRIMMED_BATCHES)) {
      this.#file.removeBatch(draft.name, partition, nextOffset);
      state.start = nextOffset;
      state.bytes -= bytes;
    }
  }

  /** The first batches of a partition that need not be kept. */
  #spent({ name, groups }: TopicState, partition: number, oldestMs: number, limit: number) {
    const consumed = Math.min(...groups.map((group) => group.committed[partition] ?? 0));
    const goesByAge = groups.length === 0 || this.keepingConsumed.has(name);
    const spent: { nextOffset: number; bytes: number }[] = [];
    for (const { nextOffset, maxTimestampMs, bytes } of this.#file.batches(name, partition, 0)) {
      if (nextOffset > consumed || (goesByAge && maxTimestampMs >= oldestMs)) break;
      if (spent.push({ nextOffset, bytes: bytes.length }) === limit) break;
    }
    return spent;
  }

  #draft(topic: string): TopicState {
    const draft = this.#drafts.get(topic) ?? structuredClone(this.#durable.get(topic));
    if (!draft) throw new Error(`topic ${topic} was changed before it was created`);
    this.#drafts.set(topic, draft);
    return draft;
  }

  #enqueue<T>(bytes: number, change: () => T): Promise<T | Failure> {
    if (this.#closed) return Promise.resolve(LOG_CLOSED);
    const guard = bytes > 0 ? this.#guards.appends : this.#guards.upkeep;
    const { refusal } = guard;
    if (refusal) return Promise.resolve(refusal);
    const tooMuch = bytes > 0 && this.#queuedBytes > 0 && this.#queuedBytes + bytes > MAX_QUEUED_BYTES;
    if (tooMuch || this.#queue.length >= MAX_QUEUED_CHANGES) {
      return Promise.resolve(overloaded("too many writes wait for the embedded Log's disk"));
    }
    this.#queuedBytes += bytes;
    return new Promise((resolve) => {
      let result: T;
      this.#queue.push({
        guard,
        apply: () => void (result = change()),
        settle: (failure) => {
          this.#queuedBytes -= bytes;
          resolve(failure ?? result);
        },
      });
      this.#writing ??= this.#writeQueue();
    });
  }

  async #writeQueue(): Promise<void> {
    while (this.#queue.length > 0) {
      let changes: Change[] | undefined;
      let cause: unknown;
      try {
        await this.#file.write(() => {
          changes = this.#queue.splice(0);
          for (const change of changes) change.apply();
          for (const draft of this.#drafts.values()) this.#file.putTopic(draft);
        });
        for (const [name, draft] of this.#drafts) this.#durable.set(name, draft);
      } catch (error) {
        // lmdb rejects a second promise with the cause, which would end the process if nobody handled it.
        const { commitError } = error as { commitError?: Promise<never> };
        cause = (await commitError?.catch((e: unknown) => e)) ?? error;
      }
      this.#drafts.clear();
      for (const change of changes ?? this.#queue.splice(0)) {
        if (cause === undefined) change.guard.worked();
        change.settle(cause === undefined ? undefined : change.guard.failed(cause));
      }
    }
    this.#writing = undefined;
  }
}
