export const DEFAULT_LOG_SETTINGS = {
  /** For topics that Sluice creates. One that exists keeps its own. */
  partitions: 4,
  /** Undefined leaves it to the broker. */
  replicationFactor: undefined as number | undefined,
  /** False gives each record a commit of its own. */
  fold: true,
  bundleMaxTimeMs: 1000,
  bundleMaxRecords: 10_000,
  /** The most that an accepted record's key and value may add up to. */
  maxRecordBytes: 900 * 1024,
  /** Operations that were admitted for acceptance, and that the Log has not yet acknowledged. */
  maxAcceptingOperations: 50_000,
  maxAcceptingBytes: 48 * 1024 * 1024,
  /** How long another process may keep a row of the journal open, before a relay fences its commits. */
  relayGraceMs: 10_000,
  /** A writer that is not used for this long expires. */
  writerIdleMs: 7 * 24 * 3600 * 1000,
  /** How long a graceful stop waits for the records in flight. Those that it leaves are delivered again. */
  drainTimeoutMs: 10_000,
};

export type LogSettings = Readonly<typeof DEFAULT_LOG_SETTINGS & { topic: string; group: string }>;
