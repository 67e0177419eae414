import type { KafkaLogOptions } from "../../mailboxes/kafka/kafka-options.js";
import type { Log } from "../../mailboxes/log.js";
import type { Environment } from "../../model/environment.js";
import type { Failure } from "../../model/failure.js";
import type { Store } from "../../storage/store.js";
import { kafkaOptions, readPems } from "../../config/connections.js";
import type { FeedConfig } from "../../config/feeds-section.js";
import type { Config } from "../../config/schema.js";
import type { SourceConfig } from "../../config/sources-section.js";
import type { LogConfig } from "../../config/stores-section.js";
import type { PlannedStore } from "./plan.js";

// Preparing reads the files that the settings name, and is all that `config check` does. Only opening loads a driver.

export type OpenLog = (environment: Environment) => Promise<Log | Failure>;

export function prepareStorage(config: Config, store: PlannedStore): () => Promise<Store | Failure> {
  const { name, storage } = store;
  const metadataField = store.metadata_field ?? config.metadata_field;
  switch (storage.driver) {
    case "embedded": {
      const options = { path: config.files.storagePath(name, storage.path), metadataField };
      return async () =>
        (await import("../../storage/embedded/embedded-store.js")).openEmbeddedStore(options);
    }
    case "mongodb": {
      const options = {
        name,
        metadataField,
        uri: storage.uri,
        internalDatabase: storage.internal_database,
        timeoutMs: storage.timeout,
        maxConnections: storage.max_connections,
      };
      return async () => (await import("../../storage/mongodb/mongo-store.js")).openMongoStore(options);
    }
    case "elasticsearch":
    case "opensearch": {
      const { username, password, api_key: apiKey } = storage;
      const options = {
        driver: storage.driver,
        endpoints: storage.endpoints,
        metadataField,
        namespace: storage.namespace ?? name,
        auth: username && password ? { username, password } : apiKey ? { apiKey } : undefined,
        tls: storage.tls && readPems(storage.tls, `stores.${name}.storage.tls`, config.files),
        requestTimeoutMs: storage.request_timeout,
        refreshTimeoutMs: storage.refresh_timeout,
        maxBulkBytes: storage.max_bulk_bytes,
      };
      return async () => (await import("../../storage/search/search-store.js")).openSearchStore(options);
    }
  }
}

export function prepareLog(config: Config, store: string, log: LogConfig): OpenLog {
  if (log.driver === "kafka") return prepareKafka(kafkaOptions(log, `stores.${store}.log`, config.files));
  const options = {
    path: config.files.logPath(store, log.path),
    maxTopicBytes: log.max_topic_bytes,
    retentionMs: log.retention,
  };
  return async (environment) =>
    (await import("../../mailboxes/embedded/embedded-log.js")).openEmbeddedLog(options, environment);
}

/** Undefined for a source or a feed that shares the connection of its Store's Log. */
export function prepareBrokers(
  config: Config,
  key: string,
  own: SourceConfig | FeedConfig,
): OpenLog | undefined {
  const { brokers } = own;
  return brokers && prepareKafka(kafkaOptions({ ...own, brokers }, key, config.files));
}

function prepareKafka(options: KafkaLogOptions): OpenLog {
  return async (environment) =>
    (await import("../../mailboxes/kafka/kafka-log.js")).openKafkaLog(options, environment);
}
