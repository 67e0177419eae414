import { suggestion } from "../../model/spelling.js";
import { ConfigError } from "../../config/config-error.js";
import type { Config } from "../../config/schema.js";
import { type StorageConfig, type StoreConfig, topicOf } from "../../config/stores-section.js";

export type Role = "all" | "gateway" | "engine" | "worker";

/** What one process does with a configuration that several may share. */
export interface Duty {
  readonly role: Role;
  /** None means all. */
  readonly stores: readonly string[];
  /** The process is there to take a statement out of the SQL catalog, and adds none. */
  readonly removal?: SqlRemoval | undefined;
}

export interface SqlRemoval {
  readonly verb: "rebuild" | "drop";
  readonly name: string;
}

export interface PlannedStore extends StoreConfig {
  readonly name: string;
  readonly storage: StorageConfig;
}

export function chosenStores(config: Config, { stores }: Duty): [name: string, store: StoreConfig][] {
  const known = Object.keys(config.stores);
  const unknown = stores.find((name) => !known.includes(name));
  if (unknown !== undefined) {
    throw new ConfigError(`--store ${unknown}: there is no such Store.${suggestion(unknown, known)}`);
  }
  return Object.entries(config.stores).filter(([name]) => stores.length === 0 || stores.includes(name));
}

/** The Stores that an engine or a worker opens. */
export function plannedStores(config: Config, duty: Duty): PlannedStore[] {
  const planned = chosenStores(config, duty).map(([name, store]) => {
    if (store.storage !== undefined) return { ...store, name, storage: store.storage };
    throw new ConfigError(
      `stores.${name} has no \`storage\`, which the role ${duty.role} needs. Use --role gateway, or choose other Stores with --store.`,
    );
  });
  if (duty.role === "worker" && planned.every(({ log }) => log === undefined)) {
    throw new ConfigError("A worker consumes Logs, and none of its Stores has a `log`.");
  }
  refuseSharing(config, planned);
  return planned;
}

/**
 * The Stores that a process was not asked to serve, and opens because its feeds write there. Such a Store's Log is
 * never consumed here, and is opened only to take markers or to place the changes of that Store's own feeds.
 */
export function feedTargets(config: Config, duty: Duty, served: readonly PlannedStore[]): PlannedStore[] {
  const serves = (store: string): boolean => served.some(({ name }) => name === store);
  const feeds = Object.values(config.feeds);
  return Object.entries(config.stores).flatMap(([name, { storage, log, ...store }]) => {
    const into = feeds.filter(({ from, to }) => to?.store === name && serves(from.store));
    if (duty.role === "engine" || serves(name) || into.length === 0 || storage === undefined) return [];
    const needsLog = into.some(
      ({ markers, to }) => markers || feeds.some(({ from }) => from.store === name && from.path === to?.path),
    );
    return { ...store, name, storage, log: needsLog ? log : undefined };
  });
}

/** Two Stores on one topic would each dead-letter the other's records. */
function refuseSharing({ files }: Config, stores: readonly PlannedStore[]): void {
  const users = new Map<string, string>();
  const use = (thing: string, key: string): void => {
    const other = users.get(thing);
    if (other !== undefined)
      throw new ConfigError(`${key} and ${other} both use ${thing}. Give each its own.`);
    users.set(thing, key);
  };
  for (const { name, storage, log } of stores) {
    const key = `stores.${name}`;
    if (storage.driver === "embedded") use(files.storagePath(name, storage.path), `${key}.storage`);
    if (log?.driver === "embedded") use(files.logPath(name, log.path), `${key}.log`);
    if (log?.driver === "kafka") {
      use(`the topic ${topicOf(name, log)} on ${log.brokers.toSorted().join(", ")}`, `${key}.log`);
    }
  }
}
