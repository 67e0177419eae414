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
import { GroupMember } from "./group-member.js";
import { KafkaCalls } from "./kafka-calls.js";
import type { KafkaContext } from "./kafka-client.js";
import { type KafkaLogOptions, kafkaSettings } from "./kafka-options.js";
import { saslOf } from "./kafka-sasl.js";
import { PartitionProducer } from "./partition-producer.js";
import { SharedProducer } from "./shared-producer.js";
import { TopicAdmin } from "./topic-admin.js";
import { REMADE_NOTE } from "./commit-note.js";

/** What a waiting record costs in memory beyond its bytes, so that empty ones are bounded too. */
const QUEUED_RECORD_BYTES = 128;
const MAX_READ_BYTES = 16 * 1024 * 1024;
/** A producer has one send at a time with each broker, and that includes the wait for the replicas. */
const PRODUCERS_PER_TOPIC = 4;

/** Connects to nothing yet, so it fails only on bad options, never because Kafka is down. */
export function openKafkaLog(options: KafkaLogOptions, environment: Environment): Promise<Log | Failure> {
  const settings = kafkaSettings(options);
  if (settings instanceof Failure) return Promise.resolve(settings);
  return Promise.resolve(new KafkaLog({ settings, sasl: saslOf(settings, environment), environment }));
}

class KafkaLog implements Log {
  readonly #context: KafkaContext;
  readonly #calls: KafkaCalls;
  readonly #admins = new Map<string, TopicAdmin>();
  readonly #producers = new Map<string, SharedProducer>();
  readonly #partitions = new Map<string, PartitionProducer>();
  readonly #appends = new Set<Promise<unknown>>();
  readonly #members = new Set<GroupMember>();
  #queuedBytes = 0;
  #epoch = 0;
  #closing: Promise<void> | undefined;

  constructor(context: KafkaContext) {
    this.#context = context;
    this.#calls = new KafkaCalls(context);
  }

  async ensureTopic(spec: TopicSpec): Promise<TopicInfo | Failure> {
    return checkTopicSpec(spec) ?? this.#admin(spec.name).ensure(spec);
  }

  describe(topic: string): Promise<TopicInfo | Failure> {
    return this.#admin(topic).describe();
  }

  async append(topic: string, partition: number, records: readonly OutgoingRecord[]): Promise<AppendOutcome> {
    if (this.#closing) return nothingAppended(LOG_CLOSED);
    const refusal = this.refusal(topic);
    if (refusal) return nothingAppended(refusal);
    if (records.length === 0) return { offsets: [], uncertain: 0 };
    const bytes = records.reduce((sum, record) => sum + recordBytes(record) + QUEUED_RECORD_BYTES, 0);
    if (this.#queuedBytes > 0 && this.#queuedBytes + bytes > this.#context.settings.maxQueuedBytes) {
      return nothingAppended(
        overloaded(`${this.#queuedBytes} bytes already wait for Kafka (max_queued_bytes)`),
      );
    }
    const appending = this.#partition(topic, partition).append(records);
    this.#queuedBytes += bytes;
    this.#appends.add(appending);
    const outcome = await appending;
    this.#appends.delete(appending);
    this.#queuedBytes -= bytes;
    return outcome;
  }

  refusal(topic: string): Failure | undefined {
    return this.#admins.get(topic)?.refusal;
  }

  read(topic: string, partition: number, offset: number, maxBytes: number): Promise<RecordBatch | Failure> {
    const bytes = Math.ceil(Math.min(Math.max(maxBytes, 1), MAX_READ_BYTES));
    return this.#admin(topic).read(partition, Math.max(0, offset), bytes);
  }

  watermarks(topic: string): Promise<Watermarks[] | Failure> {
    return this.#admin(topic).watermarks();
  }

  offsetsByTime(topic: string, timeMs: number): Promise<number[] | Failure> {
    return this.#admin(topic).offsetsByTime(timeMs);
  }

  async committed(group: string, topic: string): Promise<(number | undefined)[] | Failure> {
    const commits = await this.#admin(topic).commits(group);
    if (commits instanceof Failure) return commits;
    const offsets = commits.map(({ offset, note }) =>
      offset < 0 || note === REMADE_NOTE ? undefined : offset,
    );
    for (const member of this.#members) member.sawCommitted(group, topic, offsets);
    return offsets;
  }

  join(group: string, topic: string, onAssigned: (assignment: Assignment) => void): Membership {
    if (this.#closing) return NO_MEMBERSHIP;
    const subscription = {
      ...this.#context,
      calls: this.#calls,
      admin: this.#admin(topic),
      group,
      topic,
      onAssigned,
      nextEpoch: () => ++this.#epoch,
    };
    const member: GroupMember = new GroupMember(subscription, () => this.#members.delete(member));
    this.#members.add(member);
    return member;
  }

  /** Appends that were taken still finish, each within its time limit. */
  close(): Promise<void> {
    const leaving = [...this.#members].map((member) => member.leave());
    return (this.#closing ??= Promise.all([...leaving, ...this.#appends]).then(() => {
      this.#calls.close();
      for (const client of [...this.#admins.values(), ...this.#producers.values()]) client.close();
    }));
  }

  #admin(topic: string): TopicAdmin {
    return getOrCreate(this.#admins, topic, () => new TopicAdmin(this.#context, this.#calls, topic));
  }

  #partition(topic: string, partition: number): PartitionProducer {
    return getOrCreate(this.#partitions, `${topic}/${partition}`, () => {
      const name = `${topic}/${partition % PRODUCERS_PER_TOPIC}`;
      const producer = getOrCreate(this.#producers, name, () => new SharedProducer(this.#context, topic));
      return new PartitionProducer(this.#context, producer, partition);
    });
  }
}

function getOrCreate<T>(map: Map<string, T>, name: string, create: () => T): T {
  let value = map.get(name);
  if (!value) map.set(name, (value = create()));
  return value;
}
