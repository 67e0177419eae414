import { join } from "node:path";
import { type Database, open, type RootDatabase } from "lmdb";
import type { Random } from "../../model/environment.js";
import { Failure, invalid } from "../../model/failure.js";
import { StoredBatch } from "../record-batch.js";

const FORMAT_VERSION = 1;
const HEAD_KEY = "log";

export interface PartitionState {
  start: number;
  end: number;
  bytes: number;
}

export interface TopicState {
  readonly name: string;
  readonly partitions: PartitionState[];
  /** Every group that has joined, with its offsets by partition. */
  readonly groups: { readonly name: string; readonly committed: (number | null)[] }[];
}

interface Head {
  readonly version: number;
  readonly id: string;
}

/** A batch is filed under the offset that follows it, so the first key above an offset finds its batch. */
type BatchKey = [topic: string, partition: number, nextOffset: number];

/** The embedded Log on disk. Each change is made inside `write`. */
export class LogFile {
  readonly #root: RootDatabase<Head, string>;
  readonly #topics: Database<TopicState, string>;
  readonly #batches: Database<Buffer, BatchKey>;

  private constructor(
    root: RootDatabase<Head, string>,
    readonly id: string,
  ) {
    this.#root = root;
    this.#topics = root.openDB({ name: "topics", encoding: "json" });
    this.#batches = root.openDB({ name: "batches", encoding: "binary" });
  }

  static async open(folder: string, random: Random): Promise<LogFile | Failure> {
    // Without overlapping, a commit is on the disk before it is visible or reported. With batching by event
    // turn, a full disk would reject a promise that only lmdb holds, and so end the process.
    const root = open<Head, string>({
      path: join(folder, "log.mdb"),
      encoding: "json",
      overlappingSync: false,
      eventTurnBatching: false,
    });
    let head = root.get(HEAD_KEY);
    if (!head) {
      head = { version: FORMAT_VERSION, id: random.bytes(12).toString("base64url") };
      root.putSync(HEAD_KEY, head);
    }
    if (head.version === FORMAT_VERSION) return new LogFile(root, head.id);
    await root.close();
    return invalid(
      `the embedded Log at ${folder} has format ${head.version}, and this Sluice reads format ${FORMAT_VERSION}: upgrade it`,
    );
  }

  topics(): TopicState[] {
    return [...this.#topics.getRange()].map(({ value }) => value);
  }

  /** The batches that hold `offset` or later ones. */
  *batches(topic: string, partition: number, offset: number): Generator<StoredBatch> {
    const range = { start: [topic, partition, offset + 1], end: [topic, partition + 1] };
    for (const { value } of this.#batches.getRange(range)) yield new StoredBatch(value);
  }

  /** All of the changes or none, durable once it resolves. */
  async write(change: () => void): Promise<void> {
    await this.#root.childTransaction(change);
  }

  putTopic(topic: TopicState): void {
    this.#topics.putSync(topic.name, topic);
  }

  putBatch(topic: string, partition: number, batch: StoredBatch): void {
    this.#batches.putSync([topic, partition, batch.nextOffset], batch.bytes);
  }

  removeBatch(topic: string, partition: number, nextOffset: number): void {
    this.#batches.removeSync([topic, partition, nextOffset]);
  }

  close(): Promise<void> {
    return this.#root.close();
  }
}
