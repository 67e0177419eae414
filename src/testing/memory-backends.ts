import type { Config } from "../config/schema.js";
import type { LogRecord, OutgoingRecord } from "../mailboxes/log.js";
import { MemoryCluster } from "../mailboxes/memory/memory-cluster.js";
import { MemoryLog } from "../mailboxes/memory/memory-log.js";
import { canBeId } from "../model/document-id.js";
import { NO_ID } from "../model/document-rules.js";
import type { Environment } from "../model/environment.js";
import { Failure } from "../model/failure.js";
import { invariant } from "../model/invariant.js";
import { markerHops } from "../model/records/marker.js";
import type { Backends } from "../service/wiring/backends.js";
import { internalDatabasesOf } from "../service/wiring/drivers.js";
import type { PlannedStore } from "../service/wiring/plan.js";
import { MemoryStore } from "../storage/memory/memory-store.js";
import { namespaceOf } from "../storage/mongodb/mongo-names.js";
import { checkKey, checkPath } from "../storage/search/search-names.js";
import type { CommitOutcome, Store, StoreTraits, Write } from "../storage/store.js";
import { embeddedTraits, mongoTraits, searchTraits } from "../storage/traits.js";
import { offlineConfig } from "./offline-config.js";

export interface Appended {
  readonly topic: string;
  readonly partition: number;
  readonly record: LogRecord;
}

class CountingStore extends MemoryStore {
  commits = 0;

  override commit(writes: readonly Write[]): Promise<CommitOutcome[]> {
    this.commits++;
    return super.commit(writes);
  }
}

class RecordingCluster extends MemoryCluster {
  /** Every record but the markers, in the order of their appends. */
  readonly appended: Appended[] = [];

  override produce(topic: string, partition: number, records: readonly OutgoingRecord[]): number[] {
    const held = this.partition(topic, partition).records;
    const before = held.length;
    const offsets = super.produce(topic, partition, records);
    for (const record of held.slice(before))
      if (markerHops(record) === undefined) this.appended.push({ topic, partition, record });
    return offsets;
  }
}

/** A Store in memory for each configured one, and a cluster for each embedded Log and each set of brokers. */
export class MemoryBackends implements Backends {
  readonly isolated = true;
  /** As it runs. */
  config: Config;
  readonly stores;
  readonly clusters: RecordingCluster[] = [];
  readonly #byBroker = new Map<string, RecordingCluster>();
  readonly #environment: Environment;

  constructor(config: Config, toOpen: readonly PlannedStore[], environment: Environment) {
    this.config = config;
    this.#environment = environment;
    this.stores = toOpen.map((planned) => ({
      planned,
      store: new CountingStore(...rulesOf(config, planned)),
      log: planned.log && this.#logOn(planned.log.driver === "kafka" ? planned.log.brokers : []),
    }));
  }

  /** It rises whenever a document is written or a record appended. */
  get progress(): number {
    const commits = this.stores.reduce((sum, { store }) => sum + store.commits, 0);
    return this.clusters.reduce((sum, { appended }) => sum + appended.length, commits);
  }

  /** Every group has resolved all that its topic holds. */
  get isConsumed(): boolean {
    return this.clusters.every((cluster) =>
      [...cluster.fetchers].every(({ group, topic }) =>
        cluster.topics
          .get(topic)
          ?.partitions.every(({ end }, at) => (cluster.committedOffset(group, topic, at) ?? 0) >= end),
      ),
    );
  }

  adapt(config: Config): Config {
    return (this.config = offlineConfig(config));
  }

  connect(_open: unknown, key: string): Promise<MemoryLog> {
    const { sources, feeds, outputs } = this.config;
    const streams = Object.entries({ sources, feeds, outputs }).flatMap(([section, named]) =>
      Object.entries<{ brokers?: string[] | undefined }>(named).map(
        ([name, { brokers }]) => [`${section}.${name}`, brokers] as const,
      ),
    );
    const brokers = streams.find(([name]) => name === key)?.[1];
    invariant(brokers !== undefined, "only a stream with brokers has a connection of its own");
    return Promise.resolve(this.#logOn(brokers));
  }

  close(): Promise<void> {
    return Promise.resolve();
  }

  #logOn(brokers: readonly string[]): MemoryLog {
    let cluster = brokers.map((broker) => this.#byBroker.get(broker)).find(Boolean);
    if (!cluster)
      this.clusters.push(
        (cluster = new RecordingCluster(this.#environment, { name: `memory-${this.clusters.length}` })),
      );
    for (const broker of brokers) this.#byBroker.set(broker, cluster);
    return new MemoryLog(cluster);
  }
}

/** The driver's own traits and its own check of an address, so that what the real Store would refuse is refused. */
function rulesOf(
  config: Config,
  { storage, metadata_field: own }: PlannedStore,
): [StoreTraits, Store["check"]] {
  const field = own ?? config.metadata_field;
  if (storage.driver === "embedded") return [embeddedTraits(field), () => undefined];
  if (storage.driver !== "mongodb")
    return [searchTraits(field), (address) => checkPath(address.segments) ?? checkKey(address)];
  const barred = internalDatabasesOf(config);
  return [
    mongoTraits(field),
    ({ segments, key }) => {
      const namespace = namespaceOf(segments, barred);
      return namespace instanceof Failure ? namespace : canBeId(key) ? undefined : NO_ID;
    },
  ];
}
