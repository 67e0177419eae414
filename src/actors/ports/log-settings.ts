export interface LogSettings {
  readonly topic: string;
  readonly group: string;
  /** For topics that Sluice creates. One that exists keeps its own. */
  readonly partitions: number;
  readonly replicationFactor: number;
  /** False gives each record a commit of its own. */
  readonly fold: boolean;
  readonly bundleMaxTimeMs: number;
  readonly bundleMaxRecords: number;
  /** The most that an accepted record's key and value may add up to. */
  readonly maxRecordBytes: number;
  /** Operations that were admitted for acceptance, and that the Log has not yet acknowledged. */
  readonly maxAcceptingOperations: number;
  readonly maxAcceptingBytes: number;
  /** A writer that is not used for this long expires. */
  readonly writerIdleMs: number;
  /** How long a graceful stop waits for the records in flight. Those that it leaves are delivered again. */
  readonly drainTimeoutMs: number;
}

export const DEFAULT_LOG_SETTINGS: Omit<LogSettings, "topic" | "group"> = {
  partitions: 4,
  replicationFactor: 1,
  fold: true,
  bundleMaxTimeMs: 1000,
  bundleMaxRecords: 10_000,
  maxRecordBytes: 900 * 1024,
  maxAcceptingOperations: 50_000,
  maxAcceptingBytes: 48 * 1024 * 1024,
  writerIdleMs: 7 * 24 * 3600 * 1000,
  drainTimeoutMs: 10_000,
};
