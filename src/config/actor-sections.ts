import { DEFAULT_WINDOW_LIMITS as WINDOW } from "../actors/consumer/ingest-window.js";
import { DEFAULT_LOG_SETTINGS as LOG } from "../actors/ports/log-settings.js";
import { DEFAULT_STORE_SETTINGS as STORE } from "../actors/ports/store-settings.js";
import { count, delay, duration, retention, section, size } from "./values.js";

export const actorSections = {
  batching: section({
    max_wait: delay.default(STORE.batchMaxWaitMs),
    max_operations: count.default(STORE.batchMaxOperations),
    max_bytes: size.default(STORE.batchMaxBytes),
    max_calls_in_flight: count.default(STORE.maxCallsInFlight),
  }).prefault({}),
  merge: section({ max_attempts: count.default(STORE.mergeMaxAttempts) }).prefault({}),
  marks: section({ retention: retention.default(STORE.markRetentionMs) }).prefault({}),
  idempotency: section({ retention: retention.default(STORE.keyRetentionMs) }).prefault({}),
  actors: section({
    idle_timeout: duration.default(STORE.actorIdleMs),
    cache_bytes: size.default(STORE.actorCacheBytes),
  }).prefault({}),
  bundle: section({
    max_time: duration.default(LOG.bundleMaxTimeMs),
    max_records: count.default(LOG.bundleMaxRecords),
  }).prefault({}),
  consumers: section({
    max_records: count.default(WINDOW.maxRecords),
    max_bytes: size.default(WINDOW.maxBytes),
    max_read_ahead_bytes: size.default(WINDOW.maxReadAheadBytes),
  }).prefault({}),
  writers: section({ idle_timeout: retention.optional() }).prefault({}),
};
