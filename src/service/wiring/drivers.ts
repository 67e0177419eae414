import type { OpenLog, OpenStore } from "../../config/drivers/driver.js";
import { prepareKafka } from "../../config/drivers/kafka.js";
import type { FeedConfig } from "../../config/feeds-section.js";
import type { OutputConfig } from "../../config/outputs-section.js";
import type { Config } from "../../config/schema.js";
import type { SourceConfig } from "../../config/sources-section.js";
import type { PlannedStore } from "./plan.js";

export function prepareStorage(
  config: Config,
  { name, storage, required, metadata_field: own }: PlannedStore,
): OpenStore {
  const metadataField = own ?? config.metadata_field;
  return storage.prepare({
    name,
    metadataField,
    required,
    files: config.files,
    internalDatabases: internalDatabasesOf(config),
  });
}

export function internalDatabasesOf({ stores }: Config): string[] {
  return Object.values(stores).flatMap(({ storage }) =>
    storage?.driver === "mongodb" ? (storage.internal_database ?? []) : [],
  );
}

/** Undefined for a source, feed or output that shares the connection of its Store's Log. */
export function prepareBrokers(
  config: Config,
  key: string,
  own: SourceConfig | FeedConfig | OutputConfig,
): OpenLog | undefined {
  const { brokers } = own;
  return brokers && prepareKafka({ ...own, brokers }, key, config.files);
}
