import { DEFAULT_WINDOW_LIMITS as WINDOW } from "../actors/consumer/ingest-window.js";
import { DEFAULT_LOG_SETTINGS as LOG } from "../actors/ports/log-settings.js";
import { DEFAULT_STORE_SETTINGS as STORE } from "../actors/ports/store-settings.js";
import { count, delay, duration, retention, section, size } from "./values.js";

export const batchingSection = section({
  max_wait: delay.default(STORE.batchMaxWaitMs),
  max_operations: count.default(STORE.batchMaxOperations),
  max_bytes: size.default(STORE.batchMaxBytes),
  max_calls_in_flight: count.default(STORE.maxCallsInFlight),
});

export const mergeSection = section({ max_attempts: count.default(STORE.mergeMaxAttempts) });

export const marksSection = section({ retention: retention.default(STORE.markRetentionMs) });

export const actorsSection = section({
  idle_timeout: duration.default(STORE.actorIdleMs),
  cache_bytes: size.default(STORE.actorCacheBytes),
});

export const bundleSection = section({
  max_time: duration.default(LOG.bundleMaxTimeMs),
  max_records: count.default(LOG.bundleMaxRecords),
});

export const consumersSection = section({
  max_records: count.default(WINDOW.maxRecords),
  max_bytes: size.default(WINDOW.maxBytes),
  max_read_ahead_bytes: size.default(WINDOW.maxReadAheadBytes),
});

export const writersSection = section({ idle_timeout: retention.optional() });
