import { DEFAULT_LOG_SETTINGS, type LogSettings } from "../../actors/ports/log-settings.js";
import { DEFAULT_STORE_SETTINGS, type StoreSettings } from "../../actors/ports/store-settings.js";
import type { RequestLimits } from "../../model/wire/request-context.js";
import type { Config } from "../../config/schema.js";
import { groupOf, type LogConfig, type StoreConfig, topicOf } from "../../config/stores-section.js";

export function storeSettings(
  { limits, batching, actors, marks, merge, idempotency }: Config,
  store: StoreConfig,
): StoreSettings {
  return {
    exactlyOnce: store.exactly_once,
    markRetentionMs: marks.retention,
    replayMarksKept: DEFAULT_STORE_SETTINGS.replayMarksKept,
    keyRetentionMs: idempotency.retention,
    mergeMaxAttempts: merge.max_attempts,
    requestTimeoutMs: limits.request_timeout,
    maxDocumentBytes: limits.max_document_bytes,
    maxDocumentDepth: limits.max_document_depth,
    maxAnswerBytes: limits.max_answer_bytes,
    maxQueuedOperations: limits.max_queued_operations,
    maxQueuedBytes: limits.max_queued_bytes,
    maxMailboxOperations: limits.max_mailbox_operations,
    batchMaxWaitMs: batching.max_wait,
    batchMaxOperations: batching.max_operations,
    batchMaxBytes: batching.max_bytes,
    maxCallsInFlight: batching.max_calls_in_flight,
    actorIdleMs: actors.idle_timeout,
    actorCacheBytes: actors.cache_bytes,
  };
}

export function logSettings(
  { limits, bundle, writers, marks, shutdown }: Config,
  store: string,
  log: LogConfig,
): LogSettings {
  return {
    topic: topicOf(store, log),
    group: groupOf(store, log),
    partitions: log.partitions,
    replicationFactor: log.driver === "kafka" ? log.replication_factor : undefined,
    fold: log.fold,
    bundleMaxTimeMs: bundle.max_time,
    bundleMaxRecords: bundle.max_records,
    maxRecordBytes: limits.max_record_bytes,
    maxAcceptingOperations: limits.max_accepting_operations,
    maxAcceptingBytes: limits.max_accepting_bytes,
    relayGraceMs: DEFAULT_LOG_SETTINGS.relayGraceMs,
    writerIdleMs: writers.idle_timeout ?? marks.retention,
    // A part of the deadline: answering comes before it, committing offsets and leaving the group after.
    drainTimeoutMs: (shutdown.timeout - shutdown.delay) / 4,
  };
}

export function requestLimits({ limits }: Config): RequestLimits {
  return {
    maxOperations: limits.max_operations,
    maxRequestBytes: limits.max_request_bytes,
    maxProgramBytes: limits.max_program_bytes,
  };
}
