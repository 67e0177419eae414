import { EMBEDDED_LOG_DEFAULTS } from "../../src/config/drivers/embedded.js";
import { KAFKA_DEFAULTS } from "../../src/config/drivers/kafka.js";
import { MONGODB_DEFAULTS } from "../../src/config/drivers/mongodb.js";
import { SEARCH_DEFAULTS } from "../../src/config/drivers/search.js";

// Opens each driver with the defaults that a configuration would give it. As there, only opening loads a driver.

function withDefaults<Options extends Defaults, Defaults, Rest extends unknown[], Opened>(
  defaults: Defaults,
  load: () => Promise<(options: Options, ...rest: Rest) => Promise<Opened>>,
) {
  return async (given: Omit<Options, keyof Defaults> & Partial<Defaults>, ...rest: Rest): Promise<Opened> => {
    const set = Object.entries(given).filter(([, value]) => value !== undefined);
    return (await load())({ ...defaults, ...Object.fromEntries(set) } as Options, ...rest);
  };
}

export const openEmbeddedLog = withDefaults(
  EMBEDDED_LOG_DEFAULTS,
  async () => (await import("../../src/mailboxes/embedded/embedded-log.js")).openEmbeddedLog,
);
export const openKafkaLog = withDefaults(
  KAFKA_DEFAULTS,
  async () => (await import("../../src/mailboxes/kafka/kafka-log.js")).openKafkaLog,
);
export const openMongoStore = withDefaults(
  MONGODB_DEFAULTS,
  async () => (await import("../../src/storage/mongodb/mongo-store.js")).openMongoStore,
);
export const openSearchStore = withDefaults(
  SEARCH_DEFAULTS,
  async () => (await import("../../src/storage/search/search-store.js")).openSearchStore,
);
