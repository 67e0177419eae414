import type { Environment } from "../../model/environment.js";
import { Failure, overloaded } from "../../model/failure.js";
import { checkTopicSpec, LOG_CLOSED, NO_MEMBERSHIP, nothingAppended } from "../log-failures.js";
import type {
  AppendOutcome,
  Assignment,
  Log,
  Membership,
  OutgoingRecord,
  RecordBatch,
  TopicInfo,
  TopicSpec,
  Watermarks,
} from "../log.js";
import { recordBytes } from "../record-size.js";
import { CommittedRecords } from "./committed-records.js";
import { requestFetch } from "./fetch-request.js";
import { GroupMember } from "./group-member.js";
import { KafkaCluster, leaderOf } from "./kafka-cluster.js";
import { errorOfCode, errorType } from "./kafka-errors.js";
import { type KafkaLogOptions, kafkaSettings } from "./kafka-options.js";
import { PartitionProducer } from "./partition-producer.js";
import { committedOffsets, describeTopic, ensureTopic, watermarks } from "./topic-admin.js";

export type { KafkaLogOptions };

/** What a waiting record costs in memory beyond its bytes, so that empty ones are bounded too. */
const QUEUED_RECORD_BYTES = 128;
const MAX_READ_BYTES = 16 * 1024 * 1024;
const OFFSET_NOT_AVAILABLE = 78;

/** Connects to nothing yet, so it fails only on bad options, never because Kafka is down. */
export function openKafkaLog(options: KafkaLogOptions, environment: Environment): Promise<Log | Failure> {
  const settings = kafkaSettings(options);
  return Promise.resolve(
    settings instanceof Failure ? settings : new KafkaLog(new KafkaCluster(settings, environment)),
  );
}

class KafkaLog implements Log {
  readonly #cluster: KafkaCluster;
  readonly #producers = new Map<string, PartitionProducer>();
  readonly #appends = new Set<Promise<unknown>>();
  readonly #members = new Set<GroupMember>();
  #queuedBytes = 0;
  #epoch = 0;
  #closing: Promise<void> | undefined;

  constructor(cluster: KafkaCluster) {
    this.#cluster = cluster;
  }

  async ensureTopic(spec: TopicSpec): Promise<TopicInfo | Failure> {
    return checkTopicSpec(spec) ?? this.#cluster.call(spec.name, () => ensureTopic(this.#cluster, spec));
  }

  describe(topic: string): Promise<TopicInfo | Failure> {
    return this.#cluster.call(topic, async () =>
      describeTopic(this.#cluster, await this.#cluster.freshTopic(topic)),
    );
  }

  async append(topic: string, partition: number, records: readonly OutgoingRecord[]): Promise<AppendOutcome> {
    if (this.#closing) return nothingAppended(LOG_CLOSED);
    if (records.length === 0) return { offsets: [], uncertain: 0 };
    const bytes = records.reduce((sum, record) => sum + recordBytes(record) + QUEUED_RECORD_BYTES, 0);
    if (this.#queuedBytes > 0 && this.#queuedBytes + bytes > this.#cluster.settings.maxQueuedBytes) {
      return nothingAppended(
        overloaded(`${this.#queuedBytes} bytes already wait for Kafka (max_queued_bytes)`),
      );
    }
    const name = `${topic}/${partition}`;
    let producer = this.#producers.get(name);
    if (!producer)
      this.#producers.set(name, (producer = new PartitionProducer(this.#cluster, topic, partition)));
    const appending = producer.append(records);
    this.#queuedBytes += bytes;
    this.#appends.add(appending);
    const outcome = await appending;
    this.#appends.delete(appending);
    this.#queuedBytes -= bytes;
    return outcome;
  }

  read(name: string, partition: number, offset: number, maxBytes: number): Promise<RecordBatch | Failure> {
    const bytes = Math.ceil(Math.min(Math.max(maxBytes, 1), MAX_READ_BYTES));
    let from = Math.max(0, offset);
    return this.#cluster.call(name, async () => {
      const topic = await this.#cluster.topicWith(name, partition);
      const leader = await this.#cluster.connections.to(leaderOf(topic, partition), "read");
      // It goes on past aborted records and markers, so that only the end is empty.
      for (;;) {
        const positions = [{ partition, offset: from }];
        const plan = { positions, waitMs: 0, partitionBytes: bytes, totalBytes: bytes };
        const [fetched] = await requestFetch(leader, topic, plan);
        if (!fetched) throw errorOfCode(OFFSET_NOT_AVAILABLE);
        if (fetched.errorCode !== 0) {
          const error = errorOfCode(fetched.errorCode);
          if (errorType(error) !== "OFFSET_OUT_OF_RANGE") throw error;
          const [range] = await watermarks(this.#cluster, topic, [partition]);
          if (!range || from >= range.start) return { records: [], nextOffset: from };
          from = range.start;
          continue;
        }
        const batch = new CommittedRecords(name, fetched, from).next(bytes);
        if (batch?.records.length) return batch;
        from = batch?.nextOffset ?? from;
        if (from >= fetched.stableEnd) return { records: [], nextOffset: from };
        // A broker that throttles its client answers with nothing.
        if (!batch) throw errorOfCode(OFFSET_NOT_AVAILABLE);
      }
    });
  }

  watermarks(topic: string): Promise<Watermarks[] | Failure> {
    return this.#cluster.call(topic, async () =>
      watermarks(this.#cluster, await this.#cluster.freshTopic(topic)),
    );
  }

  committed(group: string, topic: string): Promise<(number | undefined)[] | Failure> {
    return this.#cluster.call(topic, async () =>
      committedOffsets(this.#cluster, group, await this.#cluster.freshTopic(topic)),
    );
  }

  join(group: string, topic: string, onAssigned: (assignment: Assignment) => void): Membership {
    if (this.#closing) return NO_MEMBERSHIP;
    const member: GroupMember = new GroupMember(this.#cluster, {
      group,
      topic,
      onAssigned,
      nextEpoch: () => ++this.#epoch,
      onLeft: () => this.#members.delete(member),
    });
    this.#members.add(member);
    return member;
  }

  /** Appends that were taken still finish, each within its time limit. */
  close(): Promise<void> {
    const leaving = [...this.#members].map((member) => member.leave());
    return (this.#closing ??= Promise.all([...leaving, ...this.#appends]).then(() => this.#cluster.close()));
  }
}
