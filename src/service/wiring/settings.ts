import { createSecureContext, type SecureContextOptions } from "node:tls";
import type { LogSettings } from "../../actors/ports/log-settings.js";
import type { StoreSettings } from "../../actors/ports/store-settings.js";
import type { GatewaySettings } from "../../http/gateway/gateway.js";
import type { ServerSettings } from "../../http/server.js";
import type { RequestLimits } from "../../model/wire/request-context.js";
import { CommandError } from "../../cli/command-error.js";
import { readPems } from "../../config/connections.js";
import type { Config } from "../../config/schema.js";
import { groupOf, type LogConfig, type StoreConfig, topicOf } from "../../config/stores-section.js";
import { chosenStores, type Duty } from "./plan.js";

/** Room in an engine's answer for all that is not a document. */
const RESULT_BYTES = 64 * 1024;

export function storeSettings(
  { limits, batching, actors, marks, merge }: Config,
  store: StoreConfig,
): StoreSettings {
  return {
    exactlyOnce: store.exactly_once,
    markRetentionMs: marks.retention,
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
    replicationFactor: log.driver === "kafka" ? log.replication_factor : 1,
    fold: log.fold,
    bundleMaxTimeMs: bundle.max_time,
    bundleMaxRecords: bundle.max_records,
    maxRecordBytes: limits.max_record_bytes,
    maxAcceptingOperations: limits.max_accepting_operations,
    maxAcceptingBytes: limits.max_accepting_bytes,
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

export function serverSettings({ http, files }: Config): ServerSettings {
  const tls = http.tls && {
    cert: files.readPem(http.tls.cert_file, "http.tls.cert_file"),
    key: files.readPem(http.tls.key_file, "http.tls.key_file"),
    passphrase: http.tls.passphrase,
  };
  return {
    host: http.host,
    port: http.port,
    allowedHosts: http.allowed_hosts,
    tokens: http.tokens ?? [],
    tls: tls && usable(tls, "http.tls"),
    maxConnections: http.max_connections,
    transferTimeoutMs: http.transfer_timeout,
    keepAliveTimeoutMs: http.keep_alive_timeout,
  };
}

export function gatewaySettings(config: Config, duty: Duty): GatewaySettings {
  const { gateway, limits, files } = config;
  const stores = chosenStores(config, duty).map(([name, { engines, workers }]) => {
    if (engines !== undefined) return [name, { engines, workers }] as const;
    throw new CommandError(
      `stores.${name} lists no \`engines\`, which a gateway needs. Add them, or choose other Stores with --store.`,
    );
  });
  return {
    stores: new Map(stores),
    limits: requestLimits(config),
    token: gateway.token,
    tls: gateway.tls && usable(readPems(gateway.tls, "gateway.tls", files), "gateway.tls"),
    connectTimeoutMs: gateway.connect_timeout,
    requestTimeoutMs: gateway.request_timeout,
    probeIntervalMs: gateway.probe_interval,
    maxBytesInFlight: gateway.max_bytes_in_flight,
    maxAnswerDocumentBytes: limits.max_answer_bytes,
    maxAnswerBytes: limits.max_answer_bytes + limits.max_operations * RESULT_BYTES,
  };
}

function usable<Options extends SecureContextOptions>(tls: Options, key: string): Options {
  try {
    createSecureContext(tls);
    return tls;
  } catch (error) {
    throw new CommandError(`${key}: the certificate and key cannot be used: ${(error as Error).message}`);
  }
}
