import { z } from "zod";
import { DEFAULT_INTERNAL_DATABASE } from "../../storage/mongodb/mongo-names.js";
import { count, duration, section, text } from "../values.js";
import type { OpenStore, Site } from "./driver.js";

export const MONGODB_DEFAULTS = {
  internalDatabase: DEFAULT_INTERNAL_DATABASE,
  timeoutMs: 10_000,
  maxConnections: 32,
};

export const mongoStorage = section({
  driver: z.literal("mongodb"),
  uri: z.string().regex(/^mongodb(\+srv)?:\/\//, "must start mongodb:// or mongodb+srv://"),
  internal_database: text.optional(),
  timeout: duration.optional(),
  max_connections: count.optional(),
}).transform((given) => ({
  ...given,
  prepare({ name, metadataField, internalDatabases, required }: Site): OpenStore {
    const options = {
      name,
      metadataField,
      uri: given.uri,
      internalDatabase: given.internal_database ?? MONGODB_DEFAULTS.internalDatabase,
      barredDatabases: internalDatabases,
      timeoutMs: given.timeout ?? MONGODB_DEFAULTS.timeoutMs,
      maxConnections: given.max_connections ?? MONGODB_DEFAULTS.maxConnections,
    };
    return async () => {
      const { openMongoStore, openMongoStoreWhenUp } = await import("../../storage/mongodb/mongo-store.js");
      return (required ? openMongoStore : openMongoStoreWhenUp)(options);
    };
  },
}));
